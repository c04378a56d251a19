"""The best, typical and worst edits of one editor, kept in bounded memory."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from mvalign.causal.node import spelt
from mvalign.contrasts.contrast import Pixels
from mvalign.evaluation.cases import Case

SHOWN = 2
CANDIDATES = 48
"""The typical edits are chosen among the first so many."""
SIDE, LONGEST_CAPTION = 256, 90


@dataclass(frozen=True)
class Example:
    label: str
    psnr: float
    pictures: list[tuple[str, Image.Image]]
    """With their captions."""


class Gallery:
    def __init__(self) -> None:
        self.first: list[Example] = []
        self.best: list[Example] = []
        self.worst: list[Example] = []
        self.psnrs: list[float] = []

    def add(self, case: Case, edit: Pixels, psnr: float | None) -> None:
        if psnr is None:
            if case.truth is None and len(self.first) < 3 * SHOWN:
                self.first.append(_example(case, edit, 0))
            return
        self.psnrs.append(psnr)
        early = len(self.first) < CANDIDATES
        if early or not self.worst[-1].psnr <= psnr <= self.best[-1].psnr:
            example = _example(case, edit, psnr)
            if early:
                self.first.append(example)
            self.best = sorted([*self.best, example], key=lambda one: -one.psnr)[:SHOWN]
            self.worst = sorted([*self.worst, example], key=lambda one: one.psnr)[:SHOWN]

    def chosen(self) -> dict[str, list[Example]]:
        """By PSNR against the truth; with no truth, simply the first."""
        if not self.psnrs:
            return {"First": self.first}
        median = float(np.median(self.psnrs))
        typical = sorted(self.first, key=lambda example: abs(example.psnr - median))[:SHOWN]
        return {"Best": self.best, "Typical": typical, "Worst": self.worst}


def _example(case: Case, edit: Pixels, psnr: float) -> Example:
    settings = ", ".join(f"{name}={spelt(value)}" for name, value in case.do.items())
    label = short(settings or case.target.caption or "no change")
    score = "" if case.truth is None else f", {psnr:.1f} dB"
    pictures = {f"factual\n{short(case.contrast)}": case.picture, f"edit{score}\n{label}": edit}
    if case.truth is not None:
        error = np.abs(edit.astype(np.int16) - case.truth).max(-1)
        pictures[f"truth\n{short(case.target.caption)}" if case.do and case.target.caption else "truth"] = case.truth
        pictures["error, times 4"] = np.minimum(4 * error, 255).astype(np.uint8)
    images = [(caption, Image.fromarray(np.array(pixels))) for caption, pixels in pictures.items()]
    for _, image in images:
        image.thumbnail((SIDE, SIDE), Image.Resampling.BOX)
    return Example(label, psnr, images)


def short(text: str) -> str:
    return text if len(text) <= LONGEST_CAPTION else f"{text[:LONGEST_CAPTION]}\N{HORIZONTAL ELLIPSIS}"
