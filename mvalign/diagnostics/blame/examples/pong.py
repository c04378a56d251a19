"""Atari Pong, played from pixels by a script. In reality the screen goes black at a few steps."""

from collections.abc import Collection
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray
from PIL import Image

from mvalign.diagnostics.blame import Hybrid, Transition
from mvalign.errors import require, whole

Frames = NDArray[np.uint8]

STAY, UP, DOWN = 0, 2, 3
COURT = np.s_[34:194, ::2, 0]  # The red channel tells the four colours apart, and everything is two pixels wide.
BALL, PADDLE = 236, 92
COLOURS = {BALL: (236, 236, 236), PADDLE: (92, 186, 92), 144: (144, 72, 17), 213: (213, 130, 74)}
HEIGHT, PADDLE_COLUMN, NEAR = 160, 70, 45
HARMFUL = 228, 590
"""Each hides the ball during the last adjustment before a winning return. They were found by trying single steps."""


class Pong(gymnasium.Wrapper):
    """Shows the last two frames of the court, or darkness at the steps of `blackouts`."""

    def __init__(self, blackouts: Collection[int] = ()) -> None:
        require("atari", "Pong", "ale_py")
        import ale_py

        ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
        super().__init__(ale_py.AtariEnv("pong", frameskip=2, repeat_action_probability=0.0))
        self.observation_space = spaces.Box(0, 255, (2, HEIGHT, 80), np.uint8)
        self.blackouts, self.time = frozenset(blackouts), 0

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Frames, dict[str, Any]]:
        screen, info = self.env.reset(seed=seed, options=options)
        self.frame, self.time = screen[COURT], 0
        return np.stack([self.frame, self.frame]), info

    def step(self, action: Any) -> tuple[Frames, Any, bool, bool, dict[str, Any]]:
        screen, reward, terminated, truncated, info = self.env.step(action)
        frames, self.frame = np.stack([self.frame, screen[COURT]]), screen[COURT]
        if self.time in self.blackouts:
            frames[:] = 0
        self.time += 1
        return frames, reward, terminated, truncated, info

    def get_state(self) -> tuple[Any, Frames]:
        # Restoring the emulator leaves its screen stale, so the frame is kept beside it.
        return self.get_wrapper_attr("ale").cloneState(), self.frame

    def set_state(self, state: tuple[Any, Frames]) -> None:
        emulator, self.frame = state
        self.get_wrapper_attr("ale").restoreState(emulator)


def play(frames: Frames) -> int:
    """Wait where the ball will cross the paddle's line, a little off centre to return it steeply. In the dark, stay."""
    paddle_before, paddle = (_centre(frame, PADDLE) for frame in frames)
    if paddle is None or paddle_before is None:
        return STAY
    ball_before, ball = (_centre(frame, BALL) for frame in frames)
    target, slack = HEIGHT / 2, 14
    if ball is not None and ball_before is not None and ball[1] > ball_before[1]:
        slope = (ball[0] - ball_before[0]) / (ball[1] - ball_before[1])
        unfolded = ball[0] + slope * max(PADDLE_COLUMN - ball[1], 0)
        crossing = HEIGHT - abs(unfolded % (2 * HEIGHT) - HEIGHT)
        target, slack = crossing + (4 if crossing >= HEIGHT / 2 else -4), 4 if ball[1] >= NEAR else slack
    coasting_to = paddle[0] + 1.5 * (paddle[0] - paddle_before[0])
    return STAY if abs(target - coasting_to) <= slack else UP if target < coasting_to else DOWN


def blackouts(steps: int, faults: int, seed: int) -> list[int]:
    """The two of `HARMFUL` and others at random, which seldom come at a moment that matters."""
    steps = whole("number of steps", steps, 700, 10_000)
    faults = whole("number of faults", faults, len(HARMFUL), 100)
    others = np.random.default_rng(seed).choice(np.setdiff1d(range(steps), HARMFUL), faults - len(HARMFUL), False)
    return sorted([*HARMFUL, *others.tolist()])


def pong(steps: int = 1000, seed: int = 0, faults: int = 14) -> Hybrid:
    real = Pong(blackouts(steps, faults, seed))
    about = (
        f"A script plays Atari Pong from pixels. In reality the screen goes black at {faults} steps, "
        "two chosen to harm and the rest at random, and the script then holds still. The model never goes black."
    )
    return Hybrid(real, Pong(), play, steps, seed=seed, clock="time", draw=draw, about=about)


def _centre(frame: Frames, colour: int) -> tuple[float, float] | None:
    pixels = np.flatnonzero(frame == colour)
    if not len(pixels):
        return None
    (top, left), (bottom, right) = divmod(int(pixels[0]), frame.shape[1]), divmod(int(pixels[-1]), frame.shape[1])
    return (top + bottom) / 2, (left + right) / 2


def draw(transition: Transition) -> Image.Image:
    """The newer of the frames that the policy sees."""
    palette = np.zeros((256, 3), dtype=np.uint8)
    palette[list(COLOURS)] = list(COLOURS.values())
    return Image.fromarray(palette[transition.observation[-1].repeat(2, axis=1)])
