"""How the paper confuses an agent: it trains with the true cause replaced by noise, so it learns the proxy."""

import gymnasium as gym
import numpy as np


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
