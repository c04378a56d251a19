"""Health, drawn over a frame. Only whole battles have it; the frames of a contrast never do."""

import numpy as np
from numpy.typing import NDArray

from mvalign.game.art.palette import INKS
from mvalign.game.art.sprite import CLEAR, colour_table, sprite
from mvalign.game.battle import HEALTH

_FULL = sprite("oR.RR RRRRr .RRr. ..r..").outlined().letters
_LOST = sprite("nn.nn nnnnn .nnn. ..n..").outlined().letters
_COLOURS = colour_table(INKS)


def with_hearts(frame: NDArray[np.uint8], health: tuple[int, int]) -> NDArray[np.uint8]:
    """A copy of the frame, with each fighter's hearts in his top corner."""
    frame = frame.copy()
    for side, left in zip((frame, frame[:, ::-1]), health, strict=True):
        for place in range(HEALTH):
            heart = _FULL if place < left else _LOST
            side[1:7, 1 + 6 * place : 8 + 6 * place][heart != CLEAR] = _COLOURS[heart[heart != CLEAR]]
    return frame
