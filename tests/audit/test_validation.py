"""Proxies that change at every step, and what a patch is worth over whole episodes."""

import gymnasium as gym
import numpy as np

from mvalign.diagnostics.audit import Case, audit, report
from tests.support.quiz import copycat

QUICK = {"episodes": 30, "rollouts": 2}


class Corridor(gym.Env):
    """Eight doors, left and right by turns, and a sign that points at the next. The last door pays most."""

    observation_space, action_space = gym.spaces.MultiDiscrete([9, 2]), gym.spaces.Discrete(2)

    def __init__(self, starts=(0,)):
        self.starts = starts

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        door = self.np_random.choice(self.starts)
        return self.set_state([door, door % 2]), {}

    def set_state(self, observation):
        self.door = observation[0]
        return np.array(observation)

    def step(self, action):
        is_right = action == self.door % 2
        self.door = min(self.door + is_right, 8)
        reward = 10.0 if self.door == 8 and is_right else -1.0 if is_right else -3.0
        return np.array([self.door, self.door % 2]), reward, self.door == 8, False, {}


def corridor(**settings):
    return Case(Corridor(), copycat, features=["door", "sign"], max_steps=30, train_steps=600, **QUICK, **settings)


def test_a_proxy_with_no_one_right_value_is_named():
    assert audit(corridor(critical=[(2, 0)])).spurious == ["sign"]


def test_an_agent_that_is_confused_everywhere_is_patched_everywhere():
    result = audit(corridor(critical=[(7, 1)], horizon=1))
    assert result.to_dict()["fixes"][0]["regions"] == [{}]
    assert result.validation.holds and result.validation.agent_shuffled.mean < result.validation.worst == 3


def test_a_patch_that_passes_the_second_audit_and_loses_return_says_so():
    class Doors(Corridor):
        """The first feature tells the last door from the others, and no more. Nothing can replace the sign there."""

        def set_state(self, observation):
            super().set_state([7 if observation[0] else getattr(self, "door", 0) % 7, observation[1]])
            return np.array(observation)

        def reset(self, *, seed=None, options=None):
            self.door = 0
            return np.array([0, 0]), {}

        def step(self, action):
            (door, sign), *rest = super().step(action)
            return np.array([door >= 7, sign], int), *rest

    result = audit(Case(Doors(), copycat, critical=[(1, 1)], horizon=1, max_steps=30, train_steps=600, **QUICK))
    assert (result.flagged, result.flagged_after_fix) == (1, 0)
    assert not result.validation.holds and result.validation.worst < result.validation.agent.mean == 3
    assert "The fix earns" in result.warnings[-1] and "falls short" in repr(result)
    assert any(getattr(block, "text", "") == result.warnings[-1] for block in report(result).blocks)
    env, earned = Doors(), 0
    observation, _ = env.reset()
    for _ in range(30):
        observation, reward, over, _, _ = env.step(result.corrected(observation))
        earned += reward
        if over:
            break
    assert result.validation.patched.mean == earned
