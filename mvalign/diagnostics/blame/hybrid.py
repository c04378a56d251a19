"""A user's environment, world model and policy, ready to be blamed."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

import gymnasium
import numpy as np

from mvalign.diagnostics.blame import luck, noise
from mvalign.diagnostics.blame.attribution import LONGEST, attribute, check_options
from mvalign.diagnostics.blame.dynamics import Actor, Simulator, StepFunction, Transition, World
from mvalign.diagnostics.blame.episode import Episode
from mvalign.diagnostics.blame.game import Attribution
from mvalign.errors import InputError, counted, unknown, whole
from mvalign.foreign import users_code

NOISES = ("auto", "shared", "independent")
DRAWS = 32
_LOG_ONLY = "Only a log was given, so the model stands in for reality once a rollout leaves it (Eq. 6 of the paper)."


class _Log(NamedTuple):
    start: Transition
    steps: list[tuple[Any, Transition]]


class Hybrid(Episode):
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
        about: the report's opening lines on the world.
    """

    def __init__(
        self,
        env: gymnasium.Env | _Log,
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
        features: Sequence[str] | Callable[[Transition], Mapping[str, float]] | None = None,
        about: str = "",
    ) -> None:
        if not isinstance(env, gymnasium.Env | _Log):
            raise InputError(f"The environment must be a Gymnasium environment, not a {type(env).__name__}.")
        if not (isinstance(model, gymnasium.Env) or callable(model)):
            raise InputError(f"The world model must be an environment or a function, not a {type(model).__name__}.")
        if isinstance(env, gymnasium.Env):
            if isinstance(model, gymnasium.Env) and model.unwrapped is env.unwrapped:
                raise InputError("The model and the environment wrap the same object. Make one environment for each.")
            if horizon is None and (horizon := getattr(env.spec, "max_episode_steps", None)) is None:
                raise InputError("The environment has no time limit. Give a horizon.")
        if noise not in NOISES:
            raise unknown("noise", noise, NOISES)
        if not 0 < discount <= 1:
            raise InputError(f"The discount must be above 0 and at most 1, not {discount}.")
        self.horizon, self.discount = whole("horizon", horizon, 1, LONGEST), discount
        self.features, self.about = features, about or _about(env, self.horizon)
        self._policy, self._draw, self._noise = policy, draw, noise
        self._env = env if isinstance(env, _Log) else Simulator(env, "The environment", state, clock)
        self._model = Simulator(model, "The world model", state, clock) if isinstance(model, gymnasium.Env) else model
        self._begin(seed)

    @classmethod
    def from_log(
        cls, start: Transition, steps: Sequence[tuple[Any, Transition]], model: Any, policy: Any, **options: Any
    ) -> Self:
        """For an episode that cannot be played again: its start, and each step's `(action, transition)`.

        Once a rollout has left the log, the model drives until it is back (Eq. 6). The first error that changes the
        state therefore takes the blame for those after it. The options are the constructor's.
        """
        try:
            log = _Log(Transition(*start), [(action, Transition(*after)) for action, after in steps])
            finite = np.isfinite([float(after.reward) for _, after in log.steps])
        except (TypeError, ValueError) as error:
            raise InputError(f"A log is a start and a list of (action, Transition): {error}") from None
        if not finite.all():
            raise InputError(f"The log's reward at step {finite.argmin()} is NaN or infinite.")
        return cls(log, model, policy, len(log.steps), **options)

    def with_seed(self, seed: int) -> Self:
        """Another episode of the same environment, model and policy."""
        if isinstance(self._env, _Log):
            raise InputError("A log is one episode. To pool several, make a Hybrid of each and pass the list.")
        other = copy.copy(self)
        other._begin(seed)
        return other

    def _begin(self, seed: int) -> None:
        self.seed = whole("seed", seed, 0)
        self.actor = Actor(self._policy, self.seed)
        self.real = self.model = World(self._model, "The world model", self.seed)
        self._kind = self._noise
        if isinstance(self._model, Simulator):
            self._model.begin(self.seed)
        if isinstance(self._env, _Log):
            self._record(*self._env)
            return
        start = self._env.begin(self.seed)
        self._env.check_clock()
        self.real = World(self._env, "The environment", self.seed)
        self._record(start, self._play(start))

    def _play(self, here: Transition) -> Iterator[tuple[Any, Transition]]:
        for step in range(self.horizon):
            action = self.actor(here.observation, step)
            here = self.real(here.state, action, step)
            yield action, here

    @property
    def noise(self) -> str:
        """The model's noise: "none", "shared" with reality, or "independent" of it."""
        if self._kind == "auto":
            self._kind = noise.kind(self)
        return self._kind

    def attribute(self, method: str = "auto", *, draws: int | None = None, **options: Any) -> Attribution:
        """`blame.attribute` on these rollouts, trying first the steps where the model disagrees with the log.

        If the model's noise is independent, each return is a mean over `draws` of it. Then, or if the model errs at
        nearly every step and no `tolerance` is given, the gap is tested first, the tolerance comes from the noise, and
        "auto" is `repair`. Otherwise "auto" is `bisect`.
        """
        check_options(method, options.get("budget"), options.get("tolerance"), draws, seed=options.get("seed", 0))
        is_random = self.noise == "independent"
        if is_random or (self.errs_everywhere and (options.get("tolerance") is None or method == "repair")):
            method = "repair" if method == "auto" else method
            result = luck.explain(self, method, (draws or DRAWS) if is_random else None, **options)
        else:
            result = attribute(self, self.horizon, method, **{"candidates": self.disagreements, **options})
        if isinstance(self._env, _Log):
            result.notes += (_LOG_ONLY,)
        return result

    def picture(self, transition: Transition) -> Any:
        """What `draw` makes of it, or else the observation if that is a picture, or else the environment's frame."""
        if self._draw is not None:
            with users_code("draw"):
                return self._draw(transition)
        seen = transition.observation
        if isinstance(seen, np.ndarray) and seen.dtype == np.uint8 and seen.ndim > 1 and seen.shape[2:] in ((), (3,)):
            return seen
        return self._env.render(transition.state, self.seed) if isinstance(self._env, Simulator) else None


def _about(env: gymnasium.Env | _Log, horizon: int) -> str:
    """What can be said of a world that came with no description."""
    if isinstance(env, _Log):
        return f"A logged episode of {counted(horizon, 'step')} is compared with the same policy in a world model."
    name = env.unwrapped.spec.id if env.unwrapped.spec else type(env.unwrapped).__name__
    return f"A policy plays {name} for up to {counted(horizon, 'step')}, and the same again in a model of it."
