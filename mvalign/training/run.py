"""A training run from start to finish: data in, model folder out."""

import logging
import math
import shutil
import time
from collections.abc import Collection
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from accelerate import Accelerator

from mvalign import backbones
from mvalign.backbones.backbone import Backbone
from mvalign.contrasts.training_data import SURVEYED_CONTRASTS, TrainingData
from mvalign.errors import InputError
from mvalign.pretrained.hub import RECORD
from mvalign.reading.familiarity import Familiarity
from mvalign.reading.reader import Reader
from mvalign.reporting.tracking import Tracker
from mvalign.storage import model_folder, unfinished
from mvalign.storage.model_folder import Model
from mvalign.storage.record import Record
from mvalign.training.calibration import calibrate, unread, unshown, widening
from mvalign.training.config import Config
from mvalign.training.editor_task import EditorTask
from mvalign.training.loop import Loop, Task
from mvalign.training.method_choice import best_method
from mvalign.training.motion_task import MotionTask
from mvalign.training.prefetch import workers_for
from mvalign.training.reader_objective import ReaderTask
from mvalign.training.runtime import checkpoints, workspace
from mvalign.training.runtime.journal import Journal
from mvalign.training.runtime.launch import launched
from mvalign.training.runtime.monitor import RunMonitor

log = logging.getLogger(__name__)

READER_STEPS = 4000
MOTION_SHARE = 0.25
"""Of `minutes`."""
TRACKED = "tracking"
"""Among a run's steps: the contrasts that were tracked."""
SAVING_SECONDS = 5


def train(config: Config, out: Path | str, data: TrainingData | None = None, started: float | None = None) -> Path:
    """Train or resume, and write the model folder `out`. `config.minutes` count from `started`, a monotonic time."""
    started = started or time.monotonic()
    out = Path(out)
    config = workspace.check_place(out, config)
    if data is None:
        if not config.data.folder:
            raise InputError("There is nothing to train on. Give data.folder, or a TrainingData.")
        data = TrainingData.of(config.data)
    config, data = config.suited(data)
    for builder in backbones.builders_for(config).values():
        builder.check_data(data)

    with launched(config) as accelerator, closing(data), ExitStack() as stack:
        main = accelerator.is_main_process
        if main:
            stack.enter_context(workspace.held(out))
        run = workspace.Run.open(out, config, data, accelerator.num_processes)
        trainer = _Trainer(config.with_defaults(run.chosen), data, run, out, accelerator, started)
        with accelerator.main_process_first():  # It fills the caches.
            tasks = trainer.editor_tasks()
        editors = {name: task.backbone for name, task in tasks.items()}
        if main:
            run.write(out)
            trainer.save_outline(editors)

        tracker = Tracker(out, "train", mode=config.log.wandb if main else "off", config=run.config, run_id=run.id)
        journal = Journal(out, stack.enter_context(tracker), config.log.every)
        trainer.fit_editors(tasks.values(), journal)
        for task in tasks.values():
            trainer.fit_motion(task, journal)
        reader = trainer.fit_reader(journal)
        if main:
            trainer.save(editors, reader)
        accelerator.wait_for_everyone()
    return out


@dataclass
class _Trainer:
    config: Config
    data: TrainingData
    run: workspace.Run
    out: Path
    accelerator: Accelerator
    started: float
    familiarity: Familiarity | None = None

    @property
    def reads(self) -> bool:
        return bool(self.data.train.causal.names) and self.config.reader.steps != 0

    @property
    def seconds(self) -> float:
        return 60 * (self.config.minutes or math.inf)

    @property
    def reading_starts(self) -> float:
        return self.started + (1 - self.config.reader.time_share * self.reads) * self.seconds

    def editor_tasks(self) -> dict[str, EditorTask]:
        """By the names of their backbones."""
        builders = backbones.builders_for(self.config)
        chosen = builders.get(backbones.name_of(self.config)) or backbones.builder_for(self.config)
        self.run.check_base(chosen.base_fingerprint(), self.out)
        workspace.check_room(self.out, chosen.disk())
        machine = self.accelerator.device, self.accelerator.num_processes, self.accelerator.autocast
        tasks = {name: EditorTask(builder, self.data, *machine) for name, builder in builders.items()}
        method = self.config.edit.method
        if method and not any(method in task.backbone.methods for task in tasks.values()):
            needed = "a backbone with a twin, trained on pairs" if method == "twin" else "retoucher.alone=false"
            raise InputError(f"edit.method={method} needs {needed}. Or choose another method.")
        return tasks

    def fit_editors(self, tasks: Collection[EditorTask], journal: Journal) -> None:
        """Those whose length is the clock's share its time evenly."""
        moves = any(task.backbone.motion for task in tasks)
        deadline = self.reading_starts - (MOTION_SHARE * self.seconds if moves else 0)
        timed = [task for task in tasks if not self._steps(task)]
        for task in tasks:
            share = 1 / (len(timed) - timed.index(task)) if task in timed else 1
            now = time.monotonic()
            machine = self.accelerator.device, self.accelerator.num_processes
            task.prefetch.workers = workers_for(self.config.data, self.data.train, *machine)
            if self._steps(task) not in (None, self.run.steps.get(task.name)):
                self._forget_motion()
            with closing(task.prefetch):
                self._fit(task, journal, self._steps(task), now + share * (deadline - now), task.score)

    def fit_motion(self, editor: EditorTask, journal: Journal) -> None:
        """For as many steps as the editor, or for its share of the time. Tracking may take half of that."""
        if not editor.backbone.motion:
            return
        steps, now = self.run.steps, time.monotonic()
        deadline = min(self.reading_starts, now + MOTION_SHARE * self.seconds)
        if TRACKED in steps:  # A resumed run tracks the same contrasts.
            limits = steps[TRACKED], math.inf
        else:
            limits = steps[editor.name] * editor.examples.pairs.total, (now + deadline) / 2
        task = MotionTask(editor, self.accelerator.num_processes, *limits)
        steps[TRACKED] = len(task.training.landmarks)
        self._fit(task, journal, steps.get(task.name) or self._steps(editor), deadline)
        task.calibrate()

    def fit_reader(self, journal: Journal) -> Reader | None:
        if not self.reads:
            return None
        config = self.config
        torch.manual_seed(config.seed)
        machine = self.accelerator.device, self.accelerator.num_processes
        task = ReaderTask(self.data, config.reader, config.seed, *machine, new_backdrops=config.reads_new_backdrops)
        pairs = config.batch * config.accumulation * self.accelerator.num_processes
        steps = config.steps_for(len(self.data.train), pairs)
        usual = steps and max(min(steps, READER_STEPS), self.run.steps.get(task.name, 0))
        after_resuming = time.monotonic() + 2 * config.reader.time_share * self.seconds
        self._fit(task, journal, config.reader.steps or usual, min(self.started + self.seconds, after_resuming))
        return task.reader

    def save_outline(self, editors: dict[str, Backbone]) -> None:
        """With it, a checkpoint opens as a model before the run has finished. A finished model serves as its own."""
        if (self.out / RECORD).exists():
            return
        name, backbone = next(iter(editors.items()))
        record = self._record({name: backbone})
        record.config["reader"]["steps"] = 0
        model = Model([backbone], self.data.train.causal, None, record, self.out / unfinished.OUTLINE)
        model_folder.save(model, self.data.digests, outline=True)

    def save(self, editors: dict[str, Backbone], reader: Reader | None) -> None:
        data = self.data
        networks = list(editors.values())
        record = self._record(editors)
        if reader:
            if not data.paired and "without_twin" in self.run.chosen.get("edit", {}):
                method = best_method(networks[0], reader, data.at(networks[0].size), self.config.edit)
                record.config["edit"]["without_twin"] = method
            reader.spec = reader.spec.model_copy(update={"widening": widening(reader, data)})
            seen = min(SURVEYED_CONTRASTS, self.run.steps["reader"] * self.config.reader.batch)
            hidden = unshown(data.at(reader.size, reader.frames), seen)
            guessed = [name for name in unread(reader, data) if name not in hidden]
            calibration = calibrate(reader, data, new_backdrops=self.config.reads_new_backdrops)
            record = replace(record, calibration=calibration, unshown=hidden, unread=guessed)
        model_folder.save(Model(networks, data.train.causal, reader, record, self.out), data.digests)
        shutil.rmtree(self.out / unfinished.OUTLINE, ignore_errors=True)
        if record.unread:
            log.warning(
                "The reader is no better than chance at %s, so an edit needs --given for each. "
                "If the pictures show them, train again with more reader.steps than %d, or with more data.",
                ", ".join(record.unread),
                self.run.steps["reader"],
            )

    def _forget_motion(self) -> None:
        """More steps of the tracker move the landmarks that it learned from."""
        for name in MotionTask.name, TRACKED:
            self.run.steps.pop(name, None)
        for path in checkpoints.saved(self.out / "checkpoints", MotionTask.name):
            path.unlink(missing_ok=True)

    def _steps(self, task: EditorTask) -> int | None:
        return self.run.fixed_steps.get(task.name) or task.config.steps_for(
            len(self.data.train), task.examples.pairs.total
        )

    def _fit(self, task: Task, journal: Journal, steps: int | None, deadline: float, score: str | None = None) -> None:
        """For `steps`, or as many as the run has stored, or else until the deadline."""

        def store(found: int) -> None:
            self.run.steps[task.name] = found
            if self.accelerator.is_main_process:
                self.run.write(self.out)

        steps = steps or self.run.steps.get(task.name)
        deadline -= SAVING_SECONDS
        monitor = RunMonitor(steps, deadline, store, task, self.accelerator, journal, self.config.log, score)
        Loop(task, self.accelerator, monitor, compile=self.config.compile).run()
        store(monitor.steps or 0)

    def _record(self, editors: dict[str, Backbone]) -> Record:
        """With the steps that the run took, so that its config repeats it on any device."""
        if not self.familiarity:
            self.familiarity = Familiarity.of(self.data.survey(next(iter(editors.values())).size))
        steps = self.run.steps
        config = self.config.model_dump(mode="json")
        config.update(steps=steps.get("denoiser", steps.get("retoucher")), epochs=None, minutes=None, device="auto")
        config["reader"]["steps"] = steps.get("reader", 0)
        config["retoucher"]["steps"] = steps.get("retoucher")
        return Record(
            backbones.name_of(self.config),
            model_folder.listed(editors),
            config,
            self.run.fingerprint,
            values={name: list(seen) for name, seen in self.data.known_values().items()},
            familiarity=self.familiarity,
            ranges=self.data.ranges,
        )
