"""The best, typical and worst edits of one editor, kept in bounded memory."""

import io
from typing import NamedTuple

import numpy as np
from PIL import Image

from mvalign.causal.node import spelt
from mvalign.contrasts.clips.writing import animated_png
from mvalign.contrasts.contrast import Pixels, Timing
from mvalign.contrasts.montage import in_step
from mvalign.contrasts.pictures.scaling import fit, size_of, size_within
from mvalign.evaluation.cases import Case

SHOWN = 2
CANDIDATES = 48
"""The typical edits are chosen among the first so many."""
SIDE, CLIP_SIDE, LONGEST_CAPTION = 256, 128, 90


class Example(NamedTuple):
    psnr: float
    label: str
    pictures: list[tuple[str, Image.Image]]
    """With their captions."""


class Gallery:
    def __init__(self, timing: Timing | None = None) -> None:
        self.timing = timing
        self.first: list[Example] = []
        self.extremes: list[Example] = []

    def add(self, case: Case, edit: Pixels, psnr: float) -> None:
        example = _example(case, edit, psnr, self.timing)
        self.first = [*self.first, example][:CANDIDATES]
        self.extremes = sorted([*self.extremes, example], key=lambda one: one.psnr)
        del self.extremes[SHOWN:-SHOWN]

    def chosen(self, median: float | None) -> dict[str, list[Example]]:
        """By PSNR against the truth; with no truth, simply the first."""
        if median is None:
            return {"First": self.first[: 3 * SHOWN]}
        typical = sorted(self.first, key=lambda example: abs(example.psnr - median))
        return {"Best": self.extremes[::-1][:SHOWN], "Typical": typical[:SHOWN], "Worst": self.extremes[:SHOWN]}


def _example(case: Case, edit: Pixels, psnr: float, timing: Timing | None) -> Example:
    settings = ", ".join(f"{name}={spelt(value)}" for name, value in case.do.items())
    label = short(settings or case.target.caption or "no change")
    score = "" if case.truth is None else f", {psnr:.1f} dB"
    if timing:
        clips = {"factual": case.picture, "edit": edit, **({} if case.truth is None else {"truth": case.truth})}
        small = [fit(clip, size_within(size_of(edit), CLIP_SIDE)) for clip in clips.values()]
        animation = animated_png(in_step(small, list(clips), CLIP_SIDE), timing.durations)
        return Example(psnr, label, [(f"{short(case.contrast)}{score}\n{label}", Image.open(io.BytesIO(animation)))])
    pictures = {f"factual\n{short(case.contrast)}": case.picture, f"edit{score}\n{label}": edit}
    if case.truth is not None:
        error = np.abs(edit.astype(np.int16) - case.truth).max(-1)
        pictures[f"truth\n{short(case.target.caption)}" if case.do and case.target.caption else "truth"] = case.truth
        pictures["error, times 4"] = np.minimum(4 * error, 255).astype(np.uint8)
    images = [(caption, Image.fromarray(np.array(pixels))) for caption, pixels in pictures.items()]
    for _, image in images:
        image.thumbnail((SIDE, SIDE), Image.Resampling.BOX)
    return Example(psnr, label, images)


def short(text: str) -> str:
    return text if len(text) <= LONGEST_CAPTION else f"{text[:LONGEST_CAPTION]}\N{HORIZONTAL ELLIPSIS}"
