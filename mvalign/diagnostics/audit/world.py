"""The environment as an audit uses it: reset, step, `set_state`, and if it has one `set_feature`."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from mvalign.diagnostics.audit.features import Feature, Features, State, with_value
from mvalign.errors import InputError
from mvalign.foreign import failure

Policy = Callable[[State], int]
Actions = Callable[[State], np.ndarray]
"""The action of each feature subset's policy, shaped (subset,)."""

_SET_STATE = (
    "Give it a method `set_state(observation)` that puts it in the state with these features and returns the "
    "observation, or raises ValueError if there is no such state."
)


class Step(NamedTuple):
    state: State
    action: int
    reward: float
    after: State
    terminated: bool


class Start(NamedTuple):
    """Where a rollout begins. In an alternative world, the feature at index `held` was set, and keeps that value."""

    state: State
    held: int | None = None


class Kinds(NamedTuple):
    """The features of a continuous task that need special treatment, by index."""

    carried: set[int]
    """The dynamics carry them on, as they do a position. They are set once, as holding them would break physics."""
    displays: set[int]
    """`set_state` computes them from the others. They are set only in what a policy is shown."""
    refused: set[int]
    """The environment accepts no change to them alone."""
    mediators: set[int]
    """Carried features through which actions move other carried ones, as a push moves a cart through its velocity."""


def total(steps: Sequence[Step]) -> float:
    return sum(step.reward for step in steps)


class World:
    """A Gymnasium environment that speaks in states, and numbers its actions from 0."""

    def __init__(self, env: gym.Env, features: Sequence[Feature | str] | None = None, max_steps: int = 200) -> None:
        if not isinstance(env, gym.Env):
            raise InputError(f"The environment must be one gymnasium.Env, not {type(env).__name__}.")
        if not isinstance(env.action_space, gym.spaces.Discrete):
            raise InputError(f"An audit needs Discrete actions, not {env.action_space}. Wrap them to number them.")
        self.env, self.max_steps = env, max_steps
        self.features = Features(env.observation_space, features)
        self.actions, self.first_action = int(env.action_space.n), int(env.action_space.start)
        self.kinds = Kinds(set(), set(), set(), set())
        self._name = type(env.unwrapped).__name__
        self._set_state, self._set_feature = (
            env.get_wrapper_attr(name) if env.has_wrapper_attr(name) else None for name in ("set_state", "set_feature")
        )

    def reset(self, seed: int | None = None) -> State:
        try:
            return self.features.state(self.env.reset(seed=seed)[0])
        except Exception as error:
            raise failure(f"Resetting {self._name}", error) from error

    def step(self, state: State, action: int) -> tuple[Step, bool]:
        """One transition, and whether the episode is over."""
        try:
            observation, reward, terminated, truncated, _ = self.env.step(action + self.first_action)
            step = Step(state, action, float(reward), self.features.state(observation), bool(terminated))
        except Exception as error:
            raise failure(f"A step of {self._name}", error) from error
        if not math.isfinite(step.reward):
            raise InputError(f"The environment gave a reward of {reward} in {self.features.describe(state)}.")
        return step, bool(terminated or truncated)

    def set(self, state: State) -> State | None:
        """Enter a state and return what shows, or None if there is no such state."""
        if self._set_state is None:
            raise InputError(f"{self._name} cannot be set to a state, which interventions need. {_SET_STATE}")
        shown = self._enter(self._set_state, self.features.observation(state))
        for index in self.kinds.displays:
            shown = shown and with_value(shown, index, state[index])
        return shown

    def intervene(self, state: State, index: int, value: float) -> State | None:
        """do(f -> v) in the state that the environment is in. None if that leaves no possible state."""
        if self._set_feature is None or index in self.kinds.displays:
            return self.set(with_value(state, index, value))
        return self._enter(self._set_feature, index, value)

    def variants(self, state: State, index: int, values: Iterable[float], seed: int) -> list[State | None]:
        """What intervening on one feature makes of a state, for each of the values that it does not have."""
        self.reset(seed)
        return [self.set(state) and self.intervene(state, index, value) for value in values if value != state[index]]

    def _enter(self, method: Callable, *arguments: Any) -> State | None:
        try:
            try:
                observation = method(*arguments)
            except ValueError:
                return None
            state = None if observation is None else self.features.state(observation)
        except NotImplementedError:
            state = None
        except Exception as error:
            raise failure(f"Setting {self._name} to a state", error) from error
        if state is None:
            raise InputError(f"{self._name} returned no observation when it was set to a state. {_SET_STATE}")
        return state

    def play(
        self, policy: Policy, state: State, steps: int, force: Callable[[State, int], State | None] | None = None
    ) -> list[Step]:
        """Follow a policy from the state that the environment is in. `force(state, time)` may set another first."""
        path = []
        for time in range(steps):
            if force is not None:
                state = force(state, time) or state
            step, over = self.step(state, policy(state))
            path.append(step)
            if over:
                break
            state = step.after
        return path

    def episode(self, policy: Policy, seed: int | None = None) -> list[Step]:
        return self.play(policy, self.reset(seed), self.max_steps)

    def returns(self, policy: Policy, seeds: Sequence[int]) -> np.ndarray:
        return np.array([total(self.episode(policy, seed)) for seed in seeds])

    def rollout(self, policy: Policy, start: Start, steps: int, seed: int, unheld: float | None = None) -> list[Step]:
        """Follow a policy from a given start. Rollouts with one seed share the environment's randomness.

        With `unheld`, the policy is not shown the hold: it sees that value first, and then what each step left.
        """
        self.env.reset(seed=seed)
        state, held = self.set(start.state), start.held
        if state is None:
            raise InputError(f"set_state refuses {self.features.describe(start.state)}, a state that did occur.")
        if held is None or held in self.kinds.carried:
            return self.play(policy, state, steps)
        value, free = start.state[held], [0 if unheld is None else unheld]

        def hold(state: State, time: int) -> State | None:
            """A hold that would make the state impossible lapses for this step."""
            if time:
                free.append(state[held])
            return self.intervene(state, held, value) if time and state[held] != value else None

        player = policy if unheld is None else lambda state: policy(with_value(state, held, free[-1]))
        return self.play(player, state, steps, hold)

    def check_settable(self, seen: Sequence[State]) -> None:
        """Refuse an environment whose `set_state` is missing, or does not do what it says."""
        sample = list(seen[:: max(1, len(seen) // 64)])
        for state in sample:
            self.reset(0)
            if (shown := self.set(state)) != state:
                what = "refused it" if shown is None else f"showed {self.features.describe(shown)}"
                raise InputError(
                    f"{self._name} was set to {self.features.describe(state)}, which the agent has seen, and {what}. "
                    "`set_state` must take and return observations as the agent gets them, after any wrapper."
                )
        if len(sample) > 1 and len({self._outcomes(state) for state in sample}) == 1:
            raise InputError(f"Every state of {self._name} has the same future, so nothing was set. {_SET_STATE}")

    def _outcomes(self, state: State) -> tuple:
        paths = (
            self.rollout(always(action), Start(state), 1, seed) for action in range(self.actions) for seed in range(4)
        )
        return tuple((step.reward, step.after) for (step,) in paths)


def always(action: int) -> Policy:
    return lambda _: action
