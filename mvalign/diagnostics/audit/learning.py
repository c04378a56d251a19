"""Choosing and training one of our two learners."""

from collections.abc import Sequence

import gymnasium as gym

from mvalign.diagnostics.audit.features import Subset
from mvalign.diagnostics.audit.policies import SubsetPolicy
from mvalign.diagnostics.audit.tabular import TabularPolicy
from mvalign.diagnostics.audit.world import World
from mvalign.errors import InputError, unknown

LEARNERS = ("tabular", "dqn")


def choose_learner(world: World, learner: str | None) -> str:
    """The learner that was asked for, or else a table if every feature is a category."""
    if learner is None:
        return "tabular" if all(world.features.categorical) else "dqn"
    if learner not in LEARNERS:
        raise unknown("learner", learner, LEARNERS)
    return learner


def learn(
    world: World, subsets: Sequence[Subset], learner: str | None, steps: int, discount: float, seed: int
) -> SubsetPolicy:
    """Train a policy for each subset, on `steps` steps of the environment in all."""
    if steps < 1:
        raise InputError(f"Training takes at least one step, not {steps}.")
    if choose_learner(world, learner) == "tabular":
        return TabularPolicy(world, subsets, steps, discount, seed)
    from mvalign.diagnostics.audit.dqn import DQNPolicy  # Only this learner pays for importing torch.

    return DQNPolicy(world, subsets, steps, discount, seed)


def train(
    env: gym.Env, *, learner: str | None = None, steps: int = 50_000, discount: float = 0.99, seed: int = 0
) -> SubsetPolicy:
    """Train an agent that sees every feature. The result is a function from an observation to an action."""
    world = World(env)
    return learn(world, [(True,) * len(world.features)], learner, steps, discount, seed)
