"""What a run would be and cost. It writes no model and downloads no weights."""

import psutil
import torch
import yaml

from mvalign.backbones import builder_for, builders_for
from mvalign.contrasts.training_data import ENDLESS, TrainingData
from mvalign.devices import autocast, memory_advice, precision_on, process_count, quickest, training_device
from mvalign.terminal import hours
from mvalign.training.config import Config
from mvalign.training.editor_task import EditorTask


@memory_advice("A run would too. Try a smaller batch with more accumulation, or --device cpu.")
def dry_run(config: Config, data: TrainingData) -> str:
    """The whole config as YAML that `--config` takes, and then the estimates as comments."""
    config, data = config.suited(data)
    config = config.with_defaults(builder_for(config).defaults_for(data))
    builder, device = builder_for(config), training_device(config.device)
    processes = process_count()
    precision, pairs = precision_on(device, config.precision), config.batch * config.accumulation * processes
    steps = config.steps_for(len(data.train), pairs)
    contrasts = "fresh" if len(data.train) >= ENDLESS else f"{len(data.train):,}"
    length = f"{steps:,} steps" if steps else f"{config.minutes:g} minutes"
    lines = [f"{length} on {contrasts} contrasts, {pairs} pairs a step, on {device.type} in {precision}."]
    lines += builder.estimates(data, device, steps, processes) or [_tried(config, data, device, precision, steps)]
    text = yaml.safe_dump(config.model_dump(mode="json"), sort_keys=False)
    return "\n".join([text, *(f"# {line}" for line in lines)])


def _tried(config: Config, data: TrainingData, device: torch.device, precision: str, steps: int | None) -> str:
    """The memory and the time, from a few passes."""
    if not steps:
        return f"Memory: about {1 + config.batch / 64:.1f} GiB. Time: {hours(60 * (config.minutes or 0))}."
    seconds = 0.0
    for builder in builders_for(config).values():
        seconds += (builder.config.steps or steps) * _step_seconds(EditorTask(builder, data, device), device, precision)
    return f"Memory: about {psutil.Process().memory_info().rss / 2**30 + 0.3:.1f} GiB. Time: about {hours(seconds)}."


def _step_seconds(task: EditorTask, device: torch.device, precision: str) -> float:
    def one_pass() -> float:
        with autocast(device, precision):
            terms = task.terms(task.network, 0, range(task.batch))
        loss = torch.stack([term.share() for term in terms.values()]).sum()
        loss.backward()
        return loss.item()

    return task.accumulation * quickest(one_pass) * 1.5  # With the optimiser and the reader.
