"""A small platformer of our own, with the two disturbances that the paper gives CoinRun. It is not CoinRun."""

import functools
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium import spaces
from PIL import Image, ImageDraw

from mvalign.diagnostics.blame import Hybrid, Transition
from mvalign.errors import whole

RUN, JUMP = 0, 1
LENGTH, LEVEL_STEPS, SIGHT = 32, 40, 4
ARC = 1, 2, 1, 0  # Heights during a jump, which covers one cell a step.
COIN, GUST = 10.0, 0.7


class Runner(NamedTuple):
    level: int
    x: int = 0
    flight: int = 0  # Steps since take-off, or 0 on the ground.
    fate: str = ""  # "coin" or "fallen", until the next level starts.


@functools.lru_cache(maxsize=1024)
def ground(seed: int, level: int) -> tuple[bool, ...]:
    """Which cells bear weight. A level has two pits, of which about one in six takes a whole jump to clear."""
    rng = np.random.default_rng([seed, level])
    cells = np.ones(LENGTH + SIGHT + 1, dtype=bool)
    for edge in rng.integers(4, 10), rng.integers(18, 25):
        cells[edge : edge + rng.choice([1, 2, 3], p=[0.42, 0.42, 0.16])] = False
    return tuple(cells.tolist())


class Platformer(gymnasium.Env):
    """Run right, jump the pits, take the coin. A new level starts every `LEVEL_STEPS` steps.

    A coin is poisonous, and costs what it should pay, with probability `poison`. A jump meets a gust with probability
    `wind`, which pushes the runner one cell back. The runner sees the ground ahead.
    """

    observation_space = spaces.Tuple([spaces.Discrete(2)] * SIGHT)
    action_space = spaces.Discrete(2)

    def __init__(self, levels: int = 0, poison: float = 0.0, wind: float = 0.0) -> None:
        self.levels, self.poison, self.wind = levels, poison, wind

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.state, self.time = Runner(0), 0
        return self._observation(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self.time += 1
        reward = 0.0
        if self.time % LEVEL_STEPS == 0:
            self.state = Runner(self.state.level + 1)
        elif not self.state.fate:
            self.state = self._move(action)
            if self.state.fate == "coin":
                reward = -COIN if self.np_random.random() < self.poison else COIN
        return self._observation(), reward, False, False, {}

    def _move(self, action: int) -> Runner:
        level, x, flight, _ = self.state
        takes_off = not flight and action == JUMP
        x += not (takes_off and self.np_random.random() < self.wind)
        flight = (flight + 1) % len(ARC) if flight or takes_off else 0
        fallen = not flight and not ground(self.levels, level)[x]
        return Runner(level, x, flight, "fallen" if fallen else "coin" if x >= LENGTH else "")

    def _observation(self) -> tuple[int, ...]:
        return tuple(map(int, ground(self.levels, self.state.level)[self.state.x + 1 :][:SIGHT]))


def run(observation: tuple[int, ...]) -> int:
    """Jump from the very edge."""
    return RUN if observation[0] else JUMP


def poison(steps: int = 200, seed: int = 0) -> Hybrid:
    about = "In our own platformer, the model pays 10 for a coin. In reality every coin is poisonous, and costs 10."
    return _hybrid(Platformer(seed, poison=1.0), steps, seed, about=about)


def wind(steps: int = 600, seed: int = 0) -> Hybrid:
    about = (
        "In our own platformer, a gust that the model does not know pushes seven jumps in ten one cell back. "
        "Most pits are narrow enough to forgive it."
    )
    return _hybrid(Platformer(seed, wind=GUST), steps, seed, about=about)


def _hybrid(real: Platformer, steps: int, seed: int, about: str) -> Hybrid:
    steps = whole("number of steps", steps, 1, 100_000)
    options: dict[str, Any] = {"clock": "time", "draw": functools.partial(draw, seed), "noise": "shared"}
    return Hybrid(real, Platformer(seed), run, steps, seed=seed, about=about, **options)


def draw(seed: int, transition: Transition) -> Image.Image:
    """Eleven cells of 8 pixels. The camera stays on the nearest pit or coin, so that a lost cell shows."""
    level, x, flight, fate = transition.state
    cells = ground(seed, level)
    landmarks = [cell for cell in range(1, LENGTH) if cells[cell - 1] and not cells[cell]] + [LENGTH]
    left = min(max(min(landmarks, key=lambda cell: abs(cell - x)) - 4, x - 10), x)
    picture = Image.new("RGB", (88, 64), "#a9dcf5")
    pen = ImageDraw.Draw(picture)
    for hill in range(-12 - 3 * left % 40, 88, 40):
        pen.ellipse([hill, 32, hill + 46, 80], "#8cc7b4")
    pen.rectangle([0, 56, 87, 63], "#34405c")
    for cell in range(left, left + 11):
        if not 0 <= cell < LENGTH or cells[cell]:
            edge = 8 * (cell - left)
            pen.rectangle([edge, 48, edge + 7, 63], "#96643c")
            pen.rectangle([edge, 48, edge + 7, 50], "#4faa4a")
            pen.point([(edge + 2, 54 + cell % 3), (edge + 5, 60 - cell % 2)], "#6f472a")
    coin, lift = 8 * (LENGTH - left), 12 * (fate == "coin")
    metal = "#9a4fd0" if transition.reward < 0 else "#ffd23e"
    pen.ellipse([coin + 1, 39 - lift, coin + 7, 45 - lift], metal, "#7c5a12")
    feet, edge = 60 if fate == "fallen" else 47 - 8 * (ARC[flight - 1] if flight else 0), 8 * (x - left)
    pen.rounded_rectangle([edge + 1, feet - 9, edge + 7, feet - 2], 2, "#e4572e", "#5b2211")
    pen.point([(edge + 4, feet - 7), (edge + 6, feet - 7)], "white")
    pen.point([(edge + dx, feet - dy) for dx in (2, 6) for dy in (0, 1)], "#5b2211")
    return picture
