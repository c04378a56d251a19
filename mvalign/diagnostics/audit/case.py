"""What to audit, and how."""

import math
import numbers
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import gymnasium as gym

from mvalign.diagnostics.audit.features import Feature
from mvalign.errors import InputError


@dataclass(frozen=True)
class Case:
    """An agent and the environment that it was trained in. docs/audit.md explains each setting."""

    env: gym.Env
    policy: Any
    _: KW_ONLY
    name: str = "agent"
    features: Sequence[Feature | str] | None = None
    actions: Sequence[str] | None = None
    # Critical states
    episodes: int = 200
    max_steps: int = 200
    discount: float = 0.99
    max_critical: int = 200
    # Alternative worlds
    novelty: float = 0.9
    horizon: int = 3
    rollouts: int = 64
    margin: float | None = None
    # The feature-parametrised policy
    learner: str | None = None
    train_steps: int = 50_000
    subsets: Sequence[str] | None = None
    max_hidden: int | None = None

    def __post_init__(self) -> None:
        for name in ("episodes", "max_steps", "max_critical", "horizon", "rollouts", "train_steps", "max_hidden"):
            value = getattr(self, name)
            if not (isinstance(value, numbers.Integral) and int(value) >= 1) and (name, value) != ("max_hidden", None):
                raise InputError(f"`{name}` must be a whole number, 1 or more, not {value!r}.")
        if not (isinstance(self.discount, numbers.Real) and 0 <= self.discount <= 1):
            raise InputError(f"`discount` must lie between 0 and 1, not {self.discount!r}.")
        if not (isinstance(self.novelty, numbers.Real) and 0 <= self.novelty < 1):
            raise InputError(f"`novelty` must be at least 0 and under 1, not {self.novelty!r}.")
        if self.margin is not None and not (isinstance(self.margin, numbers.Real) and 0 <= self.margin < math.inf):
            raise InputError(f"`margin` must be a return of 0 or more, not {self.margin!r}.")
        if self.subsets is not None and self.max_hidden is not None:
            raise InputError("Give `subsets` or `max_hidden`, not both.")
