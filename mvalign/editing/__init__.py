"""From a picture and a what-if to an edit. `editor.Editor` is the way in."""
