"""The one training loop. Tasks differ; the loop does not branch on them."""

import logging
import math
import time
from collections.abc import Callable, Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn, Protocol

import torch
from accelerate import Accelerator
from torch import Tensor, nn

from mvalign import terminal
from mvalign.diffusion.training import checkpoints
from mvalign.diffusion.training.checkpoints import Progress
from mvalign.diffusion.training.config import Config, OptimizerConfig
from mvalign.diffusion.training.interrupts import Abandoned, Interrupts
from mvalign.diffusion.training.journal import Journal
from mvalign.errors import InputError

log = logging.getLogger(__name__)

SMALLEST_SCALE = 2**-4


class Task(Protocol):
    name: str
    batch: int
    accumulation: int
    settings: OptimizerConfig
    weights: dict[str, float]

    @property
    def network(self) -> nn.Module: ...

    def optimizer(self) -> torch.optim.Optimizer: ...

    def terms(self, network: Any, step: int, places: range) -> dict[str, Tensor]:
        """What these places of the global batch add to the mean of each term that has a weight."""

    def review(self) -> dict[str, Any]:
        """Figures and pictures from held-out data."""


@dataclass
class Length:
    """A number of steps; or a deadline on the monotonic clock, which the first steps turn into one for `store`."""

    steps: int | None
    deadline: float = math.inf
    store: Callable[[int], None] = lambda steps: None


def rate(step: int, steps: int | None, config: OptimizerConfig) -> float:
    """The learning rate's factor. Warm-up does not depend on the length, so it can time the machine."""
    if step < config.warmup or steps is None:
        return min(1, (step + 1) / max(config.warmup, 1))
    done = (step - config.warmup) / (steps - config.warmup)
    plateau = 1 - math.sqrt(max(0, 8 * done - 1) / 7)  # Full for an eighth of the way, then falling, steeply at first.
    return {"plateau": plateau, "linear": 1 - done, "cosine": (1 + math.cos(math.pi * done)) / 2, "constant": 1}[
        config.schedule
    ]


class Loop:
    def __init__(self, task: Task, accelerator: Accelerator, config: Config, out: Path, journal: Journal) -> None:
        self.task, self.accelerator, self.config, self.journal = task, accelerator, config.log, journal
        self.folder, self.interrupts, self.saved = out / "checkpoints", Interrupts(out), 0
        weights: dict[str, Tensor] = {name: p for name, p in task.network.named_parameters() if p.requires_grad}
        average = {name: p.detach().clone() for name, p in weights.items()} if task.settings.ema else {}
        optimizer = task.optimizer()
        self.rates = [group["lr"] for group in optimizer.param_groups]
        self.progress = Progress(weights, average, optimizer, accelerator.scaler)
        self.model, self.optimizer = accelerator.prepare(task.network, optimizer)
        self.network = torch.compile(self.model, dynamic=False) if config.compile else self.model

    def run(self, length: Length) -> None:
        """Train to the end, from the last checkpoint if there is one, and leave the final weights in the network."""
        progress, name = self.progress, self.task.name
        self._resume(length.steps)
        self.task.network.train()
        durations: list[float] = []
        with terminal.progress(show=self.accelerator.is_main_process) as bar, self.interrupts:
            job = bar.add_task(name, total=length.steps, completed=progress.step)
            while progress.step != length.steps:
                start = time.monotonic()
                try:
                    terms = self._step(length.steps)
                except Abandoned:
                    self._stop()
                durations = [*durations[-49:], time.monotonic() - start]
                if length.steps is None:
                    self._calibrate(length, durations)
                bar.update(job, total=length.steps, completed=progress.step, description=f"{name} {terms['loss']:.4f}")
                if self.accelerator.is_main_process:
                    self._after_step(terms, length.steps, sum(durations) / len(durations))
                if self._agreed(self.interrupts.asked):
                    self._stop()
        with torch.no_grad():
            for key, value in progress.average.items():
                progress.weights[key].copy_(value)
        self.accelerator.unwrap_model(self.model, keep_fp32_wrapper=False).eval()
        progress.optimizer.state.clear()
        self.accelerator.free_memory()

    def _resume(self, steps: int | None) -> None:
        progress, name = self.progress, self.task.name
        for path in checkpoints.saved(self.folder, name)[-1:]:
            progress.load(path)
            if steps is not None and steps < progress.step:
                raise InputError(f"The {name} has {progress.step} steps already. Ask for more, or use another --out.")
            log.info("%s: resuming from step %d", name, progress.step)
        self.saved = progress.step
        if self.accelerator.is_main_process:
            self.journal.rewind(name, progress.step)

    def _step(self, steps: int | None) -> dict[str, float]:
        task, accelerator, progress = self.task, self.accelerator, self.progress
        with self.interrupts.abandoning(accelerator.num_processes == 1):
            totals = self._gradients()
        terms = dict(zip(task.weights, accelerator.reduce(totals, "sum").tolist(), strict=True))
        norm = float(accelerator.clip_grad_norm_(progress.weights.values(), task.settings.clip))
        # fp16 skips an overflow and halves its scale, which only helps while there is a scale left.
        self._check(terms, 0 if accelerator.scaler and accelerator.scaler.get_scale() > SMALLEST_SCALE else norm)
        self._update(rate(progress.step, steps, task.settings))
        return {"loss": sum(task.weights[name] * value for name, value in terms.items()), **terms}

    def _gradients(self) -> Tensor:
        """Accumulate them, and return this process's share of each term."""
        task, accelerator = self.task, self.accelerator
        totals = torch.zeros(len(task.weights), device=accelerator.device)
        for part in range(task.accumulation):
            start = (part * accelerator.num_processes + accelerator.process_index) * task.batch
            with accelerator.no_sync(self.model) if part < task.accumulation - 1 else nullcontext():
                found = task.terms(self.network, self.progress.step, range(start, start + task.batch))
                values = torch.stack([found[name] for name in task.weights])
                # The processes' gradients are averaged, and each has computed its share of a sum.
                loss = values @ values.new_tensor([*task.weights.values()]) * accelerator.num_processes
                if loss.requires_grad:  # With L1 alone, a pass may hold no pair that counts.
                    accelerator.backward(loss)
            totals += values.detach()
        return totals

    def _check(self, terms: Mapping[str, float], norm: float) -> None:
        broken = [name for name, value in terms.items() if not math.isfinite(value)]
        if broken or not math.isfinite(norm):
            what = f"The loss ({', '.join(broken)})" if broken else f"The gradient of the loss ({', '.join(terms)})"
            raise InputError(
                f"{what} is not finite at step {self.progress.step + 1}, which was not taken. "
                "Try a lower optimizer.lr, a lower weight, or precision=fp32, in a new --out."
            )

    def _agreed(self, number: int) -> int:
        """The sum over the processes."""
        if self.accelerator.num_processes == 1:
            return int(number)
        return int(self.accelerator.reduce(torch.tensor([int(number)], device=self.accelerator.device), "sum"))

    def _update(self, factor: float) -> None:
        progress = self.progress
        for group, full in zip(progress.optimizer.param_groups, self.rates, strict=True):
            group["lr"] = full * factor
        with self.accelerator.autocast():  # For Muon's matrix products.
            self.optimizer.step()
        self.optimizer.zero_grad()
        progress.step += 1
        decay = min(self.task.settings.ema, progress.step / (progress.step + 9))
        for name, value in progress.average.items():
            value.lerp_(progress.weights[name].detach(), 1 - decay)

    def _calibrate(self, length: Length, durations: list[float]) -> None:
        """Fix the number of steps once the pace is known. The first step, which fills caches, does not count."""
        left, paces = length.deadline - time.monotonic(), durations[1:] or durations
        ready = len(durations) >= max(self.task.settings.warmup, 3) or sum(durations) > left / 8
        # Reviews and checkpoints take their share too.
        steps = self.progress.step + max(1, int(0.94 * left * len(paces) / sum(paces)))
        if agreed := self._agreed(steps * (ready and self.accelerator.is_main_process)):
            length.steps = agreed
            length.store(agreed)
            log.info("%s: the time allows %d steps", self.task.name, agreed)

    def _after_step(self, terms: dict[str, float], steps: int | None, pace: float) -> None:
        step, config, name = self.progress.step, self.config, self.task.name
        self.journal.step(name, step, steps, terms, pace)
        if step % config.checkpoint_every == 0 or step == steps:
            self._save()
        if config.review_every and (step % config.review_every == 0 or step == steps):
            self.task.network.eval()
            with suppress(Abandoned), self.interrupts.abandoning(True):
                self.journal.review(name, step, self.task.review())
            self.task.network.train()

    def _save(self) -> None:
        if self.saved != self.progress.step:
            checkpoints.keep(self.progress, self.folder, self.task.name, self.config.keep)
            self.saved = self.progress.step

    def _stop(self) -> NoReturn:
        if self.accelerator.is_main_process:
            log.info("Stopping, once step %d is saved.", self.progress.step)
            self._save()
            self.interrupts.file.unlink(missing_ok=True)
        log.info("Stopped, and saved at step %d. The same command resumes.", self.progress.step)
        self.accelerator.wait_for_everyone()
        raise KeyboardInterrupt
