"""The cooperative game whose players are steps, and what a search finds in it."""

import hashlib
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mvalign.diagnostics.blame.gap import Gap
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


@dataclass(kw_only=True)
class Attribution(Gap):
    """Who is to blame. A step has a negative `phi` if reality paid less than the model promised there."""

    method: str
    phi: dict[int, float] = field(default_factory=dict)
    """Each blamed step's share of the gap, in order of time."""
    rollouts: int = 0
    """Calls of the value function."""
    unexplained: float = 0.0
    """The gap less the sum of `phi`."""
    exact: bool = False
    """Whether `phi` comes from every coalition of the blamed steps, and not from a sample."""
    out_of_budget: bool = False
    suspects: tuple[Stretch, ...] = ()
    """Where the search was still looking when the budget ran out."""
    repair: tuple[int, ...] = ()
    """The fewest blamed steps that were seen to close the gap when the model drives them. Empty if none were."""
    repaired: float | None = None
    """The return with that repair."""
    standard_errors: dict[int, float | None] = field(default_factory=dict)
    """Of each step's `phi`: 0 if it is exact, and None if the method or the budget gives no estimate."""
    stretches: tuple[Stretch, ...] = ()
    """Runs of blamed steps that were valued as one. Their steps share the phi evenly."""
    draws: int | None = None
    """The draws of the model's noise that each rollout is a mean of. None if its noise is not redrawn."""
    test_rollouts: int = 0
    """Single episodes spent on testing the gap and choosing the tolerance, beside `rollouts`."""

    def ranked(self) -> list[int]:
        """The blamed steps, largest share first."""
        return sorted(self.phi, key=lambda step: -float(f"{abs(self.phi[step]):.9g}"))

    def to_dict(self) -> dict[str, Any]:
        """Plain data, for JSON."""
        runs = {name: [run._asdict() for run in getattr(self, name)] for name in ("suspects", "stretches")}
        return {**vars(self), **runs, "gap": self.gap}


class OutOfBudget(Exception):
    """Raised in place of a rollout that the budget does not allow. A search catches it and answers with what it has."""


@dataclass
class Game:
    """The worth of a set of steps: the real return less the return when the model drives them (Eq. 5)."""

    value: Value
    horizon: int
    budget: float
    tolerance: float
    candidates: Steps | None
    samples: int
    rng: np.random.Generator
    on_rollout: Callable[[], object]
    rollouts: int = 0
    repair: Steps | None = None
    """The smallest set of steps so far whose repair closes the gap."""

    def __post_init__(self) -> None:
        self._returns: dict[bytes, float] = {}
        self.real = self.returned(self.mask(()))
        self.model = self.returned(~self.mask(()))
        self.gap = self.real - self.model
        self.rounding = max(1e-12 * max(abs(self.real), abs(self.model)), 1e-9 * abs(self.gap))
        self.tolerance = max(self.tolerance, self.rounding)
        self.is_random = isinstance(self.model, Mean)

    @property
    def left(self) -> float:
        return self.budget - self.rollouts

    def mask(self, steps: Iterable[int]) -> Mask:
        mask = np.zeros(self.horizon, dtype=bool)
        mask[list(steps)] = True
        return mask

    def worth(self, mask: Mask, *, cached: bool = True, reserve: int = 0) -> float:
        """`reserve` rollouts of the budget must remain afterwards."""
        worth = self.real - self.returned(mask, cached, reserve)
        if self.closes(worth) and (self.repair is None or np.count_nonzero(mask) < len(self.repair)):
            self.repair = np.flatnonzero(mask)
        return worth

    def worths(self, mask: Mask) -> Floats:
        """The worth under each draw of the model's noise, or else the only one."""
        worth, returned = self.worth(mask), self.returned(mask)
        return self.real - returned.draws if isinstance(returned, Mean) else np.array([worth])

    def closes(self, worth: float) -> bool:
        """Whether a repair of this worth comes within the tolerance of the model's return, and at least half way."""
        left = (self.gap - worth) * math.copysign(1, self.gap)
        return -self.tolerance <= left <= min(self.tolerance, abs(self.gap) / 2)

    def differ(self, first: float, second: float) -> bool:
        return abs(first - second) > self.tolerance

    def nonzero(self, phi: dict[int, float]) -> dict[int, float]:
        return {step: share for step, share in phi.items() if abs(share) > self.rounding}

    def returned(self, mask: Mask, cached: bool = True, reserve: int = 0) -> float:
        key = hashlib.sha1(np.packbits(mask).tobytes(), usedforsecurity=False).digest()
        if cached and key in self._returns:
            return self._returns[key]
        if self.left <= reserve:
            raise OutOfBudget
        self.rollouts += 1
        with users_code("The value function"):
            answer = self.value(mask.copy())
        result = answer if isinstance(answer, Mean) else _finite(answer, mask)
        if key in self._returns and self.differ(result, self._returns[key]):
            raise InputError(
                f"The same rollout returned {self._returns[key]:.12g} and then {result:.12g}, {_driver(mask)}. "
                "Fix the noise of each step, or set a tolerance above it."
            )
        self._returns[key] = result
        self.on_rollout()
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
