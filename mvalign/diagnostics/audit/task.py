"""What the agent's episodes say of the task: how long a mistake takes to show, and where one costs most."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from mvalign.diagnostics.audit import probes
from mvalign.diagnostics.audit.case import Case
from mvalign.diagnostics.audit.critical import PROBES, Experience, Values, critical_states
from mvalign.diagnostics.audit.detection import PAPERS_HORIZON, margin_of
from mvalign.diagnostics.audit.features import State
from mvalign.diagnostics.audit.world import Policy, Start, World, always
from mvalign.errors import InputError

Critical = tuple[dict[State, float], int]
"""Critical states with their values, and how many candidates were left out."""

SAMPLED, AT_STAKE = 60, 20
TIMED = 24


def given_states(world: World, case: Case) -> list[State]:
    """The user's own critical states, if any."""
    if case.critical is None or isinstance(case.critical, str):
        return []
    states = []
    for number, observation in enumerate(case.critical):
        try:
            state = world.features.state(observation)
        except (TypeError, ValueError, KeyError, IndexError) as error:
            raise InputError(f"`critical[{number}]` is no observation: {error}") from None
        world.reset(0)
        if not all(map(math.isfinite, state)) or world.set(state) is None:
            raise InputError(f"`critical[{number}]` is no possible state: {world.features.describe(state)}.")
        states.append(state)
    return list(dict.fromkeys(states))


class Task:
    """Settles what the case leaves open. A task is continuous if it has a quantity, and episodes that last."""

    def __init__(
        self, world: World, policy: Policy, experience: Experience, case: Case, given: list[State], seeds: Sequence[int]
    ) -> None:
        self._world, self._case, self._given, self._seed = world, case, given, seeds[0]
        self._margin = margin_of(case, experience)
        lasts = len(experience.steps) > PAPERS_HORIZON * len(experience.episodes)
        self.is_continuous = lasts and not all(world.features.categorical)
        self.is_deterministic = self.is_continuous and probes.is_deterministic(world, experience)
        self.kinds = probes.kinds(world, experience) if self.is_continuous else probes.Kinds()
        if case.critical is None:
            self._by_peaks = not self.is_continuous
            self._by_stakes = self.is_continuous or (lasts and _is_dense(experience))
        else:
            self._by_peaks, self._by_stakes = (not given and case.critical == name for name in ("peaks", "stakes"))

        peaks = self._peaks(policy, experience, seeds)
        timed = experience.sample(SAMPLED) if self._by_stakes else given or list(peaks[0])
        self.delay = self._delay(policy, timed[:: len(timed) // TIMED + 1])
        self.horizon = case.horizon or self._enough()
        self.critical = self._with_others(peaks, policy, experience, seeds)

    @property
    def is_too_short(self) -> bool:
        """Whether mistakes do not show within the horizon, so that no return can tell policies apart."""
        return self.delay is None or self.delay > self.horizon

    def horizon_problem(self) -> str:
        if self.delay is None:
            return (
                f"No action changes the return by more than the margin, even in {self._case.max_steps:,} steps from a "
                "critical state. Lower `margin`, or name other states in `critical`."
            )
        return (
            f"A mistake takes about {self.delay:,} steps to show in the return, and the horizon is {self.horizon:,}. "
            f"Leave it unset, which chooses {self._enough():,}."
        )

    def critical_states(self, policy: Policy, experience: Experience, seeds: Sequence[int]) -> Critical:
        """Those of another policy, found in the same way."""
        return self._with_others(self._peaks(policy, experience, seeds), policy, experience, seeds)

    def _peaks(self, policy: Policy, experience: Experience, seeds: Sequence[int]) -> Critical:
        if not self._by_peaks:
            return {}, 0
        return critical_states(self._world, policy, experience, self._case, seeds)

    def _with_others(self, peaks: Critical, policy: Policy, experience: Experience, seeds: Sequence[int]) -> Critical:
        others = self._given
        if self._by_stakes:
            stakes = {}
            for state in experience.sample(SAMPLED):
                stakes[state] = self._losses(policy, state, self.horizon)[:, -1].max()
            ranked = [state for state in sorted(stakes, key=stakes.__getitem__, reverse=True) if state not in peaks[0]]
            others = ranked[: min(AT_STAKE, self._case.max_critical - len(peaks[0]))]
        if not others:
            return peaks
        values = Values(self._world, policy, experience, self._case, seeds[:PROBES])
        return peaks[0] | {state: values[state].mean for state in others}, peaks[1]

    def _enough(self) -> int:
        if self.delay is None or self.delay <= PAPERS_HORIZON:
            return PAPERS_HORIZON
        return min(2 * self.delay, self._case.max_steps)

    def _delay(self, policy: Policy, states: Sequence[State]) -> int | None:
        """The median number of steps until keeping to one action changes the return, where it ever does."""
        delays = []
        for state in states:
            steps, shows = 0, np.zeros(0, dtype=bool)
            while not shows.any() and steps < self._case.max_steps:
                steps = min(max(PAPERS_HORIZON, 4 * steps), self._case.max_steps)
                shows = (np.abs(self._losses(policy, state, steps)) > self._margin + 1e-9).any(axis=0)
            if shows.any():
                delays.append(int(shows.argmax()) + 1)
        return int(np.quantile(delays, 0.5, method="lower")) if delays else None

    def _losses(self, policy: Policy, state: State, steps: int) -> np.ndarray:
        """How far keeping to each action has fallen behind the policy after each step, shaped (action, step)."""
        rewards = np.zeros((1 + self._world.actions, steps))
        for row, player in enumerate([policy, *map(always, range(self._world.actions))]):
            path = self._world.rollout(player, Start(state), steps, self._seed)
            rewards[row, : len(path)] = [step.reward for step in path]
        return np.cumsum(rewards[0] - rewards[1:], axis=1)


def _is_dense(experience: Experience) -> bool:
    """Whether most steps pay something other than nothing or a fixed cost. Values may then peak only at the goal."""
    unpaid = Counter(step.reward for step in experience.steps if step.reward <= 0)
    return max(unpaid.values(), default=0) < len(experience.steps) / 2
