"""The judge reads variables off pixels. It shares no weights, seed or reasoning with any editor's reader."""

import hashlib
import logging
import math
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import torch
from filelock import FileLock

from mvalign.causal import State
from mvalign.contrasts.contrast import ContrastSource, Pixels
from mvalign.contrasts.pictures.scaling import fit
from mvalign.diffusion.config import ReaderConfig
from mvalign.diffusion.data import TrainingData
from mvalign.diffusion.editing.reader import Reader
from mvalign.diffusion.tensors import to_tensor
from mvalign.diffusion.training.loop import Loop
from mvalign.diffusion.training.reader_objective import ReaderTask
from mvalign.diffusion.training.runtime.monitor import Monitor
from mvalign.diffusion.training.runtime.one_process import OneProcess
from mvalign.errors import InputError
from mvalign.files import cache_folder

log = logging.getLogger(__name__)

VERSION = 1
SEED = 714
STEPS, EPOCHS, FEWEST_STEPS = 1500, 40, 100
CONFIG = ReaderConfig(degraded=0.1)
"""Some of its pictures are blurred or recompressed, as edits may be."""


class Judge:
    def __init__(self, network: Reader, steps: int) -> None:
        self.network, self.steps = network, steps

    @torch.inference_mode()
    def read(self, pictures: Sequence[Pixels]) -> list[State]:
        """The likeliest value of each variable by itself: the rules have no say, or they would be what is scored."""
        network = self.network
        fitted = np.stack([fit(picture, network.size) for picture in pictures])
        logits = network(to_tensor(fitted, network.head.weight.device)).split(network.counts, 1)
        return [network.causal.decode(codes) for codes in torch.stack([part.argmax(1) for part in logits], 1).tolist()]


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


def _trained(training_set: ContrastSource, steps: int, device: torch.device) -> Reader:
    data = TrainingData(training_set, training_set, getattr(training_set, "native_size", None))
    torch.default_generator.manual_seed(SEED)
    task = ReaderTask(data, CONFIG, SEED, device)
    task.name = "judge"
    with torch.enable_grad():
        Loop(task, OneProcess(device), Monitor(steps)).run()
    return task.network
