"""Measuring what a trained reader makes of its own data, so that it can tell other pictures from it."""

from collections import Counter

import numpy as np

from mvalign.contrasts.contrast import ContrastSource, Pixels, World, spread
from mvalign.contrasts.noise import changed_pixels
from mvalign.contrasts.training_data import TrainingData
from mvalign.reading.familiarity import Calibration
from mvalign.reading.interpretation import COVERED
from mvalign.reading.reader import Reader
from mvalign.training.degradation import degraded
from mvalign.training.reader_examples import on_new_backdrop

FITTED, HELD_OUT = 128, 256
"""Contrasts. Each gives two pictures."""
FEWEST_HELD_OUT = 10
"""Pictures. Fewer say too little of the reader's errors."""
FEWEST_UNSHOWN = 3


def calibrate(reader: Reader, data: TrainingData, *, new_backdrops: bool = False) -> Calibration:
    """Fitted on the training set, with limits from the validation set. The training set makes up for a small one.

    A reader that trained on new backdrops is calibrated on them, or it would refuse what it can read.
    """
    data, random = data.at(reader.size, reader.frames), np.random.default_rng(0)

    def pictures(source: ContrastSource, most: int) -> list[Pixels]:
        """From all over the source: one world of a contrast as it is, and another rescaled or recompressed."""
        found = []
        for worlds in spread(source, most, worlds=None):
            pair = np.stack([worlds[0].picture, worlds[-1].picture])
            other = pair[1]
            if new_backdrops:
                other = on_new_backdrop(pair, changed_pixels(pair, data.tolerance), data, random)[1]
            found += [pair[0], degraded(other, random)]
        return found

    fitted = pictures(data.surveyed, FITTED)
    held_out = pictures(data.validation, HELD_OUT)
    held_out += pictures(data.surveyed, HELD_OUT - len(held_out) // 2)
    return Calibration.of(reader.look(np.stack(fitted)), reader.look(np.stack(held_out)))


def widening(reader: Reader, data: TrainingData) -> dict[str, float]:
    """The factor on each number's intervals with which they hold as often as they claim, on the validation set."""
    worlds = _worlds(data.at(reader.size, reader.frames).validation)
    if len(worlds) < FEWEST_HELD_OUT or not reader.causal.numbers:
        return {}
    factors, level = {}, min(1, COVERED * (1 + 1 / len(worlds)))
    for name, found in reader.look(np.stack([world.picture for world in worlds])).numbers.items():
        errors = np.abs(found.values - [world.state[name] for world in worlds])
        factors[name] = round(float(np.quantile(errors / found.reach, level, method="higher")), 3) + 0.001
    return factors


def unread(reader: Reader, data: TrainingData) -> list[str]:
    """The variables at which the reader does not beat the best constant guess by a standard error, on held-out data."""
    data = data.at(reader.size, reader.frames)
    worlds = _worlds(data.validation)
    if len(worlds) < FEWEST_HELD_OUT:
        worlds += _worlds(data.surveyed)
    found = reader.look(np.stack([world.picture for world in worlds]))
    names = []
    for name in reader.causal.names:
        if name in found.numbers:
            true = np.array([world.state[name] for world in worlds], float)
            gains = np.abs(np.median(true) - true) - np.abs(found.numbers[name].values - true)
        else:
            true = np.array([reader.causal.categories[name].codes[world.state[name]] for world in worlds])
            gains = (found.beliefs[name].argmax(1) == true).astype(float) - (np.bincount(true).argmax() == true)
        varies = np.ptp(true) > 0  # Else no reader could beat the guess.
        if varies and gains.mean() <= gains.std() / np.sqrt(len(gains)):
            names.append(name)
    return names


def unshown(data: TrainingData, most: int) -> list[str]:
    """The variables that left the picture as it was, in each of several pairs that differ in nothing else."""
    source, hidden, shown = data.surveyed, Counter[str](), set()
    for first, *others in spread(source, most if data.paired else 0, worlds=None):
        for other in others:
            names = [name for name, value in first.state.items() if other.state[name] != value]
            if len(names) != 1:
                continue
            if changed_pixels((first.picture, other.picture), data.tolerance).any():
                shown.add(names[0])
            else:
                hidden[names[0]] += 1
    return [name for name in source.causal.names if hidden[name] >= FEWEST_UNSHOWN and name not in shown]


def _worlds(source: ContrastSource) -> list[World]:
    return [world for index in range(min(len(source), HELD_OUT)) for world in source[index].worlds]
