"""The best, typical and worst edits of one editor, kept in bounded memory."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from mvalign.contrasts.contrast import Pixels
from mvalign.evaluation.cases import Case

SHOWN = 2
CANDIDATES = 48
"""The typical edits are chosen among the first so many."""
SIDE = 256


@dataclass(frozen=True)
class Example:
    contrast: str
    label: str
    caption: str | None
    psnr: float | None
    pictures: dict[str, Image.Image]


class Gallery:
    def __init__(self) -> None:
        self.first: list[Example] = []
        self.best: list[Example] = []
        self.worst: list[Example] = []
        self.psnrs: list[float] = []

    def add(self, case: Case, edit: Pixels, psnr: float | None) -> None:
        if psnr is None:
            if case.truth is None and len(self.first) < 3 * SHOWN:
                self.first.append(_example(case, edit, None))
            return
        self.psnrs.append(psnr)
        early = len(self.first) < CANDIDATES
        if early or not _psnr(self.worst[-1]) <= psnr <= _psnr(self.best[-1]):
            example = _example(case, edit, psnr)
            self.first += [example] * early
            self.best = sorted([*self.best, example], key=_psnr, reverse=True)[:SHOWN]
            self.worst = sorted([*self.worst, example], key=_psnr)[:SHOWN]

    def chosen(self) -> dict[str, list[Example]]:
        """By PSNR against the truth; with no truth, simply the first."""
        if not self.psnrs:
            return {"First": self.first}
        median = float(np.median(self.psnrs))
        typical = sorted(self.first, key=lambda example: abs(_psnr(example) - median))[:SHOWN]
        return {"Best": self.best, "Typical": typical, "Worst": self.worst}


def _psnr(example: Example) -> float:
    return example.psnr or 0.0


def _example(case: Case, edit: Pixels, psnr: float | None) -> Example:
    pictures = {"factual": case.picture, "edit": edit}
    if case.truth is not None:
        error = np.abs(edit.astype(np.int16) - case.truth).max(-1)
        pictures |= {"truth": case.truth, "error, times 4": np.minimum(4 * error, 255).astype(np.uint8)}
    images = {name: Image.fromarray(np.array(pixels)) for name, pixels in pictures.items()}
    for image in images.values():
        image.thumbnail((SIDE, SIDE), Image.Resampling.BOX)
    return Example(case.contrast, case.label, case.target.caption if case.do else None, psnr, images)
