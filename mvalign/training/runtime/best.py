"""Keeping the weights that scored best on the validation set, and noticing when that score has stopped rising."""

import json
import logging
import math
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open

from mvalign.errors import InputError
from mvalign.networks.weights import save_tensors
from mvalign.training.runtime.checkpoints import Progress

log = logging.getLogger(__name__)

PATIENCE = 4
"""Validations without a better score, after which a run winds down."""
WINDING_DOWN = 0.2
"""The steps that it still takes, as a share of those taken. The learning rate falls to 0 over them."""


@dataclass(frozen=True)
class _Record:
    step: int = 0
    score: float = -math.inf
    stalled: int | None = None
    """The step at which the run was found to have stalled."""


class Best:
    """It lives in one file beside the checkpoints, so a resumed run makes the same choices."""

    def __init__(self, folder: Path, task: str, every: int) -> None:
        self.path, self.task, self.every = folder / f"best-{task}.safetensors", task, every
        self.record, self.weights = _Record(), {}
        if self.path.exists():
            try:
                with safe_open(self.path, "pt") as file:
                    self.record = _Record(**json.loads(file.metadata()["mvalign"]))
                    self.weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            except (SafetensorError, KeyError, TypeError, ValueError) as error:
                raise InputError(f"{self.path} is damaged ({error}). Delete it to go on without it.") from None

    def offer(self, progress: Progress, score: float) -> None:
        record = self.record
        if score > record.score:
            self.weights = {name: weight.detach().cpu().clone() for name, weight in progress.weights.items()}
            self.record = replace(record, step=progress.step, score=score)
        elif record.stalled is None and progress.step - record.step >= PATIENCE * self.every:
            log.info("%s: the validation score has not risen since step %d, so it winds down", self.task, record.step)
            self.record = replace(record, stalled=progress.step)
        if self.record != record:
            save_tensors(self.path, self.weights, {"mvalign": json.dumps(asdict(self.record))})

    def last_step(self, step: int) -> int:
        """Of a run that had stalled by this step, or else 0."""
        stalled = self.record.stalled
        return math.ceil(stalled * (1 + WINDING_DOWN)) if stalled and stalled <= step else 0

    @torch.no_grad()
    def restore(self, progress: Progress) -> None:
        if self.weights and self.record.step != progress.step:
            log.info("%s: keeping step %d, which scored best on the validation set", self.task, self.record.step)
            for name, weight in progress.weights.items():
                progress.average.get(name, weight).copy_(self.weights[name])
