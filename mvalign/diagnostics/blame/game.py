"""The cooperative game whose players are steps, and what a search finds in it."""

import hashlib
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mvalign.errors import InputError
from mvalign.foreign import users_code

Mask = NDArray[np.bool_]
Steps = NDArray[np.intp]
Value = Callable[[Mask], float]


class Stretch(NamedTuple):
    """Steps `start` to `stop - 1`, which together move the return by `phi` and were not told apart."""

    start: int
    stop: int
    phi: float


@dataclass
class Findings:
    phi: dict[int, float]
    exact: bool
    suspects: list[Stretch] = field(default_factory=list)
    out_of_budget: bool = False
    notes: list[str] = field(default_factory=list)
    keep_zeros: bool = False
    """Whether steps with no share stay blamed, because the repair fails without them."""


class OutOfBudget(Exception):
    """Raised in place of a rollout that the budget does not allow. A search catches it and answers with what it has."""


class Game:
    """The worth of a set of steps: the real return less the return when the model drives them (Eq. 5)."""

    def __init__(
        self, value: Value, horizon: int, budget: float, tolerance: float | None, on_rollout: Callable[[], object]
    ) -> None:
        self._value, self._on_rollout = value, on_rollout
        self._returns: dict[bytes, float] = {}
        self.horizon, self.budget, self.rollouts = horizon, budget, 0
        self.real = self._return(self.mask(()))
        self.model = self._return(~self.mask(()))
        self.gap = self.real - self.model
        self.rounding = max(1e-12 * max(abs(self.real), abs(self.model)), 1e-9 * abs(self.gap))
        self.tolerance = max(tolerance or 0.0, self.rounding)

    @property
    def left(self) -> float:
        return self.budget - self.rollouts

    def mask(self, steps: Iterable[int]) -> Mask:
        mask = np.zeros(self.horizon, dtype=bool)
        mask[list(steps)] = True
        return mask

    def worth(self, mask: Mask, *, cached: bool = True, reserve: int = 0) -> float:
        """`reserve` rollouts of the budget must remain afterwards."""
        return self.real - self._return(mask, cached, reserve)

    def differ(self, first: float, second: float) -> bool:
        return abs(first - second) > self.tolerance

    def _return(self, mask: Mask, cached: bool = True, reserve: int = 0) -> float:
        key = hashlib.sha1(np.packbits(mask).tobytes(), usedforsecurity=False).digest()
        if cached and key in self._returns:
            return self._returns[key]
        if self.left <= reserve:
            raise OutOfBudget
        self.rollouts += 1
        with users_code("The value function"):
            answer = self._value(mask.copy())
        result = _finite(answer, mask)
        if key in self._returns and self.differ(result, self._returns[key]):
            raise InputError(
                f"The same rollout returned {self._returns[key]:.12g} and then {result:.12g}, {_driver(mask)}. "
                "Fix the noise of each step, or set a tolerance above it."
            )
        self._returns[key] = result
        self._on_rollout()
        return result


def _finite(answer: float, mask: Mask) -> float:
    try:
        result = float(answer)
    except (TypeError, ValueError):
        raise InputError(f"The value function must return one number, not {type(answer).__name__}.") from None
    if not math.isfinite(result):
        shown = "NaN" if math.isnan(result) else result
        raise InputError(f"The return is {shown} {_driver(mask)}. Blame needs a finite return from every rollout.")
    return result


def _driver(mask: Mask) -> str:
    steps = np.flatnonzero(mask)
    if len(steps) in (0, len(mask)):
        return f"with the {'model' if len(steps) else 'real environment'} driving every step"
    if len(steps) == 1:
        return f"with the model driving step {steps[0]}"
    return f"with the model driving {len(steps):,} steps between {steps[0]} and {steps[-1]}"
