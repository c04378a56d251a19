"""The battle in a window. `session` takes the keys, `view` draws, and `window` runs the loop."""

from mvalign.game.play.window import play

__all__ = ["play"]
