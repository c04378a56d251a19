"""A training run from start to finish: data in, model folder out."""

import logging
import math
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import torch
from accelerate import Accelerator

from mvalign.diffusion import backbones, model_folder
from mvalign.diffusion.backbones.builder import Builder
from mvalign.diffusion.data import TrainingData
from mvalign.diffusion.editing.familiarity import Familiarity
from mvalign.diffusion.model_folder import Model, Record
from mvalign.diffusion.training.config import Config
from mvalign.diffusion.training.loop import Loop, Task
from mvalign.diffusion.training.objective import DenoiserTask
from mvalign.diffusion.training.reader_objective import ReaderTask
from mvalign.diffusion.training.runtime import workspace
from mvalign.diffusion.training.runtime.journal import Journal
from mvalign.diffusion.training.runtime.launch import launched
from mvalign.diffusion.training.runtime.monitor import RunMonitor
from mvalign.errors import InputError
from mvalign.reporting.tracking import Tracker

log = logging.getLogger(__name__)

READER_SHARE, READER_STEPS = 0.2, 4000
SAVING_SECONDS = 5


def train(config: Config, out: Path | str, data: TrainingData | None = None, started: float | None = None) -> Path:
    """Train or resume, and write the model folder `out`. `config.minutes` count from `started`, a monotonic time."""
    out, started = Path(out), started or time.monotonic()
    config = workspace.check_place(out, config)
    builder = backbones.builder_for(config)
    if data is None:
        if not config.data.folder:
            raise InputError("There is nothing to train on. Give data.folder, or a TrainingData.")
        data = TrainingData.from_folder(config.data.folder, config.data.bins)
    builder.check_data(data)
    with launched(config) as accelerator, ExitStack() as stack:
        main = accelerator.is_main_process
        if main:
            stack.enter_context(workspace.held(out))
        run = workspace.Run.open(out, config, data.train.fingerprint, accelerator.num_processes)
        with accelerator.main_process_first():  # It fills the caches.
            run.check_base(builder.base_fingerprint(), out)
            workspace.check_room(out, builder.disk())
            denoiser = denoiser_task(builder, data, accelerator.device, accelerator.num_processes)
            familiarity = Familiarity.of(data.survey(denoiser.backbone.size))
        if main:
            run.write(out)
        tracker = Tracker(out, "train", mode=config.log.wandb if main else "off", config=run.config, run_id=run.id)
        trainer = _Trainer(config, run, accelerator, Journal(out, stack.enter_context(tracker), config.log.every))

        reads = bool(data.train.causal.names) and config.reader.steps != 0
        seconds = 60 * (config.minutes or math.inf)
        steps = config.steps_for(len(data.train), denoiser.examples.pairs.total)
        trainer.fit(denoiser, steps, started + (1 - READER_SHARE * reads) * seconds)
        reader = None
        if reads:
            torch.manual_seed(config.seed)
            task = ReaderTask(data, config.reader, config.seed, accelerator.device, accelerator.num_processes)
            usual = steps and max(min(steps, READER_STEPS), run.steps.get(task.name, 0))
            deadline = min(started + seconds, time.monotonic() + 2 * READER_SHARE * seconds)  # Also after a resume.
            trainer.fit(task, config.reader.steps or usual, deadline)
            reader = task.network
        if main:
            record = _record(config, run, data, familiarity)
            model_folder.save(Model(denoiser.backbone, data.train.causal, reader, record, out), data.digests)
        accelerator.wait_for_everyone()
    return out


def denoiser_task(builder: Builder, data: TrainingData, device: torch.device, processes: int = 1) -> DenoiserTask:
    """A new backbone, with what trains it."""
    config, clip = builder.config, None
    torch.manual_seed(config.seed)
    backbone = builder.create(data, device)
    if config.edit.method == "twin" and not backbone.twins:
        raise InputError("edit.method=twin needs a backbone with a twin, trained on pairs. Use replay or ddim.")
    if config.loss.text:
        clip = builder.clip(device)
    return DenoiserTask(backbone, data.at(backbone.size), config, processes, clip)


@dataclass(frozen=True)
class _Trainer:
    config: Config
    run: workspace.Run
    accelerator: Accelerator
    journal: Journal

    def fit(self, task: Task, steps: int | None, deadline: float) -> None:
        """For `steps`, or as many as the run has stored, or else until the deadline."""

        def store(found: int) -> None:
            self.run.steps[task.name] = found
            if self.accelerator.is_main_process:
                self.run.write(self.journal.out)

        steps, deadline = steps or self.run.steps.get(task.name), deadline - SAVING_SECONDS
        monitor = RunMonitor(steps, deadline, store, task, self.accelerator, self.journal, self.config.log)
        Loop(task, self.accelerator, monitor, compile=self.config.compile).run()
        store(monitor.steps or 0)


def _record(config: Config, run: workspace.Run, data: TrainingData, familiarity: Familiarity) -> Record:
    """With the steps that the run took, so that its config repeats it."""
    stored = config.model_dump(mode="json")
    stored.update(steps=run.steps["denoiser"], epochs=None, minutes=None)
    stored["reader"]["steps"] = run.steps.get("reader", 0)
    values = {name: list(seen) for name, seen in data.known_values().items()}
    return Record(backbones.name_of(config), stored, run.fingerprint, values, familiarity)
