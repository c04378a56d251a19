"""A world with a proxy, and how the paper confuses an agent in it: it trains with noise in place of the true cause."""

from typing import Any

import gymnasium as gym
import numpy as np


class Confounded(gym.Env):
    """Where `confounded`, a proxy agrees with the true cause. A subclass draws its `first` state, and can set any."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 2}  # noqa: RUF012
    render_mode = "rgb_array"

    def __init__(self, confounded: bool = True) -> None:
        self.confounded = confounded

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        return self.set_state(self.first()), {}  # type: ignore[attr-defined]


class Scrambled(gym.ObservationWrapper):
    """Shows a random value, drawn anew at each step, for one feature of a MultiDiscrete observation."""

    def __init__(self, env: gym.Env, index: int) -> None:
        super().__init__(env)
        assert isinstance(env.observation_space, gym.spaces.MultiDiscrete)
        self.index, self.size = index, int(env.observation_space.nvec[index])

    def observation(self, observation: np.ndarray) -> np.ndarray:
        shown = observation.copy()
        shown[self.index] = int(self.np_random.random() * self.size)
        return shown
