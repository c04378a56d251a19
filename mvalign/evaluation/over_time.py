"""What only a clip is scored on: its error against time, its flicker, and its frames before the cause has an effect."""

import math
from collections.abc import Sequence

import numpy as np

from mvalign.contrasts.clips.stills import have_parted
from mvalign.contrasts.contrast import Pixels
from mvalign.contrasts.noise import changed_pixels
from mvalign.evaluation import estimates
from mvalign.evaluation.estimates import Row
from mvalign.evaluation.truth import FLAWLESS, PSNR_CAP

SCORES = ("flicker", "flawless_frames", "early")


def score(factual: Pixels, edit: Pixels, truth: Pixels, tolerance: int = 0) -> Row:
    error = edit.astype(np.int16) - truth
    differs = changed_pixels((factual, truth), tolerance).any((1, 2))
    early = ~have_parted(factual, truth, tolerance)
    wrong = np.abs(error).max((1, 2, 3)) > max(FLAWLESS, tolerance)
    return {
        "errors": np.square(error, dtype=np.float32).mean((1, 2, 3)).tolist(),
        "flicker": float(np.abs(np.diff(error, axis=0)).mean()),
        "flawless_frames": float(1 - wrong[differs].mean()) if differs.any() else None,
        "early": float((edit[early] == factual[early]).all((1, 2, 3)).mean()) if early.any() else None,
    }


def summary(rows: Sequence[Row]) -> Row:
    """The means, and for each frame the PSNR of its mean squared error over the clips."""
    visible = [row for row in rows if "errors" in row]
    errors = np.mean([row["errors"] for row in visible], 0).tolist() if visible else []
    decibels = [min(PSNR_CAP, 10 * math.log10(255**2 / error)) if error else PSNR_CAP for error in errors]
    return {**estimates.means(visible, SCORES), "psnr_by_frame": decibels}
