"""A walker circles the eight cells around a goal, and then steps onto it. Reality charges for a few of its steps."""

from collections.abc import Collection
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from PIL import Image, ImageDraw

from mvalign.diagnostics.blame import Hybrid, Transition
from mvalign.errors import whole

FORWARD, RIGHT = 0, 1
HEADINGS = (1, 0), (0, 1), (-1, 0), (0, -1)
GOAL = 2, 2
ARROW = (1, 0), (-1, 1), (-1, -1)
PENALTY = 0.1
WAY_HOME = 5  # From a corner, facing the wall: turn, walk, turn, walk, and one step to spare.


class Ring(gymnasium.Env):
    """A room of 5 x 5 cells with its walls. The walker sees its cell, its heading and whether time is short.

    Each step of `fines` costs `PENALTY`. Of the pair `mud`, the first step soils the walker and the second charges to
    wash it, so the two harm only together. Washing is free where there is no first step, as in the model.
    """

    observation_space = spaces.Tuple([spaces.Discrete(size) for size in (5, 5, 4, 2)])
    action_space = spaces.Discrete(2)

    def __init__(self, horizon: int, fines: Collection[int] = (), mud: tuple[int, int] = (-1, -1)) -> None:
        self.horizon, self.fines, self.mud = horizon, frozenset(fines), mud

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.state, self.time = (1, 1, 0, False), 0
        return self._observation(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        x, y, heading, muddy = self.state
        if action == RIGHT:
            heading = (heading + 1) % 4
        else:
            x, y = min(max(x + HEADINGS[heading][0], 1), 3), min(max(y + HEADINGS[heading][1], 1), 3)
        arrived = (x, y) == GOAL
        reward = arrived - PENALTY * (self.time in self.fines)
        if self.time == self.mud[1]:
            reward, muddy = reward - PENALTY * (muddy and self.mud[0] >= 0), False
        self.state, self.time = (x, y, heading, muddy or self.time == self.mud[0]), self.time + 1
        return self._observation(), reward, arrived, False, {}

    def _observation(self) -> tuple[int, int, int, int]:
        return *self.state[:3], int(self.time >= self.horizon - WAY_HOME)


def walk(observation: tuple[int, int, int, int]) -> int:
    """Forward, forward, right; and once time is short, inwards from the middle of a side."""
    x, y, heading, hurry = observation
    ahead = x + HEADINGS[heading][0], y + HEADINGS[heading][1]
    if hurry and (x == GOAL[0] or y == GOAL[1]):
        return FORWARD if ahead == GOAL else RIGHT
    return RIGHT if 0 in ahead or 4 in ahead else FORWARD


def planted(steps: int, faults: int, seed: int) -> list[int]:
    """The steps at which reality departs from the model, in the order drawn."""
    steps = whole("number of steps", steps, 10, 1_000_000)
    faults = whole("number of faults", faults, 0, min(steps - WAY_HOME, 100))
    return np.random.default_rng(seed).choice(steps - WAY_HOME, faults, replace=False).tolist()


def ring(steps: int = 10_000, seed: int = 0, faults: int = 5) -> Hybrid:
    real = Ring(steps, planted(steps, faults, seed))
    about = f"A walker circles a room and then enters the goal. Reality fines {faults} of its steps; the model, none."
    return Hybrid(real, Ring(steps), walk, steps, seed=seed, clock="time", draw=draw, about=about)


def ring_joint(steps: int = 10_000, seed: int = 0, faults: int = 5) -> Hybrid:
    *fines, first, second = planted(steps, whole("number of faults", faults, 2), seed)
    soil, wash = sorted((first, second))
    about = (
        f"A walker circles a room and then enters the goal. Reality fines {len(fines)} of its steps, muddies it at "
        "another, and charges for washing it at a later one. The model knows of no fine, no mud and no charge."
    )
    real, model = Ring(steps, fines, (soil, wash)), Ring(steps, mud=(-1, wash))
    return Hybrid(real, model, walk, steps, seed=seed, clock="time", draw=draw, about=about)


def draw(transition: Transition) -> Image.Image:
    x, y, heading, muddy = transition.state
    picture = Image.new("RGB", (65, 65), "#3b4252")
    pen = ImageDraw.Draw(picture)
    for column, row in np.ndindex(3, 3):
        colour = "#58b878" if (column + 1, row + 1) == GOAL else "#e9e6dc"
        if (column + 1, row + 1) == (x, y) and transition.reward < 0:
            colour = "#f2909a"
        pen.rectangle([13 * column + 14, 13 * row + 14, 13 * column + 25, 13 * row + 25], colour)
    (dx, dy), cx, cy = HEADINGS[heading], 13 * x + 6, 13 * y + 6
    corners = [(cx + 4 * (dx * along - dy * side), cy + 4 * (dy * along + dx * side)) for along, side in ARROW]
    pen.polygon(corners, "#7a4d24" if muddy else "#2a66c4")
    return picture
