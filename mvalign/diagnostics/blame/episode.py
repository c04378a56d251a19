"""A recorded episode, and plain hybrid rollouts from it under any draw of the model's noise."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mvalign.diagnostics.blame.dynamics import Actor, Transition, World, same_place
from mvalign.diagnostics.blame.game import Floats, Mask, Mean


@dataclass(frozen=True)
class Episode:
    """`log` has the start and what each action led to. `errors` has the model's predictions where they differ."""

    log: list[Transition]
    actions: list[Any]
    errors: dict[int, Transition]
    actor: Actor
    real: World | None
    model: World
    logged_rewards: Floats
    weights: Floats
    """The discount of each step up to the horizon."""

    @property
    def horizon(self) -> int:
        return len(self.weights)

    @property
    def real_return(self) -> float:
        return float((self.logged_rewards * self.weights).sum())

    def rewards(self, mask: Mask, draw: int | None = None) -> Floats:
        """Each step's discounted reward. The model has the noise of `draw`, or else reality's; reality keeps its own.

        Nothing is remembered, since the rollouts of a model that errs everywhere seldom meet again.
        """
        model = self.model if draw is None else self.model.redrawn(draw)
        rewards, here, on_log = np.zeros(self.horizon), self.log[0], True
        for step, by_model in enumerate(mask.tolist()):
            if step >= len(self.actions):
                on_log = False
            elif not on_log and not by_model:
                on_log = same_place(here, self.log[step])
            if on_log and not by_model:
                here = self.log[step + 1]
            else:
                action = self.actions[step] if on_log else self.actor(here.observation, step)
                world = model if by_model or self.real is None else self.real
                here, on_log = world(here.state, action, step), False
            rewards[step] = here.reward
            if here.done:
                break
        return rewards * self.weights

    def total(self, mask: Mask, draw: int | None = None) -> float:
        return float(self.rewards(mask, draw).sum())

    def expected(self, mask: Mask, draws: int) -> Mean:
        """The mean return over the model's noise (Eq. 5). Every mask gets the same draws."""
        if not mask.any():
            return Mean.of(np.full(draws, self.real_return))
        return Mean.of(np.array([self.total(mask, draw) for draw in range(draws)]))
