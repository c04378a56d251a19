"""Choosing and training one of our learners."""

from collections.abc import Sequence

import gymnasium as gym

from mvalign.diagnostics.audit.features import Subset
from mvalign.diagnostics.audit.imitation import ImitationPolicy
from mvalign.diagnostics.audit.policies import SubsetPolicy
from mvalign.diagnostics.audit.tabular import TabularPolicy
from mvalign.diagnostics.audit.world import Policy, World
from mvalign.errors import InputError, unknown

LEARNERS = ("tabular", "dqn", "imitation")


def choose_learner(world: World, learner: str | None, *, is_continuous: bool = False) -> str:
    """The learner that was asked for, or else the one that suits the task."""
    if learner is None and is_continuous:
        return "imitation"
    if learner is None:
        return "tabular" if all(world.features.categorical) else "dqn"
    if learner not in LEARNERS:
        raise unknown("learner", learner, LEARNERS)
    return learner


def learn(
    world: World,
    subsets: Sequence[Subset],
    learner: str | None,
    steps: int,
    discount: float,
    seed: int,
    agent: Policy | None = None,
) -> SubsetPolicy:
    """Train a policy for each subset, on `steps` steps of the environment in all."""
    if steps < 1:
        raise InputError(f"Training takes at least one step, not {steps}.")
    if choose_learner(world, learner) == "tabular":
        return TabularPolicy(world, subsets, steps, discount, seed)
    if learner == "imitation":
        if agent is None:
            raise InputError("The learner imitation copies an agent, so it cannot train one. Use tabular or dqn.")
        return ImitationPolicy(world, subsets, agent, steps, seed)
    from mvalign.diagnostics.audit.dqn import DQNPolicy  # Only this learner pays for importing torch.

    return DQNPolicy(world, subsets, steps, discount, seed)


def train(
    env: gym.Env, *, learner: str | None = None, steps: int = 50_000, discount: float = 0.99, seed: int = 0
) -> SubsetPolicy:
    """Train an agent that sees every feature. The result is a function from an observation to an action."""
    world = World(env)
    return learn(world, [(True,) * len(world.features)], learner, steps, discount, seed)
