"""A training run from start to finish: data in, model folder out."""

import logging
import math
import shutil
import time
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from accelerate import Accelerator

from mvalign import backbones
from mvalign.backbones.backbone import Backbone
from mvalign.backbones.builder import Builder
from mvalign.contrasts.training_data import SURVEYED_CONTRASTS, TrainingData
from mvalign.errors import InputError
from mvalign.networks.retoucher import Retoucher
from mvalign.reading.familiarity import Familiarity
from mvalign.reporting.tracking import Tracker
from mvalign.storage import model_folder, unfinished
from mvalign.storage.model_folder import Model, Record
from mvalign.training.calibration import calibrate, unshown, widening
from mvalign.training.config import Config
from mvalign.training.loop import Loop, Task
from mvalign.training.method_choice import best_method
from mvalign.training.objective import DenoiserTask
from mvalign.training.prefetch import workers_for
from mvalign.training.reader_objective import ReaderTask
from mvalign.training.retoucher_objective import RetoucherTask
from mvalign.training.runtime import workspace
from mvalign.training.runtime.journal import Journal
from mvalign.training.runtime.launch import launched
from mvalign.training.runtime.monitor import RunMonitor

log = logging.getLogger(__name__)

READER_SHARE, READER_STEPS = 0.2, 4000
DENOISER_SHARE = 0.05
"""Of the length, beside a retoucher."""
SAVING_SECONDS = 5


def train(config: Config, out: Path | str, data: TrainingData | None = None, started: float | None = None) -> Path:
    """Train or resume, and write the model folder `out`. `config.minutes` count from `started`, a monotonic time."""
    out, started = Path(out), started or time.monotonic()
    config = workspace.check_place(out, config)
    builder = backbones.builder_for(config)
    if data is None:
        if not config.data.folder:
            raise InputError("There is nothing to train on. Give data.folder, or a TrainingData.")
        data = TrainingData.of(config.data)
    builder.check_data(data)
    with launched(config) as accelerator, ExitStack() as stack:
        stack.callback(data.close)
        main = accelerator.is_main_process
        if main:
            stack.enter_context(workspace.held(out))
        run = workspace.Run.open(out, config, data, accelerator.num_processes)
        config = config.with_defaults(run.chosen)
        builder = backbones.builder_for(config)
        with accelerator.main_process_first():  # It fills the caches.
            run.check_base(builder.base_fingerprint(), out)
            workspace.check_room(out, builder.disk())
            denoiser = denoiser_task(builder, data, accelerator.device, accelerator.num_processes)
            familiarity = Familiarity.of(data.survey(denoiser.backbone.size))
        if main:
            run.write(out)
            _save_outline(denoiser.backbone, config, run, data, familiarity, out)
        denoiser.prefetch.workers = workers_for(config.data, data.train, accelerator.device, accelerator.num_processes)
        stack.callback(denoiser.prefetch.close)
        tracker = Tracker(out, "train", mode=config.log.wandb if main else "off", config=run.config, run_id=run.id)
        trainer = _Trainer(config, run, accelerator, Journal(out, stack.enter_context(tracker), config.log.every))

        reads = bool(data.train.causal.names) and config.reader.steps != 0
        seconds = 60 * (config.minutes or math.inf)
        steps, deadline = (
            config.steps_for(len(data.train), denoiser.examples.pairs.total),
            started + (1 - READER_SHARE * reads) * seconds,
        )
        retoucher = None
        if config.retoucher.enabled:
            retoucher = trainer.fit_both(denoiser, data, steps, deadline)
        else:
            trainer.fit(denoiser, steps, deadline)
        denoiser.prefetch.close()
        reader = None
        if reads:
            torch.manual_seed(config.seed)
            task = ReaderTask(data, config.reader, config.seed, accelerator.device, accelerator.num_processes)
            usual = steps and max(min(steps, READER_STEPS), run.steps.get(task.name, 0))
            deadline = min(started + seconds, time.monotonic() + 2 * READER_SHARE * seconds)  # Also after a resume.
            trainer.fit(task, config.reader.steps or usual, deadline)
            reader = task.network
        if main:
            if reader and not data.paired and "without_twin" in run.chosen.get("edit", {}):
                method = best_method(denoiser.backbone, reader, denoiser.data, config.edit)
                config = config.model_copy(update={"edit": config.edit.model_copy(update={"without_twin": method})})
            record = _record(config, run, data, familiarity)
            if reader:
                reader.widening = widening(reader, data)
                hidden = unshown(
                    data.at(reader.size), min(SURVEYED_CONTRASTS, run.steps["reader"] * config.reader.batch)
                )
                record = replace(record, calibration=calibrate(reader, data), unshown=hidden)
            model_folder.save(
                Model(denoiser.backbone, data.train.causal, reader, record, out, retoucher=retoucher), data.digests
            )
            shutil.rmtree(out / unfinished.OUTLINE, ignore_errors=True)
        accelerator.wait_for_everyone()
    return out


def denoiser_task(builder: Builder, data: TrainingData, device: torch.device, processes: int = 1) -> DenoiserTask:
    """A new backbone, with what trains it."""
    config, clip = builder.config, None
    torch.manual_seed(config.seed)
    backbone = builder.create(data, device)
    if config.retoucher.enabled and not (data.paired and data.train.causal.names):
        raise InputError("A retoucher needs pairs with variables. Drop retoucher.enabled.")
    if config.edit.method == "twin" and not (backbone.twins or config.retoucher.enabled):
        raise InputError("edit.method=twin needs a backbone with a twin, trained on pairs. Use replay or ddim.")
    if config.loss.text:
        clip = builder.clip(device)
    return DenoiserTask(backbone, data.in_buckets(backbone.size, backbone.size_for), config, processes, clip)


@dataclass(frozen=True)
class _Trainer:
    config: Config
    run: workspace.Run
    accelerator: Accelerator
    journal: Journal

    def fit_both(self, denoiser: Task, data: TrainingData, steps: int | None, deadline: float) -> Retoucher:
        """The retoucher takes nearly all of the length, unless it has steps of its own."""
        config, accelerator, now = self.config, self.accelerator, time.monotonic()
        if config.retoucher.steps:
            self.fit(denoiser, steps, deadline)
        else:
            self.fit(denoiser, steps and math.ceil(DENOISER_SHARE * steps), now + DENOISER_SHARE * (deadline - now))
        torch.manual_seed(config.seed)
        task = RetoucherTask(data, config, accelerator.device, accelerator.num_processes)
        self.fit(task, config.retoucher.steps or steps, deadline, score="psnr")
        return task.network

    def fit(self, task: Task, steps: int | None, deadline: float, score: str | None = None) -> None:
        """For `steps`, or as many as the run has stored, or else until the deadline."""

        def store(found: int) -> None:
            self.run.steps[task.name] = found
            if self.accelerator.is_main_process:
                self.run.write(self.journal.out)

        steps, deadline = steps or self.run.steps.get(task.name), deadline - SAVING_SECONDS
        monitor = RunMonitor(steps, deadline, store, task, self.accelerator, self.journal, self.config.log, score)
        Loop(task, self.accelerator, monitor, compile=self.config.compile).run()
        store(monitor.steps or 0)


def _save_outline(
    backbone: Backbone, config: Config, run: workspace.Run, data: TrainingData, familiarity: Familiarity, out: Path
) -> None:
    """With it, a checkpoint opens as a model before the run has finished. A finished model serves as its own."""
    if (out / model_folder.RECORD).exists():
        return
    record = _record(config, run, data, familiarity)
    record.config["reader"]["steps"], record.config["retoucher"]["enabled"] = 0, False
    model = Model(backbone, data.train.causal, None, record, out / unfinished.OUTLINE)
    model_folder.save(model, data.digests, outline=True)


def _record(config: Config, run: workspace.Run, data: TrainingData, familiarity: Familiarity) -> Record:
    """With the steps that the run took, so that its config repeats it on any device."""
    stored = config.model_dump(mode="json")
    stored.update(steps=run.steps.get("denoiser"), epochs=None, minutes=None, device="auto")
    stored["reader"]["steps"] = run.steps.get("reader", 0)
    stored["retoucher"]["steps"] = run.steps.get("retoucher")
    values = {name: list(seen) for name, seen in data.known_values().items()}
    return Record(backbones.name_of(config), stored, run.fingerprint, values, familiarity, ranges=data.ranges)
