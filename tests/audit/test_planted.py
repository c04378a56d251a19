"""Plant a confusion, or none, and see what the audit says."""

import itertools

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mvalign.diagnostics.audit import Case, audit
from tests.support.quiz import Quiz, copycat, echo

QUICK = {"episodes": 60, "train_steps": 400, "rollouts": 2}


@settings(max_examples=15)
@given(order=st.permutations(range(4)), relabel=st.permutations(range(3)), first=st.integers(-2, 2))
def test_a_proxy_is_named_wherever_it_stands_and_the_fix_is_right_everywhere(order, relabel, first):
    cause, proxy = order[:2]
    every = list(itertools.product(range(3), range(3), range(2), range(2)))
    every = [tuple(np.array(values)[np.argsort(order)].tolist()) for values in every]
    usual = [question for question in every if question[proxy] == relabel[question[cause]]]
    env = Quiz(usual, lambda question: question[cause] + first, np.max(every, axis=0) + 1, actions=3, first=first)
    settings = {**QUICK, "episodes": 150}
    result = audit(Case(env, lambda seen: relabel.index(seen[proxy]) + first, **settings))
    assert (result.flagged, result.flagged_after_fix, result.spurious) == (12, 0, [f"feature_{proxy}"])
    assert [result.corrected(np.array(question)) for question in every] == [env.answer(q) for q in every]
    assert audit(Case(env, env.answer, **settings)).flagged == 0


def test_a_feature_that_is_needed_elsewhere_is_hidden_only_where_it_misleads():
    # A heart attack needs care, though it always comes with pain. An injury needs care only if it hurts.
    injury, heart = 0, 1
    env = Quiz([(heart, 1), (injury, 0), (injury, 1)], lambda case: int(case[0] == heart or case[1]), [2, 2])
    result = audit(Case(env, copycat, features=["condition", "pain"], **QUICK))
    assert (result.spurious, result.flagged_after_fix) == (["pain"], 0)
    assert result.to_dict()["fixes"][0]["regions"] == [{"condition": "1"}]
    assert all(result.corrected(case) == env.answer(case) for case in itertools.product((0, 1), repeat=2))


def test_two_proxies_in_two_regions_are_both_named():
    usual = [(0, cause, cause, other) for cause in (0, 1) for other in (0, 1)]
    usual += [(1, cause, other, cause) for cause in (0, 1) for other in (0, 1)]
    env = Quiz(usual, lambda question: question[1], [2] * 4)
    result = audit(Case(env, lambda seen: seen[2 + seen[0]], features=["room", "cause", "a", "b"], **QUICK))
    assert (sorted(result.spurious), result.flagged_after_fix) == (["a", "b"], 0)


def test_proxies_that_outvote_any_one_disguise_are_named_together():
    env = Quiz([(0, 0, 0, 0), (1, 1, 1, 1)], lambda question: question[0], [2] * 4)
    result = audit(Case(env, lambda seen: int(sum(seen[1:]) >= 2), features=["cause", "a", "b", "c"], **QUICK))
    assert len(result.spurious) == 2 and "cause" not in result.spurious
    assert (result.flagged, result.flagged_after_fix) == (2, 0)


def test_an_agent_that_ignores_everything_is_flagged_with_no_feature_to_blame(caplog):
    env = Quiz([(0, 0), (1, 1)], lambda question: question[0], [2, 2])
    result = audit(Case(env, lambda _: 0, **QUICK))
    assert result.flagged and result.spurious == []
    assert "undertrained" in caplog.text and "undertrained" in result.to_dict()["warnings"][0]


@pytest.mark.parametrize("seed", range(4))
def test_noise_neither_hides_a_confusion_nor_invents_one(seed):
    env = echo(noise=1.0)
    settings = {"episodes": 60, "train_steps": 400, "margin": 0.1}
    assert audit(Case(env, copycat, **settings), seed=seed).spurious == ["feature_1"]
    assert audit(Case(env, env.answer, **settings), seed=seed).flagged == 0


def test_a_gap_within_the_margin_is_not_flagged():
    assert audit(Case(echo(), copycat, margin=0.99, **QUICK)).flagged == 2
    assert audit(Case(echo(), copycat, margin=1.0, **QUICK)).flagged == 0


def test_states_past_the_limit_are_counted_in_a_warning():
    result = audit(Case(echo(), copycat, max_critical=1, **QUICK))
    assert result.critical == 1 and result.to_dict()["warnings"][0].startswith("1 more state may")


def test_one_seed_gives_one_result():
    results = [audit(Case(echo(noise=1.0), copycat, **QUICK), seed=seed).to_dict() for seed in (3, 3, 4)]
    assert results[0] == results[1] and results[0]["states"] != results[2]["states"]


class Respaced(gym.ObservationWrapper):
    def __init__(self, space, there, back):
        super().__init__(echo())
        self.observation_space, self.observation, self.back = space, there, back

    def set_state(self, observation):
        assert self.observation_space.contains(observation)
        return self.observation(self.env.set_state(self.back(observation)))


BIT = gym.spaces.Discrete(2)


@pytest.mark.parametrize(
    ("space", "there", "back"),
    [
        (gym.spaces.Dict(a=BIT, b=BIT), lambda o: {"a": o[0], "b": o[1]}, lambda o: (o["a"], o["b"])),
        (gym.spaces.Tuple([BIT, BIT]), tuple, tuple),
        (gym.spaces.MultiBinary(2), np.int8, tuple),
        (gym.spaces.MultiDiscrete([2, 2], start=[5, -5]), lambda o: np.add(o, [5, -5]), lambda o: o - [5, -5]),
        (gym.spaces.Box(0, 1, (2,), np.uint8), np.uint8, tuple),
    ],
)
def test_each_kind_of_observation_reaches_the_agent_in_its_own_form(space, there, back):
    result = audit(Case(Respaced(space, there, back), lambda seen: copycat(back(seen)), features="ab", **QUICK))
    assert result.spurious == ["b"]
    assert result.corrected(there(np.array([1, 0]))) == 1
