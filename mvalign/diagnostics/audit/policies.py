"""The policy under audit, and the feature-parametrised policy that it is compared with."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import gymnasium as gym

from mvalign.diagnostics.audit import imitation, tabular
from mvalign.diagnostics.audit.case import LEARNERS
from mvalign.diagnostics.audit.features import State, Subset
from mvalign.diagnostics.audit.world import Policy, World
from mvalign.errors import InputError, unknown
from mvalign.foreign import failure


class SubsetPolicy:
    """A greedy policy for each subset of the features, trained on `steps` steps of the environment in all."""

    def __init__(
        self,
        world: World,
        subsets: Sequence[Subset],
        learner: str | None,
        steps: int,
        discount: float,
        seed: int,
        agent: Policy | None = None,
    ) -> None:
        self.subsets, self.learner = subsets, learner or ("tabular" if all(world.features.categorical) else "dqn")
        if steps < 1:
            raise InputError(f"Training takes at least one step, not {steps}.")
        if self.learner == "tabular":
            actions = tabular.learn(world, subsets, steps, discount, seed)
        elif self.learner == "dqn":
            from mvalign.diagnostics.audit import dqn  # Only this learner pays for importing torch.

            actions = dqn.learn(world, subsets, steps, discount, seed)
        elif self.learner != "imitation":
            raise unknown("learner", learner, LEARNERS)
        elif agent is None:
            raise InputError("The learner imitation copies an agent, so it cannot train one. Use tabular or dqn.")
        else:
            actions = imitation.learn(world, subsets, steps, agent, seed)
        self.actions = functools.lru_cache(maxsize=2**16)(actions)

    def of(self, subset: int) -> Policy:
        return lambda state: int(self.actions(state)[subset])

    def size(self, subset: int) -> int:
        return sum(self.subsets[subset])

    def without(self, features: Sequence[int], among: Iterable[int]) -> list[int]:
        """The subsets that see none of these features."""
        return [subset for subset in among if not any(self.subsets[subset][index] for index in features)]


def train(
    env: gym.Env, *, learner: str | None = None, steps: int = 50_000, discount: float = 0.99, seed: int = 0
) -> Callable[[Any], int]:
    """Train an agent that sees every feature. The result is a function from an observation to an action."""
    world = World(env)
    policy = SubsetPolicy(world, [(True,) * len(world.features)], learner, steps, discount, seed).of(0)
    return lambda observation: policy(world.features.state(observation)) + world.first_action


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
