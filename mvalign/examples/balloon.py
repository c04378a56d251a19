"""A simulator of 32-pixel photographs: a balloon on a string, with a colour and a size.

    mvalign generate --data mvalign.examples.balloon:render --out data/balloons

The photographs are scikit-image's samples. Where the balloon floats, how it is lit and what lies behind it are not
among the variables, so an edit has to take them from the picture.
"""

import functools
from typing import Any

import numpy as np
import skimage.data
from PIL import Image

SIDE = 32
FINE = 4 * SIDE
"""The balloon is drawn at this size and then shrunk, which smooths its edge."""
PHOTOGRAPHS = ("astronaut", "brick", "camera", "chelsea", "coffee", "grass", "gravel", "rocket")
COLOURS = {"red": (225, 35, 45), "yellow": (245, 205, 40), "green": (35, 175, 80), "blue": (40, 95, 235)}


def render(seed: int, intervention: dict[str, Any]) -> tuple[np.ndarray, dict[str, Any]]:
    """Everything random is drawn first, whatever is set, so that the worlds of a seed are parallel."""
    random = np.random.default_rng(seed)
    state: dict[str, Any] = {"colour": str(random.choice(list(COLOURS))), "size": round(random.uniform(7, 16), 1)}
    scene = _background(random)
    centre = random.uniform(9, SIDE - 9, 2)
    light = random.uniform(-0.5, 0.5, 2)
    state |= intervention

    # In units of the balloon's half width. It is a little taller than it is wide.
    x, y = np.meshgrid(*[(np.arange(FINE) + 0.5) * SIDE / FINE] * 2)
    across = (x - centre[0]) / (state["size"] / 2)
    down = (y - centre[1]) / (state["size"] / 2 * 1.15)
    from_light = np.hypot(across - light[0], down - light[1])[..., None]
    skin = np.multiply(COLOURS[state["colour"]], 1.05 - 0.3 * from_light) + 110 * np.exp(-12 * from_light**2)

    scene[(np.abs(x - centre[0]) < 0.25) & (down > 0)] = 240
    inside = np.hypot(across, down) < 1
    scene[inside] = skin[inside].clip(0, 255)
    return np.asarray(Image.fromarray(scene).reduce(FINE // SIDE)), state


def _background(random: np.random.Generator) -> np.ndarray:
    """A square cut from one of the photographs."""
    photograph = _photograph(str(random.choice(PHOTOGRAPHS)))
    side = random.uniform(0.3, 1) * min(photograph.size)
    left, top = random.uniform(0, np.subtract(photograph.size, side))
    return np.array(photograph.resize((FINE, FINE), Image.Resampling.BICUBIC, (left, top, left + side, top + side)))


@functools.cache
def _photograph(name: str) -> Image.Image:
    return Image.fromarray(getattr(skimage.data, name)()).convert("RGB")
