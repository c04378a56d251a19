"""The thumbnail that a retoucher sees of a picture, and where the picture's pixels lie in it."""

import math

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from mvalign.contrasts.contrast import Pixels
from mvalign.contrasts.pictures.scaling import Size, size_of
from mvalign.networks.retoucher import SCALE, RetoucherSpec

LONGEST = 8
"""A thumbnail is at most this many times as long as in training."""


def zoom_of(spec: RetoucherSpec, size: Size) -> float:
    """How much larger things are than in training. In other proportions, the side that changed less tells."""
    ratios = [side / trained for side, trained in zip(size, spec.original_size, strict=True)]
    return max(min(ratios, key=lambda ratio: abs(math.log(ratio))), max(ratios) / LONGEST)


def thumbnail_size(spec: RetoucherSpec, size: Size) -> Size:
    scale = min(1, spec.architecture.glance / math.sqrt(math.prod(spec.original_size))) / zoom_of(spec, size)
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def thumbnails(pictures: Pixels, size: Size) -> Pixels:
    width, height = size_of(pictures)
    gap = None if width % size[0] or height % size[1] else 1  # For a whole ratio, Pillow has a quicker way.
    kernel = Image.Resampling.BOX if size[0] <= width else Image.Resampling.BICUBIC
    return np.stack([np.asarray(Image.fromarray(one).resize(size, kernel, reducing_gap=gap)) for one in pictures])


def places_of(rows: NDArray, columns: NDArray, size: Size, thumbnail: Size) -> NDArray[np.float32]:
    """(pixel, 2), as the network takes them."""
    return ((np.stack([columns, rows], 1) + 0.5) * (np.divide(thumbnail, size) / SCALE)).astype(np.float32)
