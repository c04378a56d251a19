"""The environment as an audit uses it: reset, step, and set to a state."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import gymnasium as gym

from mvalign.diagnostics.audit.features import Feature, Features, State, with_value
from mvalign.errors import InputError
from mvalign.foreign import failure

Policy = Callable[[State], int]

_SET_STATE = (
    "Give it a method `set_state(observation)` that puts it in the state with these features and returns the "
    "observation, or raises ValueError if there is no such state."
)


class Settable(Protocol):
    """All that an audit needs beyond Gymnasium's `reset` and `step`.

    Where one feature causes another within a state, add `set_feature(index, value)`. It sets that feature of the
    present state, lets its effects follow, and returns or raises as `set_state` does.
    """

    def set_state(self, observation: Any) -> Any:
        """Enter the state with these features and return its observation. Raise ValueError if there is none."""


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


def total(steps: Sequence[Step], discount: float = 1.0) -> float:
    return sum(step.reward * discount**time for time, step in enumerate(steps))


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
        self.carried: set[int] = set()
        """Features that are set once and not held, as the dynamics carry them on. Holding them would break physics."""
        self.displays: set[int] = set()
        """Features that `set_state` computes from the others. They are set only in what a policy is shown."""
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
        for index in self.displays:
            shown = shown and with_value(shown, index, state[index])
        return shown

    def intervene(self, state: State, index: int, value: float) -> State | None:
        """do(f -> v) in the state that the environment is in. None if that leaves no possible state."""
        if self._set_feature is None or index in self.displays:
            return self.set(with_value(state, index, value))
        return self._enter(self._set_feature, index, value)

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
        self, policy: Policy, state: State, steps: int, hold: Start | None = None, unheld: float | None = None
    ) -> list[Step]:
        """Follow a policy from the state that the environment is in.

        With `unheld`, the policy is not shown the hold: it sees that value first, and then what each step left.
        """
        path: list[Step] = []
        held = None if hold is None or hold.held in self.carried else hold.held
        for _ in range(steps):
            left = state
            if path and hold and held is not None and state[held] != hold.state[held]:
                # A hold that would make the state impossible lapses for this step.
                state = self.intervene(state, held, hold.state[held]) or state
            seen = state
            if held is not None and unheld is not None:
                seen = with_value(state, held, left[held] if path else unheld)
            step, over = self.step(state, policy(seen))
            path.append(step)
            if over:
                break
            state = step.after
        return path

    def episode(self, policy: Policy, seed: int | None = None) -> list[Step]:
        return self.play(policy, self.reset(seed), self.max_steps)

    def rollout(self, policy: Policy, start: Start, steps: int, seed: int, unheld: float | None = None) -> list[Step]:
        """Follow a policy from a given start. Rollouts with one seed share the environment's randomness."""
        self.env.reset(seed=seed)
        state = self.set(start.state)
        if state is None:
            raise InputError(f"set_state refuses {self.features.describe(start.state)}, a state that did occur.")
        return self.play(policy, state, steps, start, unheld)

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

    @property
    def _name(self) -> str:
        return type(self.env.unwrapped).__name__


def always(action: int) -> Policy:
    return lambda _: action
