"""Critical states: the local maxima of a policy's value (ReCCoVER's Eq. 2), among the states that it visits."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mvalign.diagnostics.audit.case import Case
from mvalign.diagnostics.audit.features import State
from mvalign.diagnostics.audit.world import Policy, Start, World, always, total

PROBES = 8


class Experience:
    """What a policy meets in its own episodes."""

    def __init__(self, world: World, policy: Policy, seeds: Sequence[int]) -> None:
        self.seeds = seeds
        self.episodes = [world.episode(policy, seed) for seed in seeds]
        self.steps = [step for episode in self.episodes for step in episode]
        self.visits = Counter(step.state for step in self.steps)
        self.returns = np.array([total(episode) for episode in self.episodes])

    def novelty(self, state: State) -> float:
        """Eq. 3."""
        return 1 / math.sqrt(max(1, self.visits[state]))

    @property
    def reward_scale(self) -> float:
        rewards = [0.0, *(step.reward for step in self.steps)]
        return max(rewards) - min(rewards)

    def sample(self, count: int) -> list[State]:
        """Distinct states, drawn by how often they were visited."""
        drawn = np.random.default_rng(0).permutation(len(self.steps))[:count]
        return list(dict.fromkeys(self.steps[index].state for index in drawn))


class Estimate(NamedTuple):
    mean: float
    samples: int


class Values:
    """A policy's state values by Monte Carlo: from its finished episodes, and from rollouts in other states.

    Episodes come first because they hold whatever the features hide, such as a clock.
    """

    def __init__(self, world: World, policy: Policy, experience: Experience, case: Case, seeds: Sequence[int]) -> None:
        self.world, self.policy, self.discount, self.seeds = world, policy, case.discount, seeds
        returns = defaultdict(list)
        for episode in experience.episodes:
            ahead = 0.0
            for step in reversed(episode if episode[-1].terminated else []):
                ahead = step.reward + case.discount * ahead
                returns[step.state].append(ahead)
        self.known = {state: Estimate(sum(found) / len(found), len(found)) for state, found in returns.items()}
        squares = sum((value - self.known[state].mean) ** 2 for state, found in returns.items() for value in found)
        self.variance = squares / max(1, sum(len(found) - 1 for found in returns.values()))
        self.tolerance = 1e-6 * experience.reward_scale

    def __getitem__(self, state: State) -> Estimate:
        if state not in self.known:
            found: list[float] = []
            for seed in self.seeds:
                path = self.world.rollout(self.policy, Start(state), self.world.max_steps, seed)
                found.append(total(path, self.discount))
                if len(found) == 2 and found[0] == found[1]:
                    break
            self.known[state] = Estimate(sum(found) / len(found), len(found))
        return self.known[state]

    def rises(self, state: State, after: State) -> bool:
        """Whether `after` is worth more than `state`, beyond rounding and two standard errors."""
        here, there = self[state], self[after]
        error = math.sqrt(self.variance * (1 / here.samples + 1 / there.samples))
        return there.mean - here.mean > self.tolerance + 2 * error


def critical_states(
    world: World, policy: Policy, experience: Experience, case: Case, seeds: Sequence[int]
) -> tuple[dict[State, float], int]:
    """The visited states that no successor exceeds, with their values, and how many candidates were left out."""
    seeds = seeds[:PROBES]
    values = Values(world, policy, experience, case, seeds)
    moves = {(step.state, step.after) for step in experience.steps if not step.terminated}
    outdone = {a for a, b in moves if a in values.known and b in values.known and values.rises(a, b)}
    candidates = [state for state, _ in experience.visits.most_common() if state not in outdone]
    critical = {
        state: values[state].mean
        for state in sorted(candidates[: case.max_critical])
        if not any(values.rises(state, after) for after in _successors(world, state, seeds))
    }
    return critical, len(candidates[case.max_critical :])


def _successors(world: World, state: State, seeds: Sequence[int]) -> Iterator[State]:
    """The states one action away. An end of the episode is none: it has no value to compare."""
    for action in range(world.actions):
        for seed in seeds:
            (step,) = world.rollout(always(action), Start(state), 1, seed)
            if not step.terminated:
                yield step.after
