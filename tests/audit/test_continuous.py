"""Tasks whose states never repeat, whose rewards are dense, or whose mistakes take a while to show."""

import gymnasium as gym
import numpy as np
import pytest

from benchmarks.audit_worlds import balancer, coached, copycat
from mvalign import InputError
from mvalign.diagnostics.audit import Case, audit, report, train
from mvalign.diagnostics.audit.examples.cartpole import LAMP, Coached
from mvalign.diagnostics.audit.experience import Experience
from mvalign.diagnostics.audit.task import Task
from mvalign.diagnostics.audit.world import Start, World, always

QUICK = {"episodes": 4, "max_steps": 60, "train_steps": 1500, "max_hidden": 1, "max_critical": 2}


def test_an_agent_that_copies_the_expert_leans_on_that_feature():
    result = audit(coached(copycat, **QUICK))
    assert (result.verdict, result.spurious, result.flagged_after_fix) == ("confused", ["lamp"], 0)
    data = result.to_dict()
    assert data["horizon"] == 2 * data["delay"] and data["learner"] == "imitation"
    assert {world["feature"] for state in data["states"] for world in state["worlds"] if world["flagged"]} == {"lamp"}
    assert result.validation.agent_shuffled.mean < 40 and result.validation.worst == 60


def test_a_sound_agent_is_cleared():
    assert audit(coached(balancer(0), **QUICK)).verdict == "no confusion found"


def test_an_agent_that_overweighs_its_own_velocity_is_badly_tuned_and_not_confused():
    result = audit(coached(balancer(12), **{**QUICK, "max_steps": 200, "max_critical": 4}), seed=12)
    assert (result.flagged, result.spurious) == (0, [])
    assert any("badly tuned" in warning for warning in result.warnings)


def test_only_the_features_that_pass_a_push_on_are_mediators():
    world = World(Coached(), max_steps=60)
    experience = Experience(world, copycat, coached(copycat), range(2), [0])
    assert Task(experience, []).is_continuous and world.kinds.mediators == {1, 3}


def test_a_horizon_in_which_no_return_differs_is_inconclusive():
    result = audit(coached(copycat, horizon=3, **QUICK | {"train_steps": 100}))
    assert (result.verdict, result.flagged) == ("inconclusive", 0)
    page = report(result)
    assert page.subtitle.startswith("Inconclusive. A mistake takes about") and "CartPole-v1" in page.html()


class Recomputed(Coached):
    def set_state(self, observation):
        return self.observation(super().set_state(observation)[:LAMP])


def test_a_proxy_that_set_state_computes_anew_is_changed_in_the_agents_eyes():
    result = audit(Case(Recomputed(), copycat, **QUICK))
    assert result.spurious == ["feature_4"] and "only in what policies see" in result.warnings[-1]


class Strict(Recomputed):
    def set_state(self, observation):
        if super().set_state(observation)[LAMP] != observation[LAMP]:
            raise ValueError
        return observation


def test_a_feature_that_cannot_be_set_is_said_to_be_untested():
    result = audit(Case(Strict(), copycat, **QUICK | {"train_steps": 100, "horizon": 3}))
    assert "every change to feature_4" in result.warnings[-1]


def test_the_users_critical_states_are_the_ones_examined():
    states = [[0, 0, 0.0625, 0, 1], [0.5, 0, -0.0625, 0, -1]]
    data = audit(coached(copycat, critical=np.array(states), horizon=25, **QUICK)).to_dict()
    assert (data["horizon"], data["flagged_after_fix"], data["validation"]["worst"]) == (25, 0, 60)
    assert [state["observation"] for state in data["states"]] == states and data["spurious"] == ["lamp"]


@pytest.mark.parametrize(
    ("critical", "message"),
    [
        ("peeks", "Did you mean peaks"),
        ([], "a list of 1 to"),
        (3, "a list of 1 to"),
        ([[0] * 5] * 3, r"max_critical \(2\)"),
        ([[0, 0]], r"critical\[0\]` is no observation"),
        ([[0] * 5, [np.nan] * 5], r"critical\[1\]` is no possible state"),
    ],
)
def test_faulty_critical_states_are_refused(critical, message):
    with pytest.raises(InputError, match=message):
        audit(coached(copycat, critical=critical, **QUICK))


def test_imitation_needs_an_agent():
    with pytest.raises(InputError, match="copies an agent"):
        train(Coached(), learner="imitation")


def test_a_feature_that_the_dynamics_carry_is_set_once_and_any_other_is_held():
    world, state = World(Coached()), (0.0, 0.0, 0.0625, 0.0, -1.0)
    world.kinds.carried.add(2)
    assert len({step.state[2] for step in world.rollout(always(0), Start(state, held=2), 4, 0)}) > 1
    assert {step.state[LAMP] for step in world.rollout(always(0), Start(state, held=LAMP), 4, 0)} == {-1}


class Tightrope(gym.Env):
    """Each of ten steps costs the distance left. Only the sixth is risky: lean against the wind, or fall."""

    observation_space, action_space = gym.spaces.MultiDiscrete([11, 2, 2]), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.set_state([0, *[self.np_random.integers(2)] * 2]), {}

    def set_state(self, observation):
        self.place, self.wind, self.flag = observation
        return np.array(observation)

    def step(self, action):
        falls = self.place == 5 and action != self.wind
        after = self.set_state([min(self.place + 1, 10), self.wind, self.flag])
        return after, -100.0 if falls else self.place - 10.0, falls or self.place == 10, False, {}


def test_where_rewards_are_dense_the_states_with_most_at_stake_are_critical_too():
    settings = {"features": ["place", "wind", "flag"], "episodes": 10, "train_steps": 600, "rollouts": 2}
    by_default, by_peaks = (
        audit(Case(Tightrope(), lambda seen: seen[2], critical=critical, horizon=3, **settings))
        for critical in (None, "peaks")
    )
    assert by_default.spurious == ["flag"] and by_default.validation.holds
    assert (by_peaks.critical, by_peaks.verdict) == (2, "inconclusive")
