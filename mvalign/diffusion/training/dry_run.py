"""What a run would be and cost. It writes no model and downloads no weights."""

import logging
import math
import os
import time
from collections.abc import Callable, Iterator

import torch
import yaml

from mvalign.diffusion.devices import free_memory, precision_on, training_device
from mvalign.diffusion.hub import UnreachableError
from mvalign.diffusion.stable.base import Base
from mvalign.diffusion.stable.cost import GIB, Cost
from mvalign.diffusion.training.config import Config
from mvalign.diffusion.training.data import ENDLESS, TrainingData

log = logging.getLogger(__name__)

SUSTAINED = {"cuda": 0.25, "mps": 0.25, "cpu": 0.5}
"""The share of a bare matrix product's speed that we take a UNet to reach."""
REFERENCE_TFLOPS = 60


def dry_run(config: Config, data: TrainingData) -> str:
    """The whole config as YAML that `--config` takes, and then the estimates as comments."""
    device, processes = training_device(), int(os.environ.get("WORLD_SIZE", 1))
    precision, pairs = precision_on(device, config.precision), config.batch * config.accumulation * processes
    steps = config.steps_for(len(data.train), pairs)
    contrasts = "fresh" if len(data.train) >= ENDLESS else f"{len(data.train):,}"
    length = f"{steps:,} steps" if steps else f"{config.minutes:g} minutes"
    lines = [f"{length} on {contrasts} contrasts, {pairs} pairs a step, on {device.type} in {precision}."]
    if config.base:
        lines += _stable(config, data, device, precision, steps, processes)
    else:
        lines += _pocket(config, data, device, precision, steps)
    text = yaml.safe_dump(config.model_dump(mode="json"), sort_keys=False)
    return "\n".join([text, *(f"# {line}" for line in lines)])


def _stable(
    config: Config, data: TrainingData, device: torch.device, precision: str, steps: int | None, processes: int
) -> Iterator[str]:
    try:
        base = Base.find(str(config.base), weights=False)
        size = base.layout.size_for(data.native_size or data.train.size, config.data.resolution)
    except UnreachableError as error:
        log.warning("%s The estimates are for Stable Diffusion 1.5.", error)
        base, size = None, (config.data.resolution or 512, config.data.resolution or 512)
    cost, free = Cost.of(config, base, size, precision != "fp32", processes), free_memory(device)
    checkpointing = cost.checkpoints(free)
    needed, how = cost.memory(checkpointing), "with" if checkpointing else "without"
    yield f"About {cost.trained / 1e6:,.1f} million weights to train, on {size[0]} x {size[1]} pixels."
    verdict = "" if needed <= free else ", too little"
    yield f"Memory: about {needed:.1f} GiB a process, {how} checkpointing. {free:.1f} GiB are free{verdict}."
    yield f"Disk: about {cost.disk():.1f} GiB in --out."
    if steps:
        work = steps * cost.tflop(checkpointing)
        here, there = (_hours(work / speed) for speed in (_tflops(device, precision), REFERENCE_TFLOPS))
        yield f"Time: about {here} here, or {there} on a GPU that sustains {REFERENCE_TFLOPS} TFLOP/s."


def _pocket(
    config: Config, data: TrainingData, device: torch.device, precision: str, steps: int | None
) -> Iterator[str]:
    """It is small enough to try."""
    import psutil

    if not steps:
        yield f"Memory: about {1 + config.batch / 64:.1f} GiB. Time: {_hours(60 * (config.minutes or 0))}."
        return
    from mvalign.diffusion.training.objective import Denoising
    from mvalign.diffusion.training.run import pocket_for

    backbone, _ = pocket_for(config, data, device)
    task = Denoising(backbone, data.at(backbone.size), config)

    def one_pass() -> float:
        with torch.autocast(device.type, torch.float16 if precision == "fp16" else torch.bfloat16, precision != "fp32"):
            loss = torch.stack([*task.terms(backbone.network, 0, range(config.batch)).values()]).sum()
        loss.backward()
        return loss.item()

    seconds = steps * config.accumulation * _quickest(one_pass) * 1.5  # With the optimiser and the reader.
    yield f"Memory: about {psutil.Process().memory_info().rss / GIB + 0.3:.1f} GiB. Time: about {_hours(seconds)}."


def _tflops(device: torch.device, precision: str) -> float:
    side, half = 512 if device.type == "cpu" else 8192, {"bf16": torch.bfloat16, "fp16": torch.float16}
    matrix = torch.randn(side, side, device=device).to(half.get(precision, torch.float32))
    return SUSTAINED[device.type] * 2 * side**3 / 1e12 / _quickest(lambda: (matrix @ matrix)[0, 0].item())


def _quickest(work: Callable[[], float]) -> float:
    best = math.inf
    for _ in range(4):
        start = time.perf_counter()
        work()
        best = min(best, time.perf_counter() - start)
    return best


def _hours(seconds: float) -> str:
    return f"{seconds / 3600:,.{0 if seconds >= 36_000 else 1 if seconds >= 3600 else 2}f} hours"
