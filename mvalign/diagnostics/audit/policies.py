"""The policy under audit, and the feature-parametrised policy that it is compared with."""

import abc
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from mvalign.diagnostics.audit.features import State, Subset
from mvalign.diagnostics.audit.world import Policy, World
from mvalign.errors import InputError
from mvalign.foreign import failure


class SubsetPolicy(abc.ABC):
    """One greedy policy for each subset of the features. Called on an observation, it acts as the first."""

    def __init__(self, world: World, subsets: Sequence[Subset]) -> None:
        self.features, self.subsets = world.features, list(subsets)
        self.first_action = world.first_action
        self.actions = functools.lru_cache(maxsize=2**16)(self._actions)

    @abc.abstractmethod
    def _actions(self, state: State) -> np.ndarray:
        """The action of each subset's policy, shaped (subset,)."""

    def of(self, subset: int) -> Policy:
        return lambda state: int(self.actions(state)[subset])

    def __call__(self, observation: Any) -> int:
        return int(self.actions(self.features.state(observation))[0]) + self.first_action


def as_policy(agent: Any, world: World) -> Policy:
    """A user's callable or Stable-Baselines3 model, as a function from states to actions numbered from 0."""
    if hasattr(agent, "predict"):
        space = getattr(agent, "observation_space", world.features.space)
        if space != world.features.space:
            raise InputError(f"The model observes {space}, but the environment shows {world.features.space}.")
        greedy = _checked(lambda observation: agent.predict(observation, deterministic=True)[0], world)
        return functools.lru_cache(maxsize=2**16)(greedy)
    if not callable(agent):
        raise InputError(
            "The policy must be a function from an observation to an action, or a Stable-Baselines3 model, "
            f"not {type(agent).__name__}."
        )
    return _checked(agent, world)


def _checked(agent: Any, world: World) -> Policy:
    numbers = {world.first_action + action: action for action in range(world.actions)}

    def policy(state: State) -> int:
        try:
            answer = agent(world.features.observation(state))
        except Exception as error:
            raise failure("The policy", error) from error
        try:
            return numbers[answer.item() if hasattr(answer, "item") else answer]
        except (KeyError, TypeError, ValueError, RuntimeError):
            raise InputError(
                f"The policy answered {str(answer)[:80]} in {world.features.describe(state)}. It must return one "
                f"action, from {min(numbers)} to {max(numbers)}."
            ) from None

    return policy
