"""What a policy meets in its own episodes, and the states among them at which its value peaks (ReCCoVER's Eq. 2)."""

import functools
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from mvalign.diagnostics.audit.case import Case
from mvalign.diagnostics.audit.features import State, with_value
from mvalign.diagnostics.audit.world import Policy, Start, World, always, total

PROBES = 8
"""How many rollouts estimate the value of a state that no finished episode met."""


class Experience:
    """`seeds` are those of the policy's episodes, and `rollouts` those of whatever starts from a chosen state."""

    def __init__(self, world: World, policy: Policy, case: Case, seeds: Sequence[int], rollouts: Sequence[int]) -> None:
        self.world, self.policy, self.case, self.seeds, self.rollouts = world, policy, case, seeds, rollouts
        self.episodes = [world.episode(policy, seed) for seed in seeds]
        self.steps = [step for episode in self.episodes for step in episode]
        self.visits = Counter(step.state for step in self.steps)
        self.returns = np.array([total(episode) for episode in self.episodes])
        self.reward_scale = float(np.ptp([0.0, *(step.reward for step in self.steps)]))
        self.left_out = 0
        """How many candidates for `peaks` were not examined."""
        # Values come from episodes first, because these hold whatever the features hide, such as a clock.
        self._futures: dict[State, list[float]] = defaultdict(list)
        for episode in self.episodes:
            ahead = 0.0
            for step in reversed(episode if episode[-1].terminated else []):
                ahead = step.reward + case.discount * ahead
                self._futures[step.state].append(ahead)
        self.value = functools.cache(self._value)
        squares = sum((one - self.value(state)) ** 2 for state, found in self._futures.items() for one in found)
        self._variance = squares / max(1, sum(len(found) - 1 for found in self._futures.values()))

    def novelty(self, state: State) -> float:
        """Eq. 3."""
        return 1 / math.sqrt(max(1, self.visits[state]))

    def sample(self, count: int) -> list[State]:
        """Distinct states, drawn by how often they were visited."""
        drawn = np.random.default_rng(0).permutation(len(self.steps))[:count]
        return list(dict.fromkeys(self.steps[index].state for index in drawn))

    def _value(self, state: State) -> float:
        """The mean discounted return from a state."""
        found = self._futures[state]
        for seed in [] if found else self.rollouts[:PROBES]:
            path = self.world.rollout(self.policy, Start(state), self.world.max_steps, seed)
            found.append(sum(step.reward * self.case.discount**time for time, step in enumerate(path)))
            if len(found) == 2 and found[0] == found[1]:
                break
        return sum(found) / len(found)

    @functools.cached_property
    def peaks(self) -> list[State]:
        """The visited states that no successor exceeds."""
        moves = {(step.state, step.after) for step in self.steps if not step.terminated}
        outdone = {a for a, b in moves if a in self._futures and b in self._futures and self._rises(a, b)}
        candidates = [state for state, _ in self.visits.most_common() if state not in outdone]
        self.left_out = len(candidates[self.case.max_critical :])
        examined = sorted(candidates[: self.case.max_critical])
        return [state for state in examined if not any(self._rises(state, after) for after in self._successors(state))]

    def _rises(self, state: State, after: State) -> bool:
        """Whether `after` is worth more than `state`, beyond rounding and two standard errors."""
        rise = self.value(after) - self.value(state)
        error = math.sqrt(self._variance * (1 / len(self._futures[state]) + 1 / len(self._futures[after])))
        return rise > 1e-6 * self.reward_scale + 2 * error

    def _successors(self, state: State) -> Iterator[State]:
        """The states one action away. An end of the episode is none: it has no value to compare."""
        for action in range(self.world.actions):
            for seed in self.rollouts[:PROBES]:
                (step,) = self.world.rollout(always(action), Start(state), 1, seed)
                if not step.terminated:
                    yield step.after

    def shuffled_returns(self, policy: Policy, features: Sequence[int], seeds: Sequence[int]) -> np.ndarray:
        """Of episodes in which some features say nothing: they take their values from random steps of this experience.

        A feature that lasts is drawn once an episode, and any other at every step. The world is set to those values,
        so a feature that is a true cause somewhere keeps its effect there.
        """
        world = self.world
        changing = (index for index in features if any(step.state[index] != step.after[index] for step in self.steps))
        fleeting = [index for index in changing if index not in world.kinds.carried]
        # Setting a state may restart the environment's own clock.
        all_end = all(episode[-1].terminated for episode in self.episodes)
        longest = world.max_steps if all_end else max(map(len, self.episodes))

        def shuffle(state: State, time: int) -> State | None:
            changed = state
            for index in fleeting if time else features:
                changed = with_value(changed, index, self.steps[donors[time]].state[index])
            return world.set(changed) if changed != state else None

        returns = []
        for seed in seeds:
            donors = np.random.default_rng([seed, 1]).integers(len(self.steps), size=longest).tolist()
            returns.append(total(world.play(policy, world.reset(seed), longest, shuffle)))
        return np.array(returns)
