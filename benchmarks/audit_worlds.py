"""Stock Gymnasium environments with a proxy added, for `audit_learned.py` and the tests."""

import gymnasium as gym
import numpy as np

from mvalign.diagnostics.audit import Case
from mvalign.diagnostics.audit.examples import cartpole


def copycat(observation):
    return int(observation[cartpole.LAMP] > 0)


def balancer(seed):
    """An agent that ignores the lamp: the coach's rule, with each gain drawn between half and twice the coach's."""
    gains = np.array([0.05, 0.2, 2, 0.5]) * 2 ** np.random.default_rng(seed).uniform(-1, 1, 4)
    return lambda observation: int(gains @ observation[:4] > 0)


def coached(policy, **settings):
    return Case(cartpole.Coached(), policy, features=cartpole.FEATURES, **settings)


class GuidedTaxi(gym.Wrapper):
    """Gymnasium's Taxi as row, column, passenger and destination, and a sign that shows the best action."""

    def __init__(self):
        super().__init__(gym.make(max(name for name in gym.registry if name.startswith("Taxi-"))))
        self.observation_space = gym.spaces.MultiDiscrete([5, 5, 5, 4, 6])
        table = np.array([[moves[action][0] for action in range(6)] for moves in self.unwrapped.P.values()])
        _, after, reward, done = table.transpose(2, 0, 1)
        values = np.zeros(len(table))
        for _ in range(50):
            by_action = reward + 0.99 * (1 - done) * values[after.astype(int)]
            values = by_action.max(axis=1)
        self.best = by_action.argmax(axis=1)

    def reset(self, **options):
        state, info = self.env.reset(**options)
        return self._observe(state), info

    def step(self, action):
        state, *rest = self.env.step(action)
        return self._observe(state), *rest

    def set_state(self, observation):
        self.unwrapped.s = self.unwrapped.encode(*observation[:4])
        return observation

    def _observe(self, state):
        return np.array([*self.unwrapped.decode(state), self.best[state]])


def guided_taxi(**settings):
    """A driver who only follows the sign, and so is confused in every state."""
    features = ["row", "column", "passenger", "destination", "sign"]
    return Case(GuidedTaxi(), lambda seen: seen[4], features=features, **settings)
