"""A simulator of clips: a square slides along a shelf, and waits for two frames before it starts."""

import numpy as np

FRAMES, SIDE, FPS = 8, 24, 10


def render(seed, intervention):
    random = np.random.default_rng(seed)
    state = {"speed": round(random.uniform(0.5, 2.5), 3), "lamp": str(random.choice(["off", "on"]))}
    row, ground = random.integers(6, 16), random.integers(20, 90, 3)
    state |= intervention
    clip = np.empty((FRAMES, SIDE, SIDE, 3))
    clip[:] = ground + np.arange(SIDE)[:, None, None]
    for time, frame in enumerate(clip):
        left = 2 + state["speed"] * max(0, time - 1)
        cover = np.clip(np.minimum(np.arange(SIDE) + 1 - left, left + 5 - np.arange(SIDE)), 0, 1)[:, None]
        frame[row : row + 5] += cover * (240 - frame[row : row + 5])
    if state["lamp"] == "on":
        clip[4:, :4, :4] = 255, 200, 0
    return clip.round().astype(np.uint8), state | {"_fps": FPS}
