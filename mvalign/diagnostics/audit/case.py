"""What to audit, and how."""

import math
import numbers
from collections.abc import Sequence, Sized
from dataclasses import KW_ONLY, dataclass
from typing import Any

import gymnasium as gym

from mvalign.diagnostics.audit.features import Feature
from mvalign.errors import InputError, unknown, whole

SEARCHES = ("peaks", "stakes")
LEARNERS = ("tabular", "dqn", "imitation")


@dataclass(frozen=True)
class Case:
    """An agent and the environment that it was trained in. docs/audit.md explains each setting."""

    env: gym.Env
    policy: Any
    _: KW_ONLY
    name: str = "agent"
    features: Sequence[Feature | str] | None = None
    actions: Sequence[str] | None = None
    about: str = ""
    # Critical states
    critical: str | Sequence[Any] | None = None
    episodes: int = 200
    max_steps: int = 200
    discount: float = 0.99
    max_critical: int = 200
    # Alternative worlds
    novelty: float = 0.9
    horizon: int | None = None
    rollouts: int = 64
    margin: float | None = None
    # The feature-parametrised policy
    learner: str | None = None
    train_steps: int = 50_000
    subsets: Sequence[str] | None = None
    max_hidden: int | None = None

    def __post_init__(self) -> None:
        optional = [name for name in ("horizon", "max_hidden") if getattr(self, name) is not None]
        for name in "episodes", "max_steps", "max_critical", "rollouts", "train_steps", *optional:
            whole(f"setting `{name}`", getattr(self, name), 1)
        if self.learner not in (None, *LEARNERS):
            raise unknown("learner", self.learner, LEARNERS)
        if not (isinstance(self.discount, numbers.Real) and 0 <= self.discount <= 1):
            raise InputError(f"`discount` must lie between 0 and 1, not {self.discount!r}.")
        if not (isinstance(self.novelty, numbers.Real) and 0 <= self.novelty < 1):
            raise InputError(f"`novelty` must be at least 0 and under 1, not {self.novelty!r}.")
        if self.margin is not None and not (isinstance(self.margin, numbers.Real) and 0 <= self.margin < math.inf):
            raise InputError(f"`margin` must be a return of 0 or more, not {self.margin!r}.")
        if isinstance(self.critical, str):
            if self.critical not in SEARCHES:
                raise unknown("search for critical states", self.critical, SEARCHES)
        elif self.critical is not None and not (
            isinstance(self.critical, Sized) and 0 < len(self.critical) <= self.max_critical
        ):
            raise InputError(f"`critical` takes a list of 1 to max_critical ({self.max_critical:,}) observations.")
        if self.subsets is not None and self.max_hidden is not None:
            raise InputError("Give `subsets` or `max_hidden`, not both.")
