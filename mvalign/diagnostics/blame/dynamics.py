"""Environments, world models and policies as pure functions: the same inputs at the same step give the same answer."""

import hashlib
import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from mvalign.diagnostics.blame.snapshots import same, snapshot
from mvalign.errors import InputError
from mvalign.foreign import failure, users_code


class Transition(NamedTuple):
    """What a step leads to. `state` is all that the next step depends on, and the policy sees `observation`."""

    state: Any
    observation: Any
    reward: float = 0.0
    done: bool = False


def same_place(first: Transition, second: Transition) -> bool:
    """Whether the same future follows both."""
    return first.done == second.done and same(first.state, second.state) and same(first.observation, second.observation)


StepFunction = Callable[[Any, Any, int, np.random.Generator], Sequence[Any]]
"""`(state, action, step, rng)` to `(state, observation, reward, done)`."""


class Noise:
    """A generator whose draws depend on the seed and the step alone. Reseeding one is far cheaper than making one."""

    def __init__(self, seed: int, stream: str) -> None:
        self._prefix = f"{seed} {stream} ".encode()
        self._bits = np.random.PCG64(0)
        self._state: Any = self._bits.state
        self._generator = np.random.Generator(self._bits)

    def at(self, step: int) -> np.random.Generator:
        digest = hashlib.blake2s(b"%b%d" % (self._prefix, step), digest_size=16).digest()
        self._state["state"]["state"] = int.from_bytes(digest)
        self._bits.state = self._state
        return self._generator

    def was_used(self) -> bool:
        """Whether anything was drawn since the last call of `at`."""
        return bool(self._bits.state["state"]["state"] != self._state["state"]["state"])


class Simulator:
    """A Gymnasium environment that takes any step from any state."""

    def __init__(self, env: gymnasium.Env, who: str, state: str | Sequence[str] | None, clock: str | None) -> None:
        self.env, self._core, self._who = env, env.unwrapped, who
        self._state, self._clock = [state] if isinstance(state, str) else state, clock

    def begin(self, seed: int) -> Transition:
        """The start of an episode. An environment may have no attributes before it."""
        with users_code(f"{self._who}, on reset,"):
            observation, _ = self.env.reset(seed=seed)
            self._get, self._set = _accessors(self.env, self._who, self._state)
            names = filter(None, ("_elapsed_steps", self._clock))
            self._clocks = [(layer, name) for name in names for layer in _layers(self.env) if name in vars(layer)]
            self._holding, self._over, self._seed = snapshot(self._get()), False, seed
            return Transition(self._holding, snapshot(observation))

    def check_clock(self) -> None:
        if self._clock not in (None, *(name for _, name in self._clocks)):
            raise InputError(f"Neither the environment nor its wrappers have the attribute {self._clock!r}.")

    def __call__(self, state: Any, action: Any, step: int, noise: Noise, seed: int) -> Transition:
        """One step in the episode of `seed`."""
        self._load(state, seed)
        for layer, name in self._clocks:
            setattr(layer, name, step)
        self._core.np_random = noise.at(step)  # After loading, since a state may hold a generator of its own.
        observation, reward, terminated, truncated, _ = self.env.step(action)
        self._holding, self._over = snapshot(self._get()), bool(terminated or truncated)
        return Transition(self._holding, observation, reward, self._over)  # type: ignore[arg-type]

    def render(self, state: Any, seed: int) -> Any:
        """The frame of a state, if the environment was made with `render_mode="rgb_array"`."""
        if self.env.render_mode != "rgb_array":
            return None
        with users_code(f"{self._who}, on render,"):
            self._load(state, seed)
            return self.env.render()

    def _load(self, state: Any, seed: int) -> None:
        # An environment may remember that its episode ended, as CartPole does, or a level that it drew on reset.
        stale = self._over or seed != self._seed
        if stale:
            self.env.reset(seed=seed)
        if stale or state is not self._holding:
            self._set(snapshot(state))
        self._holding, self._over, self._seed = object(), False, seed


class World:
    """One side of a hybrid rollout. It guards our records from the user's code, and names that code when it fails."""

    def __init__(self, source: Simulator | StepFunction, who: str, seed: int, stream: str = "world") -> None:
        self.source, self.who, self._seed = source, who, seed
        self.noise, self.draws_noise = Noise(seed, stream), False

    def redrawn(self, draw: int) -> "World":
        """The same world, with noise that owes nothing to reality's."""
        return World(self.source, self.who, self._seed, f"draw {draw}")

    def __call__(self, state: Any, action: Any, step: int) -> Transition:
        answer: Any
        try:
            if isinstance(self.source, Simulator):
                answer = self.source(state, snapshot(action), step, self.noise, self._seed)
            else:
                answer = self.source(snapshot(state), snapshot(action), step, self.noise.at(step))
        except Exception as error:
            raise failure(f"{self.who}, at step {step},", error) from error
        self.draws_noise = self.draws_noise or self.noise.was_used()
        try:
            state, observation, reward, done = answer
            state = state if isinstance(self.source, Simulator) else snapshot(state)
            after = Transition(state, snapshot(observation), float(reward), bool(done))
        except (TypeError, ValueError) as error:
            form = "(state, observation, reward, done)"
            raise InputError(f"{self.who} must give {form} at step {step}: {error}") from None
        if not math.isfinite(after.reward):
            reward = "NaN" if math.isnan(after.reward) else after.reward
            raise InputError(f"{self.who} gave a reward of {reward} at step {step}. Blame needs a finite return.")
        return after


class Actor:
    """A policy: `policy(observation)`, `policy(observation, rng)`, or an agent with Stable-Baselines3's `predict`."""

    def __init__(self, policy: Any, seed: int) -> None:
        if hasattr(policy, "predict"):
            self._choose = lambda observation, step: np.asarray(policy.predict(observation, deterministic=True)[0])[()]
        elif not callable(policy):
            raise InputError(f"The policy must be a function of the observation, not a {type(policy).__name__}.")
        elif _takes_rng(policy):
            noise = Noise(seed, "policy")
            self._choose = lambda observation, step: policy(observation, rng=noise.at(step))
        else:
            self._choose = lambda observation, step: policy(observation)

    def __call__(self, observation: Any, step: int) -> Any:
        try:
            return snapshot(self._choose(snapshot(observation), step))
        except Exception as error:
            raise failure(f"The policy, at step {step},", error) from error


def _takes_rng(policy: Callable[..., Any]) -> bool:
    try:
        return "rng" in inspect.signature(policy).parameters
    except ValueError:  # Some built-in functions have no signature.
        return False


def _layers(env: gymnasium.Env) -> list[Any]:
    """The wrappers from the outside in, then the environment."""
    return [env, *_layers(env.env)] if isinstance(env, gymnasium.Wrapper) else [env]


def _accessors(
    env: gymnasium.Env, who: str, names: Sequence[str] | None
) -> tuple[Callable[[], Any], Callable[[Any], object]]:
    """How to read and write the state: the attributes named, or else the first convention that fits."""

    def holder(name: str) -> Any:
        return next((layer for layer in _layers(env) if hasattr(layer, name)), None)

    if names is None:
        for get, put in ("get_state", "set_state"), ("snapshot", "restore"), ("clone_state", "restore_state"):
            if holder(get) is not None and holder(put) is not None:
                return getattr(holder(get), get), getattr(holder(put), put)
        names = [name for name in ("state", "s") if holder(name) is not None][:1]
    if not names:
        raise InputError(
            f"{who} has no state that can be saved and restored. Give it get_state() and set_state(state), "
            'or name the attributes that hold it, as in state=("position", "velocity").'
        )
    places = [(holder(name), name) for name in names]
    if missing := [name for layer, name in places if layer is None]:
        raise InputError(f"{who} has no attribute {missing[0]!r}. For a wrapper's count of steps, pass clock=.")
    if len(places) == 1:
        return lambda: getattr(*places[0]), lambda state: setattr(*places[0], state)

    def put_all(state: Any) -> None:
        for place, part in zip(places, state, strict=True):
            setattr(*place, part)

    return lambda: tuple(getattr(*place) for place in places), put_all
