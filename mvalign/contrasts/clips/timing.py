"""Frames of any durations, laid on a model's even ones."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from mvalign.contrasts.contrast import Timing
from mvalign.errors import InputError, counted

USUAL_FPS = 25.0
"""Of frames that come with no timing."""
DRIFT = 0.002
"""By this share a clip may be longer, beside half a frame. So 29.97 frames a second pass for 30."""
Durations = Sequence[float]
"""Of each frame, in seconds. They are all 0 for a folder of frames or an array."""


def repeats(durations: Durations, timing: Timing, name: str, whose: str, slowest: int | None = None) -> NDArray:
    """How many frames of `timing` each frame covers. An animation's writer merges frames that repeat.

    A clip whose every frame covers more than `slowest` has a lower frame rate instead.
    """
    seconds = sum(durations)
    if not seconds:
        if len(durations) != timing.frames:
            raise InputError(f"{name} has {counted(len(durations), 'frame')}, and {whose} have {timing.frames:,}.")
        return np.ones(timing.frames, int)
    if abs(seconds - timing.seconds) > 0.5 / timing.fps + DRIFT * seconds:
        raise InputError(
            f"{name} lasts {seconds:.3g} seconds, and {whose} are {timing}. Give one of that length and speed."
        )
    counts = np.diff(np.rint(np.cumsum(durations) / seconds * timing.frames), prepend=0).astype(int)
    if not counts.all() or (slowest and len(counts) > 1 and counts.min() > slowest):
        raise InputError(
            f"{name} has up to {1 / min(durations):.3g} frames a second, and {whose} have {timing.fps:.4g}. "
            "Record or export it at that frame rate."
        )
    return counts


def commonest(clips: Iterable[Durations]) -> Timing:
    """The timing that most of these clips have, before their repeated frames were merged."""
    clips = list(clips)
    timed = [np.array(durations) for durations in clips if sum(durations)]
    if not timed:
        return Timing(int(np.quantile([len(durations) for durations in clips], 0.5, method="lower")), USUAL_FPS)
    shortest = np.quantile([durations.min() for durations in timed], 0.1, method="lower")
    everyone = np.concatenate(timed)
    single = everyone[(everyone > 0.75 * shortest) & (everyone < 1.75 * shortest)].mean()
    seconds = np.quantile([durations.sum() for durations in timed], 0.5, method="lower")
    frames = max(1, round(seconds / single))
    return Timing(frames, round(float(frames / seconds), 3))
