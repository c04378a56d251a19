"""Scores of one edit against the true counterfactual, on 8-bit pictures, and their means over many edits."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from mvalign.contrasts.contrast import Pixels
from mvalign.errors import InputError

PSNR_CAP = 60.0
LANDED = 0.25
"""An edit lands when its squared error on the changed pixels is under this share of the factual picture's."""
CLEAN, FLAWLESS = 16, 8
"""How far a channel may be from the truth, out of 255."""
SCORES = ("psnr", "landed", "clean", "kept", "flawless")


@dataclass(frozen=True)
class Score:
    """Where nothing visible changes there is only `kept`; where every pixel changes there is no `kept`."""

    changed: int
    """Pixels in which the truth differs from the factual picture."""
    kept: float | None
    """The share of the unchanged pixels that come back bit for bit."""
    psnr: float | None = None
    landed: bool | None = None
    clean: float | None = None
    """The share of the changed pixels within 16 of the truth in every channel."""
    flawless: bool | None = None
    """No pixel of the picture is off by more than 8."""


def psnr(picture: Pixels, reference: Pixels) -> float:
    """In dB, capped so that an exact picture can be averaged."""
    error = float(np.mean(np.square(picture.astype(np.int32) - reference)))
    return min(PSNR_CAP, 10 * math.log10(255**2 / error)) if error else PSNR_CAP


def score(factual: Pixels, edit: Pixels, truth: Pixels, tolerance: int = 0) -> Score:
    """Pictures are (height, width, 3) bytes, and a clip is scored as one tall picture.

    For lossy pairs, pixels within `tolerance` of each other are equal.
    """
    factual, edit, truth = pictures = [np.asarray(picture) for picture in (factual, edit, truth)]
    if truth.ndim < 3 or any(p.dtype != np.uint8 or p.shape != (*truth.shape[:-1], 3) for p in pictures):
        found = ", ".join(f"{picture.shape} {picture.dtype}" for picture in pictures)
        raise InputError(f"Scores need three RGB pictures of one size, as bytes. These are {found}.")
    needed, error = factual.astype(np.int32) - truth, edit.astype(np.int32) - truth
    changed = _largest(needed) > tolerance
    kept = None if changed.all() else float(np.mean(_largest(error - needed)[~changed] <= tolerance))
    if not changed.any():
        return Score(0, kept)
    off = _largest(error)
    return Score(
        int(changed.sum()),
        kept,
        psnr(edit, truth),
        landed=bool(np.square(error[changed]).sum(dtype=int) < LANDED * np.square(needed[changed]).sum(dtype=int)),
        clean=float(np.mean(off[changed] <= max(CLEAN, tolerance))),
        flawless=bool(off.max() <= max(FLAWLESS, tolerance)),
    )


def summary(scores: Iterable[Score]) -> dict[str, float | None]:
    """The mean of each score over the edits that have it, or None if none has. Every edit weighs the same."""
    listed = list(scores)
    columns = {name: [value for one in listed if (value := getattr(one, name)) is not None] for name in SCORES}
    return {name: math.fsum(values) / len(values) if values else None for name, values in columns.items()}


def _largest(difference: np.ndarray) -> np.ndarray:
    """Each pixel's largest difference in any channel. NumPy is slow to reduce so short an axis."""
    red, green, blue = np.moveaxis(np.abs(difference), -1, 0)
    return np.maximum(np.maximum(red, green), blue)
