"""The twin of clips, which learns motion and drawing apart. See docs/clips.md."""
