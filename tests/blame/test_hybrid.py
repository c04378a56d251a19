"""Hybrid rollouts, against a runner that skips nothing and remembers nothing."""

import itertools
from dataclasses import dataclass

import gymnasium
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mvalign import InputError
from mvalign.diagnostics.blame import Hybrid, Transition, episode, report
from mvalign.diagnostics.blame.dynamics import Noise
from mvalign.diagnostics.blame.examples import ring
from mvalign.diagnostics.blame.snapshots import same, snapshot

HORIZON = 24
COUNTER = itertools.count()


def drift(state, action, step, rng, wrong=()):
    """A random walk on five places, which may end. It changes its state in place, as careless code does."""
    state[0] = (state[0] + action + (rng.random() < 0.3) + (step in wrong and step % 2)) % 5
    return state, state, float(state[0]) + (step in wrong and not step % 2), state[0] == 4 and step % 7 == 6


class Drift(gymnasium.Env):
    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state, self.time = np.zeros(1, dtype=int), 0
        return self.state, {}

    def step(self, action):
        _, observation, reward, done = drift(self.state, action, self.time, self.np_random)
        self.time += 1
        return observation, reward, done, False, {}


def wander(observation, rng):
    return int(observation[0] < 2) + int(rng.integers(2))


def naive(mask, wrong, seed, discount):
    state, total, world, policy = np.zeros(1, dtype=int), 0.0, Noise(seed, "world"), Noise(seed, "policy")
    for step, by_model in enumerate(mask):
        state, _, reward, done = drift(state, wander(state, policy.at(step)), step, world.at(step), wrong * by_model)
        total += discount**step * reward
        if done:
            break
    return total


def drifting(wrong=(), policy=wander, env=None, **options):
    def model(*arguments):
        return drift(*arguments, wrong)

    return Hybrid(env or Drift(), model, policy, HORIZON, **{"clock": "time", **options})


@given(
    st.lists(st.integers(0, HORIZON - 1), max_size=8),
    st.integers(0, 50),
    st.sampled_from([1, 0.9]),
    st.sampled_from([0, 5000, episode.MEMORY]),
)
def test_skipping_and_remembering_never_change_a_return(wrong, seed, discount, memory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(episode, "MEMORY", memory)
        rollouts = drifting(wrong, seed=seed, discount=discount)
    for mask in np.random.default_rng(seed).random((12, HORIZON)) < np.linspace(0, 1, 12)[:, None]:
        assert rollouts(mask) == pytest.approx(naive(mask.tolist(), wrong, seed, discount))


def test_with_room_for_each_place_once_no_step_is_simulated_twice(monkeypatch):
    monkeypatch.setattr(episode, "MEMORY", 14 * 750)
    rollouts, simulated, step = ring.ring_joint(60, faults=2), [], ring.Ring.step
    monkeypatch.setattr(ring.Ring, "step", lambda self, action: simulated.append(action) or step(self, action))
    soil, wash = sorted(ring.planted(60, 2, 0))
    for _ in range(2):
        simulated.clear()
        for mask in np.arange(60) == soil, np.arange(60) >= soil:
            rollouts(mask)
    assert wash - soil > 5 and not simulated


def test_a_right_model_of_a_random_world_has_no_gap():
    rollouts = drifting()
    assert not len(rollouts.disagreements) and rollouts.attribute().gap == 0


def test_noise_is_uniform_and_independent_between_steps_and_streams():
    world, policy = Noise(0, "world"), Noise(0, "policy")
    draws = np.array([[noise.at(step).random() for step in range(4000)] for noise in (world, policy)])
    assert draws.mean() == pytest.approx(0.5, abs=0.02)
    assert np.abs(np.corrcoef([draws[0, 1:], draws[0, :-1], draws[1, 1:]]) - np.eye(3)).max() < 0.06


class Shove(gymnasium.Wrapper):
    """Knocks the pole over at one step, and nudges the cart harmlessly at another."""

    count = 0

    def reset(self, **options):
        self.count = 0
        return super().reset(**options)

    def step(self, action):
        self.unwrapped.state = np.add(
            self.unwrapped.state, {10: [0.01, 0, 0, 0], 30: [0, 0, 0.15, 3]}.get(self.count, 0)
        )
        self.count += 1
        return super().step(action)


def balance(observation):
    return int(observation[2] + 0.5 * observation[3] > 0)


def test_cartpole_needs_no_adapter_and_outlives_its_log_when_repaired():
    real, model = (gymnasium.make("CartPole-v1", max_episode_steps=80) for _ in range(2))
    rollouts = Hybrid(Shove(real), model, balance, clock="count")
    result = rollouts.attribute()
    assert rollouts.disagreements.tolist() == [10, 30]
    assert result.model == 80 and result.real < 35 and result.phi == {30: result.gap}
    table = next(block for block in report(result, rollouts).blocks if getattr(block, "title", "") == "Step 30")
    assert [row[0] for row in table.rows] == ["state", "observation", "done"]


def test_slippery_ice_is_blamed_where_it_slipped():
    real, model = gymnasium.make("FrozenLake-v1"), gymnasium.make("FrozenLake-v1", is_slippery=False)
    route = {0: 1, 4: 1, 8: 2, 9: 1, 13: 2, 14: 2}
    rollouts = Hybrid(real, model, lambda cell: route.get(cell, 0), 8)
    result = rollouts.attribute()
    assert (result.real, result.model, result.unexplained) == (0, 1, 0)
    assert rollouts(np.isin(range(8), list(result.phi))) == 1


def test_an_agent_with_predict_is_a_policy():
    class Agent:
        def predict(self, observation, deterministic=False):
            assert deterministic
            return np.array(2), None

    lakes = (gymnasium.make("FrozenLake-v1", desc=["SFG"], is_slippery=False) for _ in range(2))
    assert Hybrid(*lakes, Agent()).attribute().real == 1


def test_a_state_that_holds_the_generator_replays():
    class Saving(Drift):
        def snapshot(self):
            return self.state, self.np_random.bit_generator.state

        def restore(self, saved):
            self.state, self.np_random.bit_generator.state = saved

    assert Hybrid(Saving(), Saving(), wander, HORIZON, clock="time").attribute().gap == 0


class OwnDice(Drift):
    dice = np.random.default_rng(0)

    def step(self, action):
        self.np_random = self.dice
        return super().step(action)


class Stateless(gymnasium.Env):
    def reset(self, *, seed=None, options=None):
        return 0, {}


def shoved_without_a_clock():
    return Hybrid(Shove(gymnasium.make("CartPole-v1")), gymnasium.make("CartPole-v1"), balance)


def modelled(model):
    return Hybrid(Drift(), model, wander, HORIZON, clock="time")


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: drifting(env=OwnDice()), r"(?s)The environment does not replay exactly.*np_random"),
        (shoved_without_a_clock, r"(?s)The environment does not replay exactly.*clock="),
        (lambda: drifting(policy=lambda _: next(COUNTER)), "The policy does not replay exactly"),
        (lambda: modelled(lambda s, *_: (s, s, next(COUNTER), False)), "model does not replay exactly"),
        (lambda: drifting(policy=lambda seen: {0: 1}[seen[0]]), r"policy, at step 1, raised KeyError.*test_hybrid.py"),
        (lambda: modelled(lambda s, a, step, rng: (s, s, np.nan if step == 3 else 0, False)), "NaN at step 3"),
        (lambda: modelled(lambda s, *_: s), r"must give \(state, observation, reward, done\)"),
        (lambda: modelled(lambda s: s), "The world model, at step 0, raised TypeError"),
        (lambda: modelled("model.pt"), "an environment or a function"),
        (lambda: drifting(env=Stateless()), "get_state"),
        (lambda: drifting(state=["state", "speed"]), "no attribute 'speed'"),
        (lambda: drifting(clock="tick"), "attribute 'tick'"),
        (lambda: drifting(discount=0), "discount"),
        (lambda: drifting()(np.ones(HORIZON)), "24 booleans"),
        (lambda: Hybrid(Drift(), Drift(), wander), "no time limit"),
        (lambda: Hybrid(env := Drift(), Shove(env), wander, 5), "same object"),
    ],
)
def test_what_cannot_be_rolled_out_is_explained(build, message):
    with pytest.raises(InputError, match=message):
        build()


def test_with_only_a_log_the_model_drives_on_from_its_first_error():
    # Reality slips at steps 2 and 6, and the model never does.
    places = [0, 1, 2, 2, 3, 4, 5, 5, 6]
    steps = [(1, Transition(after, after, after - before)) for before, after in itertools.pairwise(places)]
    rollouts = Hybrid.from_log(Transition(0, 0), steps, lambda s, a, *_: (s + a, s + a, a, False), lambda _: 1)
    assert rollouts(np.arange(8) == 2) == 8
    result = rollouts.attribute()
    assert result.phi == {2: -1.5, 6: -0.5} and "Only a log" in result.notes[-1]


@dataclass
class Body:
    position: np.ndarray


class Plain:
    def __init__(self, value):
        self.value = value


@pytest.mark.parametrize(
    "make",
    [
        lambda x: (1, x, float("nan")),
        lambda x: np.array([x, np.nan]),
        lambda x: {"a": [np.zeros(2), x]},
        lambda x: Body(np.full(3, x)),
        lambda x: np.array([None, [x]], dtype=object),
        lambda x: np.zeros(x),
        Plain,
        np.random.default_rng,
    ],
)
def test_states_are_compared_by_content(make):
    assert same(make(1), snapshot(make(1))) and not same(make(1), make(2))
