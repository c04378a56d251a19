"""The palette of pixel art."""

from typing import TypeVar

import numpy as np
from torch import Tensor

from mvalign.contrasts.contrast import Pixels

Array = TypeVar("Array", np.ndarray, Tensor)


def packed(colours: Array, base: int = 256) -> Array:
    """Each colour of (..., 3) wide integers as one number. A palette is sorted by it."""
    return (colours[..., 0] * base + colours[..., 1]) * base + colours[..., 2]


def palette_of(pictures: Pixels, most: int) -> Pixels | None:
    """The `most` commonest colours, if they cover all but a thousandth of the pixels."""
    colours, counts = np.unique(packed(pictures.astype(np.int32)), return_counts=True)
    common = np.sort(np.argsort(-counts, stable=True)[:most])
    if counts[common].sum() < 0.999 * counts.sum():
        return None
    return np.stack(np.unravel_index(colours[common], (256, 256, 256)), -1).astype(np.uint8)
