"""What cannot be audited is refused, with what would work."""

import gymnasium as gym
import numpy as np
import pytest

from mvalign import InputError
from mvalign.diagnostics.audit import Case, Feature, audit
from tests.support.quiz import Quiz, copycat, echo

QUICK = {"episodes": 20, "train_steps": 100}


def altered(**members):
    env = echo()
    vars(env).update(members)
    return env


def refuse(_):
    raise ValueError


def never_called(_):
    raise AssertionError


def test_an_environment_that_cannot_be_set_is_refused_before_the_agent_runs():
    with pytest.raises(InputError, match=r"CartPoleEnv cannot be set to a state.*set_state\(observation\)"):
        audit(Case(gym.make("CartPole-v1"), never_called))


def test_too_many_subsets_are_refused_with_a_setting_that_works():
    env = Quiz([(0,) * 12, (1,) * 12], lambda question: question[0], [2] * 12)
    with pytest.raises(InputError, match=r"12 features make 4,096 subsets.*max_hidden=2.*makes 79"):
        audit(Case(env, never_called))
    assert audit(Case(env, copycat, max_hidden=2, rollouts=2, **QUICK)).critical == 2
    with pytest.raises(InputError, match=r"255 features.*max_hidden=1"):
        audit(Case(Quiz([(0,) * 255], sum, [2] * 255), never_called))


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (altered(set_state=lambda _: None), "returned no observation"),
        (altered(set_state=lambda _: np.array([0, 0])), "which the agent has seen, and showed"),
        (altered(set_state=lambda observation: observation), "nothing was set"),
        (altered(set_state=refuse), "refused it"),
        (altered(set_state=lambda: None), "Setting Quiz to a state raised TypeError"),
        (altered(set_state=lambda _: ([0, 0], {})), "Setting Quiz to a state raised"),
        (altered(step=lambda _: (np.array([0, 0]), np.nan, True, False, {})), "reward of nan"),
        (altered(step=lambda _: (np.array([0, 0]), 0, True, {})), "A step of Quiz raised ValueError"),
        (altered(observation_space=gym.spaces.MultiDiscrete([2] * 3)), "does not fit the space"),
        (altered(observation_space=gym.spaces.Box(0, 255, (64, 64, 3))), "flat MultiDiscrete"),
        (altered(observation_space=gym.spaces.Discrete(500)), "flat MultiDiscrete"),
        (altered(action_space=gym.spaces.Box(0, 1)), "Discrete actions"),
        ("Taxi-v3", "gymnasium.Env"),
    ],
)
def test_a_faulty_environment(env, message):
    with pytest.raises(InputError, match=message):
        audit(Case(env, copycat, **QUICK))


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ("model.zip", "function from an observation"),
        (lambda _: 2, "from 0 to 1"),
        (lambda _: None, "one action"),
        (lambda _: np.array([0.2, 0.8]), "one action"),
        (lambda _: 1 / 0, r"The policy raised ZeroDivisionError.*test_refusals.py, line"),
    ],
)
def test_a_faulty_policy(policy, message):
    with pytest.raises(InputError, match=message):
        audit(Case(echo(), policy, **QUICK))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"features": ["a"]}, "1 names"),
        ({"features": ["a", "a"]}, "repeats 'a'"),
        ({"features": ["a", Feature("b", values=[7])]}, "b cannot be 7"),
        ({"actions": ["go"]}, "2 actions"),
        ({"subsets": ["1"]}, "for each of 2 features"),
        ({"subsets": "11"}, "a list"),
        ({"subsets": []}, "a list"),
        ({"subsets": ["11"], "max_hidden": 1}, "not both"),
        ({"learner": "tabluar"}, "Did you mean tabular"),
        ({"horizon": 0}, "horizon"),
        ({"rollouts": 2.5}, "rollouts"),
        ({"novelty": 1}, "novelty"),
        ({"discount": float("nan")}, "discount"),
        ({"margin": -1}, "margin"),
    ],
)
def test_a_faulty_setting(settings, message):
    with pytest.raises(InputError, match=message):
        audit(Case(echo(), copycat, **QUICK, **settings))


def test_a_table_is_refused_for_quantities():
    env = altered(observation_space=gym.spaces.Box(0, 1, (2,)))
    with pytest.raises(InputError, match="Use the learner dqn"):
        audit(Case(env, copycat, learner="tabular", **QUICK))
