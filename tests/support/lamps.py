"""A simulator of small photographs: a lamp's beam brightens a patch of a grainy wall, and a moth follows the light."""

import numpy as np

WIDTH, HEIGHT = 104, 48
SHADES = {"white": (1.8, 1.8, 1.8), "amber": (2.0, 1.4, 0.5)}


def draw(seed, state, width=WIDTH, height=HEIGHT):
    random = np.random.default_rng([seed, 1])
    wall = random.uniform(50, 90, 3) * random.uniform(0.6, 1.4, (height, width, 1))
    y, x = (np.mgrid[:height, :width] + 0.5) * (HEIGHT / height)
    lit = np.hypot(x - 52 - 30 * state["aim"], y - 24) < 14
    wall[lit] *= SHADES[state["shade"]]
    wall[(y < 6) & (x < 6)] = 240 * state["Has moth"]
    return wall.clip(0, 255).round().astype(np.uint8)


def lamps(seed, intervention):
    random = np.random.default_rng(seed)
    state = {"aim": random.uniform(-1, 1), "shade": random.choice(list(SHADES))} | intervention
    state["Has moth"] = state["shade"] == "white"  # It cannot be set.
    return draw(seed, state), state
