"""Models that are random, or a little wrong at every step. benchmarks/blame_learned.py repeats these over 40 seeds."""

import json

import numpy as np
import pytest

from benchmarks import blame_worlds as worlds
from mvalign import InputError
from mvalign.diagnostics.blame import Hybrid, attribute, luck, report
from mvalign.diagnostics.blame.dynamics import Noise
from tests.blame.test_hybrid import HORIZON, Drift, drift, drifting, wander
from tests.blame.test_search import Planted, lone


@pytest.mark.parametrize("weighted", [False, True])
def test_a_right_table_that_spends_its_draws_differently_is_not_blamed(weighted):
    results = [worlds.lake(seed, weighted=weighted).attribute() for seed in range(5)]
    assert not any(result.phi or result.significant for result in results)
    assert all(abs(result.model - 0.74) < 3 * result.gap_error for result in results if result.draws)
    lost = next(result for result in results if result.gap < 0)
    assert not lost.exact and "within its luck" in lost.notes[0] and "model's luck" in report(lost).subtitle


def test_a_squall_among_random_waves_has_its_expected_cost():
    hybrid = worlds.boat(0, squall=17)
    result = hybrid.attribute(draws=64)
    assert result.repair == (17,) and result.p_value <= luck.LEVEL and not result.exact
    many = hybrid.expected(np.arange(40) == 17, 600)
    assert 0 < result.standard_errors[17] < 0.5
    assert result.phi[17] == pytest.approx(result.real - many, abs=3 * result.standard_errors[17])
    assert sum(result.phi.values()) + result.unexplained == pytest.approx(result.gap)
    assert json.loads(json.dumps(result.to_dict()))["repair"] == [17]
    assert report(result, hybrid).subtitle.startswith("Repairing step 17 closes the gap")


def test_the_test_of_luck_keeps_its_level_for_skewed_returns():
    rng = np.random.default_rng(0)
    returns = rng.exponential(size=(2000, 1, 201)) ** 2
    alone = [luck.p_value(one[:, 0], one[:, 1:]) for one in returns]
    together = [luck.p_value(five[:, 0], five[:, 1:]) for five in returns.reshape(400, 5, 201)]
    assert np.mean(np.less_equal(alone, 0.05)) == pytest.approx(0.05, abs=0.015)
    assert np.mean(np.less_equal(together, 0.05)) == pytest.approx(0.05, abs=0.03)


def test_noise_is_shared_only_where_the_model_retraces_reality():
    def noise(real, **options):
        return Hybrid(real, worlds.Boat(), lambda seen: -seen, 40, clock="time", **options).noise

    assert noise(worlds.Boat(squall=9)) == "shared"
    assert noise(worlds.Boat(squall=9, size=0.1)) == "independent"  # A wave of the model's own could do that.
    assert noise(worlds.Boat(squall=9, size=0.1), noise="shared") == "shared"
    assert worlds.boat(0).noise == "independent"


def test_a_model_that_draws_to_no_effect_is_deterministic():
    def model(state, action, step, rng):
        return state + 1, state + 1, rng.random() * 0 + (step == 3), False

    steps = [(0, (place, place, 0.0, False)) for place in range(1, 9)]
    hybrid = Hybrid.from_log((0, 0), steps, model, lambda _: 0)
    result = hybrid.attribute()
    assert (hybrid.noise, result.phi, result.exact, result.method) == ("none", {3: -1}, True, "bisect")


@pytest.mark.parametrize("seed", range(5))
def test_redrawing_noise_that_the_model_does_not_use_changes_no_return(seed):
    def model(state, action, step, rng):
        return drift(state, action, step, Noise(seed, "world").at(step), [3, 4, 11, 20])

    hybrid = Hybrid(Drift(), model, wander, HORIZON, clock="time", seed=seed, discount=0.9)
    for mask in np.random.default_rng(seed).random((12, HORIZON)) < np.linspace(0, 1, 12)[:, None]:
        assert hybrid.rewards(mask, draw=0) == pytest.approx(hybrid.rewards(mask))


def test_gusts_that_topple_the_pole_are_all_that_a_network_is_blamed_for():
    gusts = {20: 0.05, 50: 3.0, 300: -3.0}
    hybrid = worlds.cartpole(0, gusts)
    result, harmful = hybrid.attribute(), [step for step, size in gusts.items() if abs(size) > 1]
    assert len(hybrid.disagreements) == len(hybrid.actions)
    assert list(result.phi) == list(result.repair) == harmful and result.repaired == result.model == 500
    assert result.rollouts < 60


def test_two_search_seeds_agree_on_mountain_car():
    hybrid = worlds.mountain_car(101)
    first, second = (hybrid.attribute(seed=seed) for seed in (0, 1))
    assert first.phi and first.phi.keys() == second.phi.keys()
    for step, phi in first.phi.items():
        error = np.hypot(first.standard_errors[step], second.standard_errors[step])
        assert abs(phi - second.phi[step]) <= 4 * error


def test_a_tiny_gap_on_pendulum_is_not_worth_explaining_unless_asked():
    hybrid = worlds.pendulum(101, iterations=100)
    result = hybrid.attribute()
    assert 0 < abs(result.gap / result.real) < 0.01 and not result.phi
    assert "is within the tolerance" in report(result, hybrid).subtitle
    assert hybrid.attribute("repair", tolerance=abs(result.gap) / 2, budget=40).phi


def test_the_smallest_repair_needs_one_of_a_joint_pair():
    result = attribute(Planted(*lone(5), ((20, 90), 1, 1.0)), 100)
    assert len(result.phi) == 3 and result.repair in [(5, 20), (5, 90)] and result.repaired == result.model
    assert set(result.standard_errors.values()) == {0}


def test_repair_finds_steps_that_help_only_together_and_stretches_for_the_rest():
    value = Planted(*lone(7, cost=5), ((300, 800), 2, 2.0))
    assert attribute(value, 1000, "repair").phi == {7: -5, 300: -1, 800: -1}
    spread = attribute(lambda mask: 50.0 * mask[3] + mask[64:128].sum(), 256, "repair", tolerance=1.5)
    assert spread.phi[3] == -50 and set(spread.phi) == {3, *range(64, 128)} and spread.stretches
    assert sum(stretch.phi for stretch in spread.stretches) == pytest.approx(-64) and not spread.exact


def test_standard_errors_match_the_spread_between_seeds():
    value = Planted((tuple(range(12)), 4, 6.0), *lone(*range(12), cost=0.1))
    results = [attribute(value, 12, samples=480, seed=seed) for seed in range(6)]
    scores = [
        (result.phi[step] + 0.6) / (result.standard_errors[step] or 1) for result in results for step in range(12)
    ]
    assert 0.7 < np.std(scores) < 1.5


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: drifting(noise="own"), "Unknown noise"),
        (lambda: worlds.boat(0).attribute(draws=1), "number of draws"),
        (lambda: worlds.boat(0).attribute("shap"), "Unknown method"),
        (lambda: worlds.boat(0).attribute(seed=-1), "seed"),
    ],
)
def test_bad_options_are_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()
