"""The judge reads variables off pixels. It shares no weights, seed or reasoning with any editor's reader."""

import hashlib
import logging
import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock

from mvalign.causal import CausalModel, State
from mvalign.config import ReaderConfig
from mvalign.contrasts.contrast import ContrastSource, Pixels
from mvalign.contrasts.pictures.scaling import fit
from mvalign.contrasts.training_data import TrainingData
from mvalign.errors import InputError
from mvalign.files import cache_folder
from mvalign.reading.interpretation import NEAR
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


class Judge:
    def __init__(self, reader: Reader, steps: int) -> None:
        self.reader, self.steps, self.names = reader, steps, reader.causal.names

    def read(self, pictures: Sequence[Pixels]) -> list[State]:
        return self.look(pictures)[0]

    def look(self, pictures: Sequence[Pixels]) -> tuple[list[State], np.ndarray]:
        """States, and features. Each variable is read by itself: the rules have no say, or they would be scored."""
        seen = self.reader.look(np.stack([fit(picture, self.reader.size) for picture in pictures]))
        codes = {name: belief.argmax(1) for name, belief in seen.beliefs.items()}
        codes |= {name: number.values for name, number in seen.numbers.items()}
        causal = self.reader.causal
        states = [causal.state({name: codes[name][index] for name in self.names}) for index in range(len(pictures))]
        return states, seen.features


def judge_for(
    training_set: ContrastSource, steps: int | None, device: torch.device, default: Path | None = None
) -> Judge:
    """The `default` one; or from the cache, where it is kept by the content of its training set; or trained now."""
    if default and not steps:
        return Judge(Reader.load(default, training_set.causal, device), STEPS)
    steps = steps or min(STEPS, max(FEWEST_STEPS, math.ceil(EPOCHS * len(training_set) / CONFIG.batch)))
    key = hashlib.sha256(repr((VERSION, training_set.fingerprint, steps, CONFIG)).encode()).hexdigest()[:24]
    folder = cache_folder("judges") / key
    with FileLock(folder.with_suffix(".lock")), torch.random.fork_rng(devices=[]):
        with suppress(InputError):  # Not there yet, or damaged.
            return Judge(Reader.load(folder, training_set.causal, device), steps)
        log.info("Training the judge for %d steps, once for this data. --judge-steps 0 does without.", steps)
        _trained(training_set, steps, device).save(folder, half=False)
        return Judge(Reader.load(folder, training_set.causal, device), steps)


def judge_data(training_set: ContrastSource) -> TrainingData:
    return TrainingData(training_set, training_set, getattr(training_set, "native_size", None))


def _trained(training_set: ContrastSource, steps: int, device: torch.device) -> Reader:
    torch.default_generator.manual_seed(SEED)
    task = ReaderTask(judge_data(training_set), CONFIG, SEED, device)
    task.name = "judge"
    with torch.enable_grad():
        Loop(task, OneProcess(device), Monitor(steps)).run()
    return task.reader


def agrees(causal: CausalModel, found: State, true: Mapping[str, Any], near: float = NEAR) -> bool:
    """On all of `true`. A number may be off by this share of its range."""
    for name, value in true.items():
        if name in causal.numbers:
            if abs(found[name] - value) > near * causal.numbers[name].span:
                return False
        elif found[name] != value:
            return False
    return True


class Accuracy:
    """Of the judge, or of a model's reader."""

    def __init__(self, causal: CausalModel) -> None:
        self.causal, self.pictures = causal, 0
        self.right, self.off = Counter[str](), defaultdict[str, float](float)

    def add(self, found: State, true: Mapping[str, Any]) -> None:
        for name, value in found.items():
            self.right[name] += agrees(self.causal, found, {name: true[name]})
            if name in self.causal.numbers:
                self.off[name] += abs(value - true[name])
        self.pictures += 1

    def summary(self) -> dict[str, Any]:
        """How often it is right about each variable, and its mean absolute error on each number."""
        shares = {name: right / self.pictures for name, right in self.right.items()}
        errors = {name: off / self.pictures for name, off in self.off.items()}
        mean = sum(shares.values()) / len(shares)
        return {"pictures": self.pictures, "accuracy": mean, "by_variable": shares, "mae": errors}
