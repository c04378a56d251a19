"""How much the two pictures of a pair differ where nothing changed, as those from a camera do."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mvalign.contrasts.contrast import ContrastSource, Pixels, spread, still

PAIRS, BLOCK = 12, 8
QUIETEST = 0.25
"""The share of a picture that is taken to be unchanged."""
DEVIATIONS, MOST = 4.5, 48
WHITE = 0.35
"""The most of a block's squared difference that its mean explains, if it is noise. A change of light is mostly mean."""


def changed_pixels(pictures: Pixels | Sequence[Pixels], tolerance: int) -> NDArray[np.bool_]:
    """Where two pictures differ by more than this in some channel."""
    far = np.maximum(*pictures) - np.minimum(*pictures) > tolerance
    return far[..., 0] | far[..., 1] | far[..., 2]


def noise_tolerance(source: ContrastSource) -> int:
    """The largest difference that is still noise, out of 255. It is 0 where most pairs agree exactly somewhere."""
    pairs = (worlds for worlds in spread(source, PAIRS) if len(worlds) == 2)
    found = [_deviation(still(first.picture), still(second.picture)) for first, second in pairs]
    return min(MOST, math.ceil(DEVIATIONS * np.median(found))) if found else 0


def _deviation(first: Pixels, second: Pixels) -> float:
    """Of the differences in the blocks that look like noise alone."""
    rows, columns = (side // BLOCK for side in first.shape[:2])
    if min(rows, columns) < 2:
        return 0.0
    step = 1 + math.isqrt(rows * columns // 4096)
    parts = [p[: rows * BLOCK, : columns * BLOCK].reshape(rows, BLOCK, columns, BLOCK, 3) for p in (first, second)]
    blocks = (parts[0][::step, :, ::step].astype(np.float32) - parts[1][::step, :, ::step]).swapaxes(1, 2)
    power = np.square(blocks).mean((2, 3, 4))
    if (power == 0).mean() >= QUIETEST:
        return 0.0
    unbiased = np.square(blocks.mean((2, 3))).mean(-1) <= WHITE * power
    return float(np.sqrt(np.median(power[unbiased]))) if unbiased.mean() >= QUIETEST else 0.0
