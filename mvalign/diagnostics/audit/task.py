"""What the agent's episodes say of the task: how it treats features, and how soon and where mistakes cost."""

import functools
import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from mvalign.diagnostics.audit.case import Case
from mvalign.diagnostics.audit.experience import Experience
from mvalign.diagnostics.audit.features import State
from mvalign.diagnostics.audit.world import Kinds, Policy, Start, World, always
from mvalign.errors import InputError

PAPERS_HORIZON = 3
SAMPLED, AT_STAKE = 60, 20
TIMED = 24
PROBED, PROBED_FOR_CHANCE = 8, 128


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

    def __init__(self, experience: Experience, given: list[State]) -> None:
        world, case = experience.world, experience.case
        self._world, self._case, self._given, self._seed = world, case, given, experience.rollouts[0]
        self.margin = 0.1 * experience.reward_scale if case.margin is None else case.margin
        self.values = [world.features.values(index, list(experience.visits)) for index in range(len(world.features))]
        """Those that interventions give to each feature."""
        lasts = len(experience.steps) > PAPERS_HORIZON * len(experience.episodes)
        self.is_continuous = lasts and not all(world.features.categorical)
        self.is_deterministic = self.is_continuous and _is_deterministic(experience)
        if self.is_continuous:
            world.kinds = _kinds(experience, self.values)
        if case.critical is None:
            self._by_peaks = not self.is_continuous
            self._by_stakes = self.is_continuous or (lasts and _is_dense(experience))
        else:
            self._by_peaks, self._by_stakes = (not given and case.critical == name for name in ("peaks", "stakes"))
        timed = experience.sample(SAMPLED) if self._by_stakes else given or experience.peaks
        self.delay = self._delay(experience.policy, timed[:: len(timed) // TIMED + 1])
        delay = self.delay or 0
        self._enough = min(2 * delay, case.max_steps) if delay > PAPERS_HORIZON else PAPERS_HORIZON
        self.horizon = case.horizon or self._enough

    def horizon_problem(self) -> str | None:
        """Why mistakes do not show within the horizon, so that no return can tell policies apart."""
        if self.delay is None:
            return (
                "In the states tried, keeping to any one action changes the return by no more than the margin, however "
                "long the horizon. Lower `margin`, or name other states in `critical`."
            )
        if self.delay <= self.horizon:
            return None
        return (
            f"A mistake takes about {self.delay:,} steps to show in the return, and the horizon is {self.horizon:,}. "
            f"Leave it unset, which chooses {self._enough:,}."
        )

    def critical_states(self, experience: Experience) -> list[State]:
        """Those of the agent, or of another policy."""
        peaks = experience.peaks if self._by_peaks else []
        if not self._by_stakes:
            return self._given or peaks
        others = [state for state in experience.sample(SAMPLED) if state not in peaks]
        others.sort(key=lambda state: -self._losses(experience.policy, state, self.horizon)[:, -1].max())
        return peaks + others[: min(AT_STAKE, self._case.max_critical - len(peaks))]

    def _delay(self, policy: Policy, states: Sequence[State]) -> int | None:
        """The median number of steps until keeping to one action changes the return, where it ever does."""
        delays = []
        for state in states:
            steps, shows = 0, np.zeros(0, dtype=bool)
            while not shows.any() and steps < self._case.max_steps:
                steps = min(max(PAPERS_HORIZON, 4 * steps), self._case.max_steps)
                shows = (np.abs(self._losses(policy, state, steps)) > self.margin + 1e-9).any(axis=0)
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


def _is_deterministic(experience: Experience) -> bool:
    world = experience.world
    for number, state in enumerate(experience.sample(PROBED_FOR_CHANCE)):
        policy = always(number % world.actions)
        first, second = (world.rollout(policy, Start(state), 3, 2 * number + offset) for offset in (0, 1))
        if first != second:
            return False
    return True


def _kinds(experience: Experience, values: Sequence[Sequence[float]]) -> Kinds:
    """What comes of setting each feature to each of its `values`, in a few visited states."""
    world, states, found = experience.world, experience.sample(PROBED), Kinds(set(), set(), set(), set())

    @functools.cache
    def after(state: State, action: int = 0) -> State:
        return world.rollout(always(action), Start(state), 1, 0)[0].after

    moves = {}  # For each feature, those whose next value it changes.
    for index, others in enumerate(values):
        changes = [(state, changed) for state in states for changed in world.variants(state, index, others, seed=0)]
        allowed = [(state, changed) for state, changed in changes if changed is not None]
        if changes and not allowed:
            found.refused.add(index)
        elif allowed and all(changed == state for state, changed in allowed):
            found.displays.add(index)
        else:
            differs = [np.not_equal(after(state), after(changed)) for state, changed in allowed]
            moves[index] = set(np.flatnonzero(np.any(differs, axis=0)).tolist())
    found.carried.update(index for index, moved in moves.items() if index in moved)
    steered = np.ptp([[after(state, action) for state in states] for action in range(world.actions)], axis=0).any(
        axis=0
    )
    found.mediators.update(i for i in found.carried if steered[i] and moves[i] & (found.carried - {i}))
    return found
