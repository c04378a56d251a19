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
Floats = NDArray[np.float64]
Value = Callable[[Mask], float]


class Mean(float):
    """A mean return, which keeps the return under each draw of the model's noise."""

    draws: Floats

    @classmethod
    def of(cls, draws: Floats) -> "Mean":
        mean = cls(draws.mean())
        mean.draws = draws
        return mean


class Stretch(NamedTuple):
    """Steps `start` to `stop - 1`, which together move the return by `phi` and were not told apart."""

    start: int
    stop: int
    phi: float


class Repair(NamedTuple):
    mask: Mask
    size: int
    returned: float


@dataclass
class Findings:
    phi: dict[int, float]
    exact: bool
    suspects: list[Stretch] = field(default_factory=list)
    out_of_budget: bool = False
    notes: list[str] = field(default_factory=list)
    keep_zeros: bool = False
    """Whether steps with no share stay blamed, because the repair fails without them."""
    standard_errors: dict[int, float] = field(default_factory=dict)
    stretches: list[Stretch] = field(default_factory=list)


class OutOfBudget(Exception):
    """Raised in place of a rollout that the budget does not allow. A search catches it and answers with what it has."""


class Game:
    """The worth of a set of steps: the real return less the return when the model drives them (Eq. 5)."""

    def __init__(
        self, value: Value, horizon: int, budget: float, tolerance: float | None, on_rollout: Callable[[], object]
    ) -> None:
        self._value, self._on_rollout = value, on_rollout
        self._returns: dict[bytes, float] = {}
        self._draws: dict[bytes, Floats] = {}
        self.repair: Repair | None = None
        """The smallest set of steps so far whose repair closes the gap."""
        self.horizon, self.budget, self.rollouts = horizon, budget, 0
        self.real = self._return(self.mask(()))
        self.model = self._return(~self.mask(()))
        self.gap = self.real - self.model
        self.rounding = max(1e-12 * max(abs(self.real), abs(self.model)), 1e-9 * abs(self.gap))
        self.tolerance = max(tolerance or 0.0, self.rounding)

    @property
    def is_random(self) -> bool:
        """Whether returns are means over the model's noise."""
        return bool(self._draws)

    @property
    def left(self) -> float:
        return self.budget - self.rollouts

    def mask(self, steps: Iterable[int]) -> Mask:
        mask = np.zeros(self.horizon, dtype=bool)
        mask[list(steps)] = True
        return mask

    def worth(self, mask: Mask, *, cached: bool = True, reserve: int = 0) -> float:
        """`reserve` rollouts of the budget must remain afterwards."""
        result = self._return(mask, cached, reserve)
        is_smaller = self.repair is None or np.count_nonzero(mask) < self.repair.size
        if is_smaller and self.closes(self.real - result):
            self.repair = Repair(mask.copy(), int(np.count_nonzero(mask)), result)
        return self.real - result

    def worths(self, mask: Mask) -> Floats:
        """The worth under each draw of the model's noise, or else the only one."""
        worth = self.worth(mask)
        if not self.is_random:
            return np.array([worth])
        return self.real - self._draws[_key(mask)]

    def closes(self, worth: float) -> bool:
        """Whether a repair of this worth comes within the tolerance of the model's return, and at least half way."""
        left = (self.gap - worth) * math.copysign(1, self.gap)
        return -self.tolerance <= left <= min(self.tolerance, abs(self.gap) / 2)

    def differ(self, first: float, second: float) -> bool:
        return abs(first - second) > self.tolerance

    def _return(self, mask: Mask, cached: bool = True, reserve: int = 0) -> float:
        key = _key(mask)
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
        if isinstance(answer, Mean):
            self._draws[key] = answer.draws
        self._on_rollout()
        return result


def _key(mask: Mask) -> bytes:
    return hashlib.sha1(np.packbits(mask).tobytes(), usedforsecurity=False).digest()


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
