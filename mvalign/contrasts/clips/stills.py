"""What stands still in a clip, and what moves."""

import numpy as np
from numpy.typing import NDArray

from mvalign.contrasts.contrast import Pixels, evenly
from mvalign.contrasts.noise import changed_pixels

SAMPLED, FLASHES = 9, 6
MOVED = 16
"""A pixel moves if it is further than this from the background, out of 255."""


def background(clip: Pixels) -> Pixels:
    """Each pixel's median over time."""
    frames = np.sort(clip[evenly(len(clip), SAMPLED)], 0, kind="stable")
    return frames[len(frames) // 2]


def moving_share(clip: Pixels) -> float:
    """Of the pixels, those that move at some time. It is high if the camera does."""
    frames = clip[evenly(len(clip), SAMPLED)]
    return float(changed_pixels((frames, background(frames)[None].repeat(len(frames), 0)), MOVED).any(0).mean())


def have_parted(first: Pixels, second: Pixels, tolerance: int) -> NDArray[np.bool_]:
    """For each frame, whether two clips differ in it or before it."""
    return np.logical_or.accumulate(changed_pixels((first, second), tolerance).any((1, 2)))


def briefest(clip: Pixels) -> int:
    """For how many frames its briefest picture lasts. It is 1 if nothing ever changes."""
    ends = np.flatnonzero((clip[1:] != clip[:-1]).any((1, 2, 3))) + 1
    return int(np.diff([0, *ends, len(clip)]).min()) if len(ends) else 1


def strobe(picture: Pixels) -> Pixels:
    """A picture as it is, or a clip as one picture: what moves is there several times, and boldest at the end."""
    if picture.ndim == 3:
        return picture
    still = background(picture)
    shown = still.astype(np.float32)
    frames = picture[evenly(len(picture), FLASHES)]
    for opacity, frame in zip(np.linspace(0.45, 1, len(frames)), frames, strict=True):
        moved = changed_pixels((frame, still), MOVED)
        shown[moved] += opacity * (frame[moved] - shown[moved])
    return np.rint(shown).astype(np.uint8)
