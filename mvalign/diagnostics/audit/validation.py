"""A patch over whole episodes that it was not fitted to: as they usually go, and with the spurious features shuffled.

The second audit tries much the same few worlds as the first. It can pass a patch that mends nothing else.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mvalign.diagnostics.audit.critical import Experience
from mvalign.diagnostics.audit.detection import Bench, exceeds
from mvalign.diagnostics.audit.features import with_value
from mvalign.diagnostics.audit.world import Policy, World
from mvalign.reporting.page import shown

EPISODES = 100


class Shuffle:
    """Episodes in which some features say nothing: they take values from random steps of the agent's experience.

    A feature that lasts is drawn once an episode, and any other at every step. The world is set to those values, so a
    feature that is a true cause somewhere keeps its effect there.
    """

    def __init__(self, world: World, features: Sequence[int], experience: Experience) -> None:
        self.world, self.features, self.steps = world, features, experience.steps
        self.fleeting = []
        for index in features:
            if index not in world.carried and any(step.state[index] != step.after[index] for step in self.steps):
                self.fleeting.append(index)
        # Setting a state may restart the environment's own clock.
        cut_off = [len(episode) for episode in experience.episodes if not episode[-1].terminated]
        self.longest = max(map(len, experience.episodes)) if cut_off else world.max_steps

    def returns(self, policy: Policy, seeds: Sequence[int]) -> np.ndarray:
        return np.array([self._episode(policy, seed) for seed in seeds])

    def _episode(self, policy: Policy, seed: int) -> float:
        state, earned = self.world.reset(seed), 0.0
        donors = np.random.default_rng([seed, 1]).integers(len(self.steps), size=self.longest).tolist()
        for time, donor in enumerate(donors):
            changed = state
            for index in self.fleeting if time else self.features:
                changed = with_value(changed, index, self.steps[donor].state[index])
            if changed != state:
                state = self.world.set(changed) or state
            step, over = self.world.step(state, policy(state))
            state, earned = step.after, earned + step.reward
            if over:
                break
        return earned


class Return(NamedTuple):
    mean: float
    standard_error: float | None


@dataclass(frozen=True)
class Validation:
    """Mean returns over held-out episodes. The shuffled ones are None if no feature is to blame."""

    episodes: int
    agent: Return
    patched: Return
    agent_shuffled: Return | None
    patched_shuffled: Return | None
    holds: bool
    """Whether the patched agent keeps the agent's usual return, in both kinds of episode."""

    @property
    def worst(self) -> float:
        """The patched agent's return in the kind of episode that it does worse in."""
        return min(one.mean for one in (self.patched, self.patched_shuffled) if one is not None)

    def to_dict(self) -> dict[str, Any]:
        data = {name: value._asdict() if isinstance(value, Return) else value for name, value in vars(self).items()}
        return {**data, "worst": self.worst}

    def shortfall(self) -> str:
        return (
            f"The fix earns {shown(self.worst)} in held-out episodes, against the agent's usual "
            f"{shown(self.agent.mean)}. The count of states flagged after it covers critical states only. "
            "Raise train_steps, or train the agent again where the feature says nothing."
        )

    def account(self, spurious: Sequence[str]) -> str:
        """The returns in a sentence or two."""
        text = (
            f"{'The fix holds' if self.holds else 'The fix falls short'} over {self.episodes:,} held-out episodes. "
            f"It earns {shown(self.patched.mean)} where the agent earns {shown(self.agent.mean)}"
        )
        if self.patched_shuffled is None or self.agent_shuffled is None:
            return f"{text}."
        return (
            f"{text}, and with {' and '.join(spurious)} shuffled, {shown(self.patched_shuffled.mean)} where the agent "
            f"earns {shown(self.agent_shuffled.mean)}."
        )


def validate(
    bench: Bench, agent: Policy, patched: Policy, spurious: Sequence[int], experience: Experience, seeds: Sequence[int]
) -> Validation:
    usual, fixed = (Experience(bench.world, policy, seeds).returns for policy in (agent, patched))
    holds = not exceeds(usual, fixed, bench.margin)
    if not spurious:
        return Validation(len(seeds), _mean(usual), _mean(fixed), None, None, holds)
    shuffle = Shuffle(bench.world, spurious, experience)
    misled, unmoved = (shuffle.returns(policy, seeds) for policy in (agent, patched))
    holds = holds and not exceeds(usual, unmoved, bench.margin)
    return Validation(len(seeds), _mean(usual), _mean(fixed), _mean(misled), _mean(unmoved), holds)


def _mean(returns: np.ndarray) -> Return:
    error = float(returns.std(ddof=1)) / math.sqrt(len(returns)) if len(returns) > 1 else None
    return Return(float(returns.mean()), error)
