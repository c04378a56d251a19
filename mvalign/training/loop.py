"""The one training loop. Tasks differ; the loop does not branch on them."""

import math
from collections import Counter
from contextlib import nullcontext
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor, nn

from mvalign import terminal
from mvalign.config import OptimizerConfig
from mvalign.diffusion.tensors import sent
from mvalign.training.runtime.checkpoints import Progress
from mvalign.training.runtime.figures import Figures
from mvalign.training.runtime.monitor import Monitor


class Term(NamedTuple):
    """One term of a loss."""

    weight: float
    values: Tensor
    """Usually one a pair."""
    total: int
    """How many values the whole step has, over all its passes and processes."""

    def share(self) -> Tensor:
        """What these values add to the step's mean."""
        return self.values.sum() / self.total


class Task(Protocol):
    name: str
    batch: int
    accumulation: int
    settings: OptimizerConfig

    @property
    def network(self) -> nn.Module: ...

    def optimizer(self) -> torch.optim.Optimizer: ...

    def terms(self, network: Any, step: int, places: range) -> dict[str, Term]:
        """The loss at these places of the global batch."""

    def review(self) -> dict[str, Any]:
        """Figures and pictures from held-out data."""


class Loop:
    def __init__(self, task: Task, accelerator: Any, monitor: Monitor, *, compile: bool = False) -> None:
        """`accelerator` is accelerate's, or a `OneProcess`."""
        self.task, self.accelerator, self.monitor = task, accelerator, monitor
        weights: dict[str, Tensor] = {name: p for name, p in task.network.named_parameters() if p.requires_grad}
        average = {}
        if task.settings.ema:
            average = {name: weight.detach().clone() for name, weight in weights.items()}
        optimizer = task.optimizer()
        self.rates = [group["lr"] for group in optimizer.param_groups]
        self.progress = Progress(weights, average, optimizer, accelerator.scaler)
        self.figures = Figures(accelerator.scaler)
        self.model, self.optimizer = accelerator.prepare(task.network, optimizer)
        self.network = torch.compile(self.model, dynamic=False) if compile else self.model

    def run(self) -> None:
        """Train for `monitor.steps`, from where the monitor resumes, and leave the final weights in the network."""
        progress, monitor, name = self.progress, self.monitor, self.task.name
        self.task.network.train()
        with monitor.watching(progress, self.figures), terminal.progress(show=self.accelerator.is_main_process) as bar:
            job = bar.add_task(name, total=monitor.steps, completed=progress.step)
            while progress.step != monitor.steps:
                with monitor.interruptible():
                    shares = self._gradients()
                totals = self.accelerator.reduce(torch.stack([*shares.values()]), "sum")
                norm = self.accelerator.clip_grad_norm_(progress.weights.values(), self.task.settings.clip)
                lr = self._update()
                self.figures.add(progress.step, list(shares), totals, norm, lr)
                monitor.after_step()
                loss = f" {self.figures.last['loss']:.4f}" if self.figures.last else ""
                bar.update(job, total=monitor.steps, completed=progress.step, description=name + loss)
            self.figures.read()
        self._finish()

    def _gradients(self) -> dict[str, Tensor]:
        """Accumulate them, and return this process's share of the loss and of each term."""
        task, accelerator = self.task, self.accelerator
        shares: dict[str, Any] = Counter()
        for part in range(task.accumulation):
            start = (part * accelerator.num_processes + accelerator.process_index) * task.batch
            with accelerator.no_sync(self.model) if part < task.accumulation - 1 else nullcontext():
                terms = task.terms(self.network, self.progress.step, range(start, start + task.batch))
                values = torch.stack([term.share() for term in terms.values()])
                loss = values @ sent(
                    torch.tensor([term.weight for term in terms.values()], dtype=values.dtype), values.device
                )
                if loss.requires_grad:  # With L1 alone, a pass may hold no pair that counts.
                    # The processes' gradients are averaged, and each has computed its share of a sum.
                    accelerator.backward(loss * accelerator.num_processes)
            for name, value in zip(["loss", *terms], [loss, *values], strict=True):
                shares[name] += value.detach()
        return shares

    def _update(self) -> float:
        """Returns `optimizer.lr` as the schedule has it. Any other rate is scaled alike."""
        progress = self.progress
        factor = rate(progress.step, self.monitor.steps, self.task.settings)
        for group, full in zip(progress.optimizer.param_groups, self.rates, strict=True):
            group["lr"] = full * factor
        with self.accelerator.autocast():  # For Muon's matrix products.
            self.optimizer.step()
        self.optimizer.zero_grad()
        progress.step += 1
        decay = min(self.task.settings.ema, progress.step / (progress.step + 9))
        for name, value in progress.average.items():
            value.lerp_(progress.weights[name].detach(), 1 - decay)
        return self.task.settings.lr * factor

    @torch.no_grad()
    def _finish(self) -> None:
        for name, value in self.progress.average.items():
            self.progress.weights[name].copy_(value)
        self.accelerator.unwrap_model(self.model, keep_fp32_wrapper=False)
        self.task.network.eval()
        self.progress.optimizer.state.clear()
        self.accelerator.free_memory()


def rate(step: int, steps: int | None, config: OptimizerConfig) -> float:
    """The learning rate's factor. Warm-up does not depend on the length, so it can time the machine."""
    if step < config.warmup or steps is None:
        return min(1, (step + 1) / max(config.warmup, 1))
    return config.final + (1 - config.final) * _fall((step - config.warmup) / (steps - config.warmup), config)


def _fall(done: float, config: OptimizerConfig) -> float:
    if config.schedule == "linear":
        return 1 - done
    if config.schedule == "cosine":
        return (1 + math.cos(math.pi * done)) / 2
    if config.schedule == "plateau":  # Full for an eighth of the way, then falling, steeply at first.
        return 1 - math.sqrt(max(0, 8 * done - 1) / 7)
    return 1
