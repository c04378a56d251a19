"""The judge reads variables off pixels. It shares no weights, seed or reasoning with any editor's reader."""

import hashlib
import logging
import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Protocol

import numpy as np
import torch
from filelock import FileLock
from numpy.typing import NDArray

from mvalign.causal import State
from mvalign.config import SMALL_SIDE, ReaderConfig
from mvalign.contrasts.contrast import ContrastSource, Pixels
from mvalign.contrasts.pictures.scaling import Size, fit
from mvalign.contrasts.training_data import TrainingData
from mvalign.errors import InputError
from mvalign.files import cache_folder
from mvalign.reading.interpretation import ReaderOutput
from mvalign.reading.reader import Reader
from mvalign.training.loop import Loop
from mvalign.training.reader_objective import ReaderTask
from mvalign.training.runtime.monitor import Monitor
from mvalign.training.runtime.one_process import OneProcess

log = logging.getLogger(__name__)

VERSION = 1
SEED = 714
STEPS, EPOCHS, FEWEST_STEPS = 400, 40, 100
"""The default is bounded, so that a first evaluation is quick."""
FULL_STEPS = 1500
"""Those of a judge for published figures."""
CONFIG = ReaderConfig(degraded=0.1)
"""Some of its pictures are blurred or recompressed, as edits may be."""


class AnyJudge(Protocol):
    names: tuple[str, ...]
    """The variables that it reads."""

    def read(self, pictures: Sequence[Pixels]) -> list[State]: ...


class Judge:
    def __init__(self, network: Reader, steps: int) -> None:
        self.network, self.steps, self.names = network, steps, network.causal.names

    def read(self, pictures: Sequence[Pixels]) -> list[State]:
        """The likeliest value of each variable by itself: the rules have no say, or they would be what is scored."""
        seen = self._look(pictures)
        codes = {name: belief.argmax(1) for name, belief in seen.beliefs.items()}
        codes |= {name: number.values for name, number in seen.numbers.items()}
        causal = self.network.causal
        return [causal.state({name: codes[name][index] for name in causal.names}) for index in range(len(pictures))]

    def features(self, pictures: Sequence[Pixels]) -> NDArray[np.float64]:
        """(batch, channel): the mean of its last feature map."""
        return self._look(pictures).features

    def _look(self, pictures: Sequence[Pixels]) -> ReaderOutput:
        return self.network.look(np.stack([fit(picture, self.network.size) for picture in pictures]))


def judge_for(training_set: ContrastSource, steps: int | None, device: torch.device) -> Judge:
    """From the cache, where it is kept by the content of its training set; or trained now."""
    steps = steps or min(STEPS, max(FEWEST_STEPS, math.ceil(EPOCHS * len(training_set) / CONFIG.batch)))
    key = hashlib.sha256(repr((VERSION, training_set.fingerprint, steps, CONFIG)).encode()).hexdigest()[:24]
    folder = cache_folder("judges") / key
    with FileLock(folder.with_suffix(".lock")), torch.random.fork_rng(devices=[]):
        with suppress(InputError):  # Not there yet, or damaged.
            return Judge(Reader.load(folder, training_set.causal, device), steps)
        log.info("Training the judge for %d steps, once for this data. --judge-steps 0 does without.", steps)
        _trained(training_set, steps, device).save(folder, half=False)
        return Judge(Reader.load(folder, training_set.causal, device), steps)


def size_for(training_set: ContrastSource) -> Size:
    """Of the pictures that its judge reads."""
    return _data(training_set).size_within(SMALL_SIDE)


def _data(training_set: ContrastSource) -> TrainingData:
    return TrainingData(training_set, training_set, getattr(training_set, "native_size", None))


def _trained(training_set: ContrastSource, steps: int, device: torch.device) -> Reader:
    torch.default_generator.manual_seed(SEED)
    task = ReaderTask(_data(training_set), CONFIG, SEED, device)
    task.name = "judge"
    with torch.enable_grad():
        Loop(task, OneProcess(device), Monitor(steps)).run()
    return task.network
