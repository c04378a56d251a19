"""The loss of each step. Reading it makes the CPU wait for the device, so it is read only when it is needed."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from mvalign.errors import InputError

SMALLEST_SCALE = 2**-4


class _Step(NamedTuple):
    number: int
    names: list[str]
    """The loss, and then its terms."""
    values: Tensor
    """Theirs, and then the gradient's norm."""
    lr: float


class Figures:
    """Whatever saves or shows the weights calls `read` first, so a step that was not finite is never kept."""

    def __init__(self, scaler: Any = None) -> None:
        self.scaler = scaler
        self.unread: list[_Step] = []
        self.step = 0
        self.last: dict[str, float] = {}
        """Those of `step`, the last that was read."""

    def add(self, step: int, names: list[str], values: Tensor, norm: Tensor, lr: float) -> None:
        self.unread.append(_Step(step, names, torch.cat([values.float(), norm.float()[None]]), lr))

    def read(self) -> None:
        """The first step that is not finite ends the run."""
        if not self.unread:
            return
        steps, self.unread = self.unread, []
        for step, (*values, norm) in zip(steps, torch.stack([step.values for step in steps]).tolist(), strict=True):
            figures = dict(zip(step.names, values, strict=True))
            self._check(step.number, figures, norm)
            self.step, self.last = step.number, figures | {"lr": step.lr}

    def _check(self, step: int, figures: dict[str, float], norm: float) -> None:
        _, *names = figures
        broken = [name for name in names if not math.isfinite(figures[name])]
        if broken:
            what = f"The loss ({', '.join(broken)})"
        elif math.isfinite(norm):
            return
        elif self.scaler and self.scaler.get_scale() > SMALLEST_SCALE:
            return  # fp16 skips an overflow and halves its scale, which only helps while there is a scale left.
        else:
            what = f"The gradient of the loss ({', '.join(names)})"
        raise InputError(
            f"{what} is not finite at step {step}, which was not kept. "
            "Try a lower optimizer.lr, a lower weight, or precision=fp32, in a new --out."
        )
