"""What a reader trains on."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from mvalign.config import ReaderConfig
from mvalign.contrasts.augmentation import blotted, borrowed, exposure, lit, shifted, texture
from mvalign.contrasts.contrast import Pixels
from mvalign.contrasts.noise import changed_pixels
from mvalign.contrasts.pictures.scaling import Mask
from mvalign.contrasts.training_data import TrainingData
from mvalign.training.degradation import degraded
from mvalign.training.pairs import Pair

MARGIN = 6
"""Pixels around the change that no blot covers."""
TEXTURED = 0.8
"""The share of the pairs."""


class ReaderExample(NamedTuple):
    pictures: Pixels
    """(world, ...)"""
    changed: Mask
    """(height, width). Nothing, unless the worlds are parallel and the reader votes."""
    shift: NDArray[np.int64]


@dataclass(frozen=True)
class ReaderExamples:
    data: TrainingData
    config: ReaderConfig
    most_shift: int
    new_backdrops: bool

    def __call__(self, pair: Pair) -> ReaderExample:
        random = pair.random
        pictures = np.stack([world.picture for world in pair.worlds])
        changed: Mask = np.zeros(pictures.shape[-3:-1], bool)
        shift = np.zeros(2, int)
        if self.config.voting:
            if pair.parallel:
                changed = np.any(changed_pixels(pictures, self.data.tolerance).reshape(-1, *changed.shape), 0)
            if pair.parallel and self.new_backdrops:
                pictures = on_new_backdrop(pictures, changed, self.data, random)
            shift = random.integers(-self.most_shift, self.most_shift + 1, 2)
            pictures, changed = shifted(pictures, shift, -3), shifted(changed, shift, 0)
        for world, picture in enumerate(pictures):
            if random.random() < self.config.degraded:
                pictures[world] = degraded(picture, random)
        return ReaderExample(pictures, changed, shift)


def on_new_backdrop(pictures: Pixels, changed: Mask, data: TrainingData, random: np.random.Generator) -> Pixels:
    """Of two parallel worlds."""
    spared = ndimage.maximum_filter(changed, 2 * MARGIN + 1)
    gains = exposure(random) * texture(borrowed(data.surveyed, random), TEXTURED, random)
    return blotted(lit(pictures, gains), spared, random)
