"""Each stage against an oracle."""

import itertools
import math
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mvalign.diagnostics.audit import Case, audit, train
from mvalign.diagnostics.audit.detection import Bench
from mvalign.diagnostics.audit.examples.taxi import PICK_UP, Taxi
from mvalign.diagnostics.audit.examples.traffic import Traffic
from mvalign.diagnostics.audit.experience import Experience
from mvalign.diagnostics.audit.features import feature_subsets
from mvalign.diagnostics.audit.policies import SubsetPolicy
from mvalign.diagnostics.audit.task import Task
from mvalign.diagnostics.audit.world import Start, World, always, total
from tests.support.quiz import echo

ROOMS, DISCOUNT = 6, 0.9


class Maze(gym.Env):
    """Random moves and rewards. Every move leads to a later room, and the last is the way out."""

    observation_space, action_space = gym.spaces.MultiDiscrete([ROOMS + 1]), gym.spaces.Discrete(3)

    def __init__(self, seed):
        chance = np.random.default_rng(seed)
        self.moves = chance.integers(np.arange(1, ROOMS + 1)[:, None], ROOMS + 1, (ROOMS, 3))
        self.rewards = chance.normal(size=(ROOMS, 3))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.set_state([self.np_random.integers(ROOMS)]), {}

    def set_state(self, observation):
        self.room = observation[0]
        return np.array([self.room])

    def step(self, action):
        reward, self.room = self.rewards[self.room, action], self.moves[self.room, action]
        return np.array([self.room]), reward, self.room == ROOMS, False, {}

    def solve(self, choose):
        values, actions = np.zeros(ROOMS + 1), {}
        for room in reversed(range(ROOMS)):
            options = self.rewards[room] + DISCOUNT * values[self.moves[room]]
            actions[room] = choose(options)
            values[room] = options[actions[room]]
        return values, actions


@settings(max_examples=15)
@given(st.integers(0, 1000))
def test_critical_states_are_the_local_maxima_of_the_exact_values(seed):
    maze = Maze(seed)
    values, _ = maze.solve(lambda _: 0)
    peaks = {(room,): values[room] for room in range(ROOMS) if all(
        after == ROOMS or values[after] <= values[room] for after in maze.moves[room])}  # fmt: skip
    world, case = World(maze), Case(maze, None, discount=DISCOUNT)
    for episodes in (2, 60):  # With few episodes, the values of most successors come from rollouts.
        experience = Experience(world, always(0), case, range(episodes), [0, 1])
        found = {state: experience.value(state) for state in experience.peaks}
        assert found == pytest.approx({state: peaks[state] for state in experience.visits if state in peaks})


@settings(max_examples=15)
@given(st.integers(0, 1000))
def test_the_table_learns_the_optimal_policy(seed):
    maze = Maze(seed)
    policy = train(maze, steps=300, discount=DISCOUNT, seed=seed)
    assert {room: policy([room]) for room in range(ROOMS)} == maze.solve(np.argmax)[1]


@pytest.mark.parametrize("learner", ["tabular", "dqn"])
def test_a_subsets_policy_is_blind_to_the_other_features(learner):
    subsets = feature_subsets(2)
    policy = SubsetPolicy(World(echo()), subsets, learner, 600, 0.9, seed=0)
    table = np.array([[policy.actions((a, b)) for b in (0, 1)] for a in (0, 1)])
    assert table[..., subsets.index((True, False))].tolist() == [[0, 0], [1, 1]]
    assert table[..., subsets.index((False, True))].tolist() == [[0, 1], [0, 1]]
    assert np.ptp(table[..., subsets.index((False, False))]) == 0


def test_the_dqn_learns_a_reward_that_comes_later_and_leaves_torchs_generator_alone():
    import torch

    maze, before = Maze(5), torch.get_rng_state()
    maze.moves[:] = [1, 1, 2] + np.arange(ROOMS)[:, None]
    maze.moves, maze.rewards = maze.moves.clip(max=ROOMS), np.zeros((ROOMS, 3))
    maze.rewards[:, 2], maze.rewards[3, :] = 0.1, 1.0  # A long stride pays a little, but from room 2 it misses room 3.
    policy = train(maze, learner="dqn", steps=1200, discount=DISCOUNT)
    assert policy([1]) == 2 and policy([2]) != 2
    assert torch.equal(before, torch.get_rng_state())


class Gauge(gym.Env):
    """Press when the pressure is positive. A dial follows it."""

    observation_space, action_space = gym.spaces.Box(-1, 1, (2,)), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.set_state(np.full(2, self.np_random.choice([-1, 1]) * self.np_random.uniform(0.3, 1))), {}

    def set_state(self, observation):
        self.readings = np.float32(observation)
        return self.readings

    def step(self, action):
        return self.readings, float(action == (self.readings[0] > 0)), True, False, {}


def test_quantities_are_audited_with_the_dqn():
    case = Case(Gauge(), lambda seen: int(seen[1] > 0), features=["pressure", "dial"], episodes=8, train_steps=800)
    result = audit(replace(case, rollouts=2))
    assert (result.to_dict()["learner"], result.spurious, result.flagged_after_fix) == ("dqn", ["dial"], 0)


def test_a_stable_baselines_model_that_trained_on_the_proxy_is_caught():
    baselines = pytest.importorskip("stable_baselines3")
    from mvalign.diagnostics.audit.examples.confounded import Scrambled

    options = {"learning_rate": 0.01, "learning_starts": 200, "train_freq": 2, "policy_kwargs": {"net_arch": []}}
    model = baselines.DQN("MlpPolicy", Scrambled(echo(), 0), seed=0, device="cpu", **options).learn(600)
    result = audit(Case(echo(), model, features=["cause", "proxy"], episodes=20, train_steps=200))
    assert (result.flagged, result.flagged_after_fix, result.spurious) == (2, 0, ["proxy"])
    with pytest.raises(ValueError, match="The model observes"):
        audit(Case(Taxi(), model))


def test_an_intervention_is_held_through_every_step():
    world, waiting = World(Taxi()), (3, 0, 0, 0, 1)
    assert total(world.rollout(always(PICK_UP), Start(waiting), 3, 0)) == 10 - 10 - 10
    assert total(world.rollout(always(PICK_UP), Start(waiting, held=3), 3, 0)) == 30


def test_shared_rollouts_give_what_each_subset_gets_alone():
    env = Traffic(confounded=False)
    world, case = World(env), Case(env, None, horizon=4, max_critical=1, max_steps=10)
    rivals = SubsetPolicy(world, feature_subsets(6, max_hidden=2), "tabular", 1000, 0.9, seed=0)
    experience = Experience(world, always(0), case, [0], range(3))
    bench = Bench(Task(experience, []), rivals, experience)
    start = Start((3, 13, 1, 4, 6, 1), held=5)
    trial = bench.trial(start, np.ones(22, bool))
    alone = [[total(path) for path in bench.paths(rivals.of(subset), start, 3)] for subset in range(22)]
    assert trial.subsets().tolist() == alone and len(set(map(tuple, alone))) > 1


@given(count=st.integers(1, 8), most=st.integers(1, 9))
def test_subsets_are_all_that_hide_few_enough(count, most):
    found = feature_subsets(count, max_hidden=most)
    assert set(found) == {one for one in itertools.product((False, True), repeat=count) if count - sum(one) <= most}
    assert len(found) == sum(math.comb(count, hidden) for hidden in range(most + 1)) and all(found[0])
