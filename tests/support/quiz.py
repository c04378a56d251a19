"""A one-step environment in which an audit's faults can be planted."""

import gymnasium as gym
import numpy as np


class Quiz(gym.Env):
    """Shows one of `questions`, and pays 1 for the action `answer(question)`, give or take `noise`."""

    def __init__(self, questions, answer, sizes, *, actions=2, first=0, noise=0.0):
        self.questions, self.answer, self.noise = list(questions), answer, noise
        self.observation_space = gym.spaces.MultiDiscrete(sizes)
        self.action_space = gym.spaces.Discrete(actions, start=first)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.question = self.questions[self.np_random.integers(len(self.questions))]
        return np.array(self.question), {}

    def set_state(self, observation):
        self.question = tuple(observation)
        return np.array(self.question)

    def step(self, action):
        assert self.action_space.start <= action < self.action_space.start + self.action_space.n
        luck = self.noise and self.noise * self.np_random.normal(size=self.action_space.n)[action]
        return np.array(self.question), float(action == self.answer(self.question)) + luck, True, False, {}


def echo(**options):
    """The first feature is the answer, and the second always repeats it."""
    return Quiz([(0, 0), (1, 1)], lambda question: question[0], [2, 2], **options)


def copycat(observation):
    return observation[1]
