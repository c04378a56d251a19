"""Hybrid rollouts: the world model drives the chosen steps, and reality the others."""

import copy
import dataclasses
import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

import gymnasium
import numpy as np

from mvalign import terminal
from mvalign.diagnostics.blame import noise, replay
from mvalign.diagnostics.blame.attribution import LONGEST, Attribution, attribute, check_options
from mvalign.diagnostics.blame.dynamics import (
    Actor,
    Simulator,
    StepFunction,
    Transition,
    WatchedWorld,
    World,
    same_place,
)
from mvalign.diagnostics.blame.episode import Episode
from mvalign.diagnostics.blame.explanation import explain
from mvalign.diagnostics.blame.game import Floats, Mask, Steps
from mvalign.diagnostics.blame.snapshots import same
from mvalign.errors import InputError, unknown, whole
from mvalign.foreign import users_code

MEMORY = 700 * 2**20
"""Roughly the bytes spent on remembering steps off the log, so that a later rollout need not simulate them again."""
MERGED = 16
"""How many of the places seen at a step a new one is compared with."""
NOISES = ("auto", "shared", "independent")
DRAWS = 32

Features = Sequence[str] | Callable[[Transition], Mapping[str, float]] | None


class Fork(NamedTuple):
    """One step, taken by both sides from the same place."""

    before: Transition
    action: Any
    real: Transition
    model: Transition


class Hybrid:
    """A policy, a world model and the real environment. Called with a mask, it gives that rollout's return.

    Making one plays the real episode (the log), asks the model about each of its steps, and checks that all three
    replay exactly. A rollout then simulates only where it has left the log.

    Args:
        env: a Gymnasium environment whose state can be saved and restored.
        model: a second environment with the same kind of state, or a function
            `(state, action, step, rng) -> (state, observation, reward, done)`.
        policy: a function of the observation, with a parameter `rng` if it draws at random.
        horizon: the number of steps. By default, the environment's time limit.
        state: the attributes that hold the state, if the environment follows none of the known conventions.
        clock: the attribute in which a wrapper counts steps. It is set before each step.
        draw: turns a `Transition` into a picture, for the report.
        noise: "shared" if the model makes of each draw what reality does, "independent" if its noise is its own, or
            "auto" to find out.
        features: what the regions of `pool` are made of. Names for the numbers of an observation, or a function from a
            `Transition` to a mapping from names to numbers.
    """

    def __init__(
        self,
        env: gymnasium.Env,
        model: gymnasium.Env | StepFunction,
        policy: Any,
        horizon: int | None = None,
        *,
        seed: int = 0,
        discount: float = 1.0,
        state: str | Sequence[str] | None = None,
        clock: str | None = None,
        draw: Callable[[Transition], Any] | None = None,
        noise: str = "auto",
        features: Features = None,
    ) -> None:
        if not isinstance(env, gymnasium.Env):
            raise InputError(f"The environment must be a Gymnasium environment, not a {type(env).__name__}.")
        if isinstance(model, gymnasium.Env) and model.unwrapped is env.unwrapped:
            raise InputError("The model and the environment wrap the same object. Make one environment for each.")
        if horizon is None and (horizon := getattr(env.spec, "max_episode_steps", None)) is None:
            raise InputError("The environment has no time limit. Give a horizon.")
        state = [state] if isinstance(state, str) else state
        self._prepare(model, policy, horizon, seed, discount, state, clock, noise)
        self._draw, self.features = draw, features
        simulator = Simulator(env, "The environment", seed, state, clock)
        if clock is not None and not simulator.has_clock:
            raise InputError(f"Neither the environment nor its wrappers have the attribute {clock!r}.")
        self._real: World | None = World(simulator, "The environment", seed)
        self._record(simulator.start, self._play(simulator.start, self._real))

    @classmethod
    def from_log(
        cls,
        start: Transition,
        steps: Sequence[tuple[Any, Transition]],
        model: gymnasium.Env | StepFunction,
        policy: Any,
        *,
        seed: int = 0,
        discount: float = 1.0,
        draw: Callable[[Transition], Any] | None = None,
        noise: str = "auto",
        features: Features = None,
    ) -> Self:
        """For an episode that cannot be played again: its start, and each step's `(action, transition)`.

        Once a rollout has left the log, the model drives until it is back (Eq. 6). The first error that changes the
        state therefore takes the blame for those after it.
        """
        try:
            start = Transition(*start)
            steps = [(action, Transition(*after)) for action, after in steps]
            finite = np.isfinite([float(after.reward) for _, after in steps])
        except (TypeError, ValueError) as error:
            raise InputError(f"A log is a start and a list of (action, Transition): {error}") from None
        if not finite.all():
            raise InputError(f"The log's reward at step {finite.argmin()} is NaN or infinite.")
        hybrid = cls.__new__(cls)
        hybrid._prepare(model, policy, len(steps), seed, discount, None, None, noise)
        hybrid._real, hybrid._draw, hybrid.features = None, draw, features
        hybrid._record(start, steps)
        return hybrid

    def with_seed(self, seed: int) -> Self:
        """Another episode of the same environment, model and policy."""
        if self._real is None or not isinstance(self._real.source, Simulator):
            raise InputError("A log is one episode. To pool several, make a Hybrid of each and pass the list.")
        other, simulator = copy.copy(self), self._real.source
        other._reseed(self._model.source, seed)
        other._real, start = World(simulator, "The environment", seed), simulator.begin(seed)
        other._record(start, other._play(start, other._real))
        return other

    def _prepare(
        self,
        model: gymnasium.Env | StepFunction,
        policy: Any,
        horizon: Any,
        seed: int,
        discount: float,
        state: Sequence[str] | None,
        clock: str | None,
        noise: str,
    ) -> None:
        if noise not in NOISES:
            raise unknown("noise", noise, NOISES)
        self.horizon, seed = whole("horizon", horizon, 1, LONGEST), whole("seed", seed, 0)
        if not 0 < discount <= 1:
            raise InputError(f"The discount must be above 0 and at most 1, not {discount}.")
        source = Simulator(model, "The world model", seed, state, clock) if isinstance(model, gymnasium.Env) else model
        if not callable(source):
            raise InputError(f"The world model must be an environment or a function, not a {type(model).__name__}.")
        self._policy, self._discount, self._noise = policy, discount, noise
        self._reseed(source, seed)

    def _reseed(self, model: Simulator | StepFunction, seed: int) -> None:
        self.seed = whole("seed", seed, 0)
        self._model, self._actor = WatchedWorld(model, "The world model", seed), Actor(self._policy, seed)

    def _play(self, here: Transition, real: World) -> Iterator[tuple[Any, Transition]]:
        for step in range(self.horizon):
            action = self._actor(here.observation, step)
            here = real(here.state, action, step)
            yield action, here

    def _record(self, start: Transition, steps: Iterable[tuple[Any, Transition]]) -> None:
        """Keep the log, and what the model predicts wherever it disagrees."""
        self._log, self._actions = [start], []
        self._errors: dict[int, Transition] = {}
        with terminal.progress() as bar:
            for step, (action, after) in enumerate(bar.track(steps, self.horizon, description="Recording")):
                predicted = self._model(self._log[-1].state, action, step)
                if not same(predicted, after):
                    self._errors[step] = predicted
                self._actions.append(action)
                self._log.append(after)
                if after.done:
                    break
        self.disagreements: Steps = np.array(list(self._errors), dtype=np.intp)
        self._rewards = np.zeros(self.horizon)
        self._rewards[: len(self._actions)] = [after.reward for after in self._log[1:]]
        self._weights = np.asarray(self._discount ** np.arange(self.horizon), dtype=np.float64)
        self._known: dict[int, list[Any]] = {}  # id of a transition off the log -> [real, model, action, itself]
        self._arrivals: dict[int, tuple[Transition, ...]] = {}
        self._room = MEMORY // (600 + _size(self._log[-1]))
        self._kind: str | None = None if self._noise == "auto" else self._noise
        self.episode = Episode(
            self._log, self._actions, self._errors, self._actor, self._real, self._model, self._rewards, self._weights
        )
        replay.check(self.episode)

    @property
    def log_only(self) -> bool:
        """Whether the model stands in for reality off the log."""
        return self._real is None

    @property
    def noise(self) -> str:
        """The model's noise: "none", "shared" with reality, or "independent" of it."""
        if self._kind is None:
            if not self._model.draws_noise:  # It may draw only off the log.
                self(np.ones(self.horizon, dtype=bool))
            self._kind = noise.kind(self.episode) if self._model.draws_noise else "none"
        return self._kind

    @property
    def world(self) -> str | None:
        """The environment's name. None for a log."""
        if self._real is None or not isinstance(self._real.source, Simulator):
            return None
        env = self._real.source.env.unwrapped
        return env.spec.id if env.spec else type(env).__name__

    def attribute(self, method: str = "auto", *, draws: int | None = None, **options: Any) -> Attribution:
        """`blame.attribute` on these rollouts, trying first the steps where the model disagrees with the log.

        If the model's noise is independent, each return is a mean over `draws` of it. Then, or if the model errs at
        nearly every step and no `tolerance` is given, the gap is tested first, the tolerance comes from the noise, and
        "auto" is `repair`. Otherwise "auto" is `bisect`.
        """
        check_options(method, options.get("budget"), options.get("tolerance"), draws=draws)
        whole("seed", options.get("seed", 0), 0)
        is_random = self.noise == "independent"
        is_rough = noise.errs_everywhere(self.episode) and (options.get("tolerance") is None or method == "repair")
        if is_random or is_rough:
            method = "repair" if method == "auto" else method
            result = explain(self.episode, method, (draws or DRAWS) if is_random else None, **options)
        else:
            result = attribute(self, self.horizon, method, **{"candidates": self.disagreements, **options})
        return dataclasses.replace(result, notes=(*result.notes, _LOG_ONLY)) if self.log_only else result

    def __call__(self, mask: Mask) -> float:
        return float(self.rewards(mask).sum())

    def rewards(self, mask: Mask) -> Floats:
        """Each step's discounted reward when the model drives where `mask` is true."""
        rewards = self._rewards.copy()
        for step, after in self._off_log(mask):
            rewards[step] = after.reward
            if after.done:
                rewards[step + 1 :] = 0
        return rewards if self._discount == 1 else rewards * self._weights

    def fork(self, step: int, mask: Mask) -> Fork | None:
        """What each side does at `step` of the rollout that `mask` gives. None if that has ended before."""
        before = self._log[step] if step < len(self._actions) else None
        for earlier, after in self._off_log(mask):
            if earlier >= step:
                break
            if after.done:
                return None
            if earlier == step - 1:
                before = after
        if before is None:
            return None
        if step < len(self._actions) and same_place(before, self._log[step]):
            real = self._log[step + 1]
            return Fork(before, self._actions[step], real, self._errors.get(step, real))
        action = self._actor(before.observation, step)
        return Fork(before, action, self._advance(before, step, False), self._advance(before, step, True))

    def picture(self, transition: Transition) -> Any:
        """What `draw` makes of it, or else the observation if that is a picture, or else the environment's frame."""
        if self._draw is not None:
            with users_code("draw"):
                return self._draw(transition)
        seen = transition.observation
        if isinstance(seen, np.ndarray) and seen.dtype == np.uint8 and seen.ndim > 1 and seen.shape[2:] in ((), (3,)):
            return seen
        simulator = self._real and self._real.source
        return simulator.render(transition.state, self.seed) if isinstance(simulator, Simulator) else None

    def _off_log(self, mask: Mask) -> Iterator[tuple[int, Transition]]:
        """The steps of a rollout that are not the log's. On the log, it jumps to the model's next error."""
        mask = np.asarray(mask)
        if mask.shape != (self.horizon,) or mask.dtype != bool:
            raise InputError(f"A mask is {self.horizon:,} booleans, not {mask.dtype} of shape {mask.shape}.")
        drives, log, step = mask.tobytes(), self._log, 0
        for departure in self.disagreements[mask[self.disagreements]].tolist():
            if departure < step:
                continue
            step, here = departure, self._errors[departure]
            while True:
                yield step, here
                step += 1
                if here.done or step == self.horizon:
                    return
                if step < len(log) and id(here) not in self._known and same_place(here, log[step]):
                    break
                here = self._advance(here, step, drives[step] == 1)

    def _advance(self, here: Transition, step: int, by_model: bool) -> Transition:
        """One step from a place off the log, remembered while there is room."""
        side, remember = by_model or self._real is None, len(self._known) < self._room
        entry = self._known.get(id(here))
        if entry is None:
            entry = [None, None, self._actor(here.observation, step), here]
            if remember:
                self._known[id(here)] = entry
        if entry[side] is None:
            world = self._model if side or self._real is None else self._real
            entry[side] = self._merge(world(here.state, entry[2], step), step, remember)
        return entry[side]

    def _merge(self, after: Transition, step: int, remember: bool) -> Transition:
        """Rollouts that arrive at the same place share one transition, and so all that is known to follow it."""
        arrivals = self._arrivals.get(step, ())
        for known in arrivals:
            if same(after, known):
                return known
        if remember:
            self._arrivals[step] = (after, *arrivals[: MERGED - 1])
        return after


_LOG_ONLY = "Only a log was given, so the model stands in for reality once a rollout leaves it (Eq. 6 of the paper)."


def _size(transition: Transition) -> int:
    try:
        return len(pickle.dumps(transition))
    except (pickle.PicklingError, TypeError, AttributeError):
        return 2**16
