"""What to train when nobody said: the most that the machine's memory holds."""

import logging
from contextlib import closing
from pathlib import Path

import torch

from mvalign.backbones.stable import presets
from mvalign.contrasts.training_data import TrainingData
from mvalign.devices import free_memory, process_count, training_device
from mvalign.training.config import Config
from mvalign.training.config_file import load_config
from mvalign.training.runtime import workspace

log = logging.getLogger(__name__)


def choose_preset(out: Path, config: Config) -> str | None:
    """A preset, or None for a small model. A run that has begun keeps its choice, whatever is free today."""
    if workspace.has_progress(out) and (out / workspace.RUN).exists():
        return presets.preset_of(workspace.Run.read(out).settings(out))
    preset, reason = by_memory(gpu_memory(config.device))
    if preset and config.data.folder:
        with closing(TrainingData.of(config.data)) as data:
            if data.timing:  # Stable Diffusion would see their frames, and not their motion.
                return None
    log.info("%s", reason)
    return preset


def by_memory(free: float | None) -> tuple[str | None, str]:
    """The preset for a GPU with this many GiB free, and why."""
    if free is None:
        return None, "Training a small model: OpenJourney needs a CUDA GPU, and this run uses none."
    reason = f"the GPU has {free:.1f} GiB free"
    for preset, title in presets.TITLES.items():
        needed = presets.least_memory(load_config(preset), process_count())
        if needed <= free:
            return preset, f"Training {title} (--config {preset}): {reason}, and it needs about {needed:.0f}."
        reason += f", {title} would need about {needed:.0f}"
    return None, f"Training a small model: {reason}."


def gpu_memory(asked: str = "auto") -> float | None:
    device = training_device(asked)
    if device.type != "cuda":
        return None
    if process_count() == 1:
        return free_memory(device)
    # Every process must choose alike, and what is free changes as they start.
    return min(torch.cuda.get_device_properties(i).total_memory for i in range(torch.cuda.device_count())) / 2**30 - 1
