"""The judge reads variables off pixels. It shares no weights, seed or reasoning with any editor's reader."""

import hashlib
import logging
import math
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import torch
from filelock import FileLock

from mvalign import terminal
from mvalign.causal import State
from mvalign.contrasts.contrast import ContrastSource, Pixels
from mvalign.contrasts.scaling import fit
from mvalign.diffusion.backbone import to_tensor
from mvalign.diffusion.devices import has_fast_bf16
from mvalign.diffusion.pocket.architecture import ReaderArchitecture, patch_for
from mvalign.diffusion.reader import Reader
from mvalign.diffusion.training.config import ReaderConfig
from mvalign.diffusion.training.data import TrainingData
from mvalign.diffusion.training.reading import Reading
from mvalign.errors import InputError
from mvalign.files import cache_folder

log = logging.getLogger(__name__)

VERSION = 1
SEED = 714
STEPS, EPOCHS, FEWEST_STEPS = 1500, 40, 100
SIDE = 96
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


def judge_for(lessons: ContrastSource, steps: int | None, device: torch.device) -> Judge:
    """From the cache, where it is kept by the content of its lessons; or trained now."""
    steps = steps or min(STEPS, max(FEWEST_STEPS, math.ceil(EPOCHS * len(lessons) / CONFIG.batch)))
    key = hashlib.sha256(repr((VERSION, lessons.fingerprint, steps, CONFIG)).encode()).hexdigest()[:24]
    folder = cache_folder("judges") / key
    with FileLock(folder.with_suffix(".lock")), torch.random.fork_rng(devices=[]):
        with suppress(InputError):  # Not there yet, or damaged.
            return Judge(Reader.load(folder, lessons.causal, device), steps)
        log.info("Training the judge for %d steps, once for this data. --judge-steps 0 does without.", steps)
        _trained(lessons, steps, device).save(folder, half=False)
        return Judge(Reader.load(folder, lessons.causal, device), steps)


def _trained(lessons: ContrastSource, steps: int, device: torch.device) -> Reader:
    from mvalign.diffusion.training.loop import rate

    data = TrainingData(lessons, lessons, getattr(lessons, "native_size", None))
    size = data.size_within(SIDE)
    torch.default_generator.manual_seed(SEED)
    network = Reader(ReaderArchitecture(patch_for(size)), size, lessons.causal).to(device)
    task = Reading(network, data.at(size), CONFIG, SEED)
    optimizer = task.optimizer()
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: rate(min(step, steps - 1), steps, CONFIG.optimizer)
    )
    with terminal.progress() as bar, torch.enable_grad():
        for step in bar.track(range(steps), description="Training the judge"):
            with torch.autocast(device.type, torch.bfloat16, enabled=has_fast_bf16(device)):
                task.terms(network, step, range(task.batch))["reading"].backward()
                torch.nn.utils.clip_grad_norm_(network.parameters(), CONFIG.optimizer.clip)
                optimizer.step()
            optimizer.zero_grad()
            schedule.step()
    return network
