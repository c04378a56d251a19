"""A scene on which no default was chosen: a pendulum swings before a photograph.

mvalign generate --data benchmarks/pendulum.py:render --out data/pendulum --count 1500
"""

import functools
from typing import Any

import numpy as np
import skimage.data
from PIL import Image, ImageDraw

SIDE, FINER, FRAMES, FPS, SUBSTEPS = 56, 4, 24, 12, 10
PHOTOGRAPHS = "astronaut", "coffee", "rocket", "chelsea"
GRAVITY, BOB = 9.0, 0.08


@functools.cache
def _photograph(name: str) -> Image.Image:
    return Image.fromarray(getattr(skimage.data, name)())


def render(seed: int, intervention: dict[str, Any]) -> tuple[np.ndarray, dict[str, Any]]:
    """`length` is the rod's, as a share of the picture's side. `drag` slows the swing."""
    random = np.random.default_rng(seed)
    state = {"length": random.uniform(0.35, 0.65), "drag": random.uniform(0, 1.5)}
    photograph = _photograph(random.choice(PHOTOGRAPHS))
    left, top = random.integers(np.subtract(photograph.size, 200))
    pivot = random.uniform([0.45, 0.1], [0.55, 0.2])
    angle = random.choice([-1, 1]) * random.uniform(0.35, 0.65)
    colour = tuple(random.permutation([255, random.integers(256), 0]).tolist())
    state |= intervention

    wall = photograph.resize((SIDE, SIDE), box=(left, top, left + 200, top + 200)).point(lambda level: 0.7 * level)
    scale, speed, frames = SIDE * FINER, 0.0, []
    for _ in range(FRAMES):
        bob = pivot + state["length"] * np.array([np.sin(angle), np.cos(angle)])
        frame = wall.resize((scale, scale), Image.Resampling.NEAREST)
        pen = ImageDraw.Draw(frame)
        pen.line([*scale * pivot, *scale * bob], "silver", FINER + 1)
        pen.circle(tuple(scale * bob), scale * BOB, colour)
        frames.append(frame.reduce(FINER))
        for _ in range(SUBSTEPS):
            speed -= (GRAVITY / state["length"] * np.sin(angle) + state["drag"] * speed) / (FPS * SUBSTEPS)
            angle += speed / (FPS * SUBSTEPS)
    return np.stack(frames), state | {"_fps": FPS}
