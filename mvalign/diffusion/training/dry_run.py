"""What a run would be and cost. It writes no model and downloads no weights."""

import os

import psutil
import torch
import yaml

from mvalign.diffusion.backbones import builder_for
from mvalign.diffusion.backbones.builder import Builder
from mvalign.diffusion.data import ENDLESS, TrainingData
from mvalign.diffusion.devices import autocast, precision_on, quickest, training_device
from mvalign.diffusion.training.config import Config
from mvalign.terminal import hours


def dry_run(config: Config, data: TrainingData) -> str:
    """The whole config as YAML that `--config` takes, and then the estimates as comments."""
    builder, device, processes = builder_for(config), training_device(), int(os.environ.get("WORLD_SIZE", 1))
    precision, pairs = precision_on(device, config.precision), config.batch * config.accumulation * processes
    steps = config.steps_for(len(data.train), pairs)
    contrasts = "fresh" if len(data.train) >= ENDLESS else f"{len(data.train):,}"
    length = f"{steps:,} steps" if steps else f"{config.minutes:g} minutes"
    lines = [f"{length} on {contrasts} contrasts, {pairs} pairs a step, on {device.type} in {precision}."]
    lines += builder.estimates(data, device, steps, processes) or [_tried(builder, data, device, precision, steps)]
    text = yaml.safe_dump(config.model_dump(mode="json"), sort_keys=False)
    return "\n".join([text, *(f"# {line}" for line in lines)])


def _tried(builder: Builder, data: TrainingData, device: torch.device, precision: str, steps: int | None) -> str:
    """The memory and the time, from a few passes."""
    config = builder.config
    if not steps:
        return f"Memory: about {1 + config.batch / 64:.1f} GiB. Time: {hours(60 * (config.minutes or 0))}."
    from mvalign.diffusion.training.run import denoiser_task

    task = denoiser_task(builder, data, device)

    def one_pass() -> float:
        with autocast(device, precision):
            terms = task.terms(task.network, 0, range(config.batch))
        loss = torch.stack([term.share() for term in terms.values()]).sum()
        loss.backward()
        return loss.item()

    seconds = steps * config.accumulation * quickest(one_pass) * 1.5  # With the optimiser and the reader.
    return f"Memory: about {psutil.Process().memory_info().rss / 2**30 + 0.3:.1f} GiB. Time: about {hours(seconds)}."
