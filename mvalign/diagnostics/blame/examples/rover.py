"""A rover crosses a field with two dunes. Its neural model learned from drives that kept to firm ground."""

import math
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from PIL import Image, ImageDraw

from mvalign.diagnostics import mlp
from mvalign.diagnostics.blame import Hybrid, Transition
from mvalign.diagnostics.blame.dynamics import StepFunction
from mvalign.diagnostics.blame.game import Floats
from mvalign.errors import whole

SIZE, SPEED, FINISH = 10.0, 0.25, 9.0
DEPOT = 9.5, 5.0
DUNES = (6.0, 5.0), (3.0, 8.3)
RADIUS, SLIP = 1.5, 0.7
TRAINING_STEPS = 500
FEATURES = "x", "y"


def grip(place: Any) -> float:
    """1 on firm ground, and less towards the middle of a dune."""
    nearest = min(math.dist(place, dune) for dune in DUNES)
    return 1 - SLIP * max(0.0, 1 - (nearest / RADIUS) ** 2)


def drive(place: Floats, action: Any) -> Floats:
    return place + SPEED * grip(place) * np.asarray(action)


class Field(gymnasium.Env):
    """Drive from the west edge to the finish line in the east. A step costs 1."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float64)
    action_space = spaces.Box(-1, 1, (2,), np.float64)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Floats, dict[str, Any]]:
        super().reset(seed=seed)
        self.state = self.np_random.uniform([0.3, 3.5], [0.8, 6.5])
        return self.state, {}

    def step(self, action: Any) -> tuple[Floats, float, bool, bool, dict[str, Any]]:
        self.state = drive(self.state, action)
        return self.state, -1.0, bool(self.state[0] >= FINISH), False, {}


def steer(place: Floats) -> Floats:
    """Straight for the depot."""
    return (DEPOT - place) / math.dist(DEPOT, place)


def random_inputs(count: int, rng: np.random.Generator) -> Floats:
    """Rows of (x, y, action), uniform over the field and the actions."""
    return rng.uniform([0, 0, -1, -1], [SIZE, SIZE, 1, 1], (count, 4))


def training_inputs(seed: int) -> Floats:
    inputs = random_inputs(2 * TRAINING_STEPS, np.random.default_rng(seed))
    return np.array([row for row in inputs if grip(row[:2]) == 1][:TRAINING_STEPS])


def fit_network(
    inputs: Floats, after: Floats, seed: int, *, width: int = 32, iterations: int = 800
) -> Callable[[Any, Any], Floats]:
    """An MLP from a state and an action to the next state, fitted to rows of (state, action) and what followed."""
    from sklearn.neural_network import MLPRegressor

    changes = after - inputs[:, : after.shape[1]]
    centre, spread, scale = inputs.mean(axis=0), inputs.std(axis=0), changes.std(axis=0)
    network = MLPRegressor(
        hidden_layer_sizes=(width, width), solver="lbfgs", alpha=1e-5, tol=1e-9, max_iter=iterations, random_state=seed
    )
    forward = mlp.fit(network, (inputs - centre) / spread, np.squeeze(changes / scale))
    return lambda state, action: state + forward((np.concatenate([state, np.ravel(action)]) - centre) / spread) * scale


def learn(inputs: Floats, seed: int) -> StepFunction:
    """Take each of these steps in reality, and fit a network to the motion. The reward and the finish are given."""
    network = fit_network(inputs, np.array([drive(row[:2], row[2:]) for row in inputs]), seed)

    def model(state: Any, action: Any, step: int, rng: np.random.Generator) -> Transition:
        after = network(state, action)
        return Transition(after, after, -1.0, bool(after[0] >= FINISH))

    return model


def rover(steps: int = 100, seed: int = 0) -> Hybrid:
    steps = whole("number of steps", steps, 1, 10_000)
    about = (
        f"A rover drives east across a field of {SIZE:g} by {SIZE:g}, straight for its depot, and pays 1 for each step "
        f"until x reaches {FINISH:g}. Its action is a velocity: action[0] along x, action[1] along y. It slips on two "
        f"dunes of radius {RADIUS:g}, at {DUNES[0]} on its way and at {DUNES[1]} off it. The model is a neural network "
        f"trained on {TRAINING_STEPS:,} steps on firm ground: a little wrong everywhere, and ignorant of both dunes."
    )
    model = learn(training_inputs(seed), seed)
    return Hybrid(Field(), model, steer, steps, seed=seed, draw=draw, features=FEATURES, about=about)


def draw(transition: Transition) -> Image.Image:
    """The middle of the field, at 40 pixels to a unit, with north at the top."""

    def disc(place: Any, radius: float) -> list[float]:
        x, y = 40 * (place[0] - 4), 40 * (7 - place[1])
        return [x - 40 * radius, y - 40 * radius, x + 40 * radius, y + 40 * radius]

    picture = Image.new("RGB", (160, 160), "#9ccfa8")
    pen = ImageDraw.Draw(picture)
    for dune in DUNES:
        pen.ellipse(disc(dune, RADIUS), "#ecd9a0")
        pen.ellipse(disc(dune, RADIUS / 2), "#dfc178")
    pen.ellipse(disc(transition.state, 0.12), "#2a66c4", "#1d2129")
    return picture
