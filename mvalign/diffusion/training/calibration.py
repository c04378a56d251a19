"""Measuring what a trained reader makes of its own data, so that it can tell other pictures from it."""

import numpy as np

from mvalign.contrasts.contrast import ContrastSource, Pixels
from mvalign.diffusion.data import TrainingData
from mvalign.diffusion.editing.familiarity import Calibration
from mvalign.diffusion.editing.reader import Reader
from mvalign.diffusion.training.degradation import degraded

FITTED, HELD_OUT = 128, 256
"""Contrasts. Each gives two pictures."""


def calibrate(reader: Reader, data: TrainingData) -> Calibration:
    """Fitted on the training set, with limits from the validation set. The training set makes up for a small one."""
    data, random = data.at(reader.size), np.random.default_rng(0)
    fitted = _pictures(data.train, FITTED, random)
    held_out = _pictures(data.validation, HELD_OUT, random)
    held_out += _pictures(data.train, HELD_OUT - len(held_out) // 2, random)
    return Calibration.of(reader.look(np.stack(fitted)), reader.look(np.stack(held_out)))


def _pictures(source: ContrastSource, most: int, random: np.random.Generator) -> list[Pixels]:
    """From all over the source: one world of a contrast as it is, and another rescaled or recompressed."""
    count, pictures = min(len(source), most), []
    for index in range(count):
        worlds = source[index * len(source) // count].worlds
        pictures += [worlds[0].picture, degraded(worlds[-1].picture, random)]
    return pictures
