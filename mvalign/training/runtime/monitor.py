"""What happens around the steps of a task: resuming, timing, logging, saving and stopping."""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from statistics import fmean
from typing import TYPE_CHECKING, NoReturn

import torch

from mvalign.config import LogConfig
from mvalign.errors import InputError
from mvalign.training.runtime import checkpoints
from mvalign.training.runtime.best import Best
from mvalign.training.runtime.checkpoints import Progress
from mvalign.training.runtime.figures import Figures
from mvalign.training.runtime.interrupts import Abandoned, Interrupts
from mvalign.training.runtime.journal import Journal

if TYPE_CHECKING:
    from accelerate import Accelerator

    from mvalign.training.loop import Task

log = logging.getLogger(__name__)


@dataclass
class Monitor:
    """This one only says how many steps there are."""

    steps: int | None

    def watching(self, progress: Progress, figures: Figures) -> AbstractContextManager[None]:
        return nullcontext()

    def interruptible(self) -> AbstractContextManager[None]:
        return nullcontext()

    def after_step(self) -> None:
        pass


@dataclass
class RunMonitor(Monitor):
    """That of a run with a folder. Without `steps`, the first ones turn the `deadline` into a number for `store`."""

    deadline: float
    """On the monotonic clock."""
    store: Callable[[int], None]
    task: "Task"
    accelerator: "Accelerator"
    journal: Journal
    config: LogConfig
    score: str | None = None
    """The figure of a review by which the best weights are kept, and a run that has stalled is cut short."""

    def __post_init__(self) -> None:
        self.folder, self.interrupts = self.journal.out / "checkpoints", Interrupts(self.journal.out)
        self.durations: deque[float] = deque(maxlen=50)
        self.best = Best(self.folder, self.task.name, self.config.review_every) if self.score else None

    @contextmanager
    def watching(self, progress: Progress, figures: Figures) -> Iterator[None]:
        self.progress, self.figures = progress, figures
        self._resume()
        with self.interrupts:
            try:
                yield
            except Abandoned:
                self._stop()
        if self.best:
            self.best.restore(progress)

    def interruptible(self) -> AbstractContextManager[None]:
        """Several processes finish their step, or the others would wait for ever."""
        self.started = time.monotonic()
        return self.interrupts.abandoning(self.accelerator.num_processes == 1)

    def after_step(self) -> None:
        step, config = self.progress.step, self.config
        recorded = self.journal.wants(step, self.steps) or self._due(config.checkpoint_every)
        # Several processes wait for one another at each step anyway, and must all meet the same error.
        if recorded or self._due(config.review_every) or self.steps is None or self.accelerator.num_processes > 1:
            self.figures.read()
        self.durations.append(time.monotonic() - self.started)
        if self.steps is None:
            self._calibrate()
        if self.accelerator.is_main_process:
            if self.figures.step == step:
                self.journal.step(self.task.name, step, self.steps, self.figures.last, self._pace())
            tasks = [(self.config.checkpoint_every, self._save), (self.config.review_every, self._review)]
            for every, work in tasks[:: -1 if self.best else 1]:  # A resumed run must not miss a score.
                if self._due(every):
                    work()
        self._wind_down()
        if self._summed(self.interrupts.asked):
            self._stop()

    def _resume(self) -> None:
        progress, name = self.progress, self.task.name
        saved = checkpoints.saved(self.folder, name)
        if saved:
            progress.load(saved[-1])
            if self.steps is not None and self.steps < progress.step:
                raise InputError(f"The {name} has {progress.step} steps already. Ask for more, or use another --out.")
            log.info("%s: resuming from step %d", name, progress.step)
        self.saved_step = progress.step
        if self.accelerator.is_main_process:
            self.journal.rewind(name, progress.step)
        self._wind_down()

    def _wind_down(self) -> None:
        if self.best and self.steps:
            last = self._summed(self.best.last_step(self.progress.step) * self.accelerator.is_main_process)
            self.steps = max(min(self.steps, last or self.steps), self.progress.step)

    def _pace(self) -> float:
        """Seconds a step. The first, which fills caches and may compile, does not count."""
        return fmean(list(self.durations)[1:] or self.durations)

    def _calibrate(self) -> None:
        """Fix the number of steps once the pace is known."""
        left, durations = self.deadline - time.monotonic(), self.durations
        ready = len(durations) >= max(self.task.settings.warmup, 3) or sum(durations) > left / 8
        # Reviews and checkpoints take their share too.
        steps = self.progress.step + max(1, int(0.94 * left / self._pace()))
        agreed = self._summed(steps * (ready and self.accelerator.is_main_process))
        if agreed:
            self.steps = agreed
            self.store(agreed)
            log.info("%s: the time allows %d steps", self.task.name, agreed)

    def _summed(self, number: int) -> int:
        """Over the processes."""
        if self.accelerator.num_processes == 1:
            return int(number)
        return int(self.accelerator.reduce(torch.tensor([int(number)], device=self.accelerator.device), "sum"))

    def _due(self, every: int) -> bool:
        return every > 0 and (self.progress.step % every == 0 or self.progress.step == self.steps)

    def _review(self) -> None:
        self.task.network.eval()
        with suppress(Abandoned), self.interrupts.abandoning(not self.best):
            found = self.task.review()
            self.journal.review(self.task.name, self.progress.step, found)
            if self.best and self.score in found:
                self.best.offer(self.progress, found[self.score])
        self.task.network.train()

    def _save(self) -> None:
        if self.saved_step != self.progress.step:
            checkpoints.keep(self.progress, self.folder, self.task.name, self.config.keep)
            self.saved_step = self.progress.step

    def _stop(self) -> NoReturn:
        self.figures.read()
        if self.accelerator.is_main_process:
            log.info("Stopping, once step %d is saved.", self.progress.step)
            self._save()
            self.interrupts.file.unlink(missing_ok=True)
        log.info("Stopped, and saved at step %d. The same command resumes.", self.progress.step)
        self.accelerator.wait_for_everyone()
        raise KeyboardInterrupt
