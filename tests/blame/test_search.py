"""The searches, on games whose faults are planted."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mvalign import InputError
from mvalign.diagnostics.blame import METHODS, attribute, shapley

MILLION = 10**6
COUNTER = itertools.count()


class Planted:
    """A fault `(steps, needed, cost)` costs reality until the model drives `needed` of its steps."""

    def __init__(self, *faults):
        self.faults, self.calls = faults, 0
        self.steps = {step for steps, _, _ in faults for step in steps}

    def __call__(self, mask):
        self.calls += 1
        return 7.0 - sum(cost for steps, needed, cost in self.faults if mask[list(steps)].sum() < needed)


def lone(*steps, cost=1.0):
    return [((step,), 1, cost) for step in steps]


def brute_force(value, horizon):
    """Shapley's formula over every step, with nothing shared with the product."""
    returns = {bits: value(np.array(bits)) for bits in itertools.product([False, True], repeat=horizon)}
    phi = np.zeros(horizon)
    for bits, step in itertools.product(returns, range(horizon)):
        if not bits[step]:
            joined = (*bits[:step], True, *bits[step + 1 :])
            phi[step] += (returns[bits] - returns[joined]) / (horizon * math.comb(horizon - 1, sum(bits)))
    return phi


def dense(result):
    return np.array([result.phi.get(step, 0) for step in range(result.horizon)])


@st.composite
def games(draw, overlapping):
    """Lone faults, joint ones that any repair ends, redundant ones that need all, and (if apart) those in between."""
    horizon = draw(st.integers(1, 8))
    sign, free, faults = draw(st.sampled_from([1, -1])), list(range(horizon)), []
    while free and len(faults) < 3 and (not faults or draw(st.booleans())):
        steps = draw(st.lists(st.sampled_from(free), min_size=1, max_size=4, unique=True))
        needed = draw(st.sampled_from([1, len(steps)]) if overlapping else st.integers(1, len(steps)))
        faults.append((steps, needed, sign * draw(st.sampled_from([0.1, 1, 2.5]))))
        free = free if overlapping else [step for step in free if step not in steps]
    return Planted(*faults), horizon


@pytest.mark.parametrize(
    ("method", "overlapping"), [("bisect", False), ("bisect", True), ("recursive", True), ("flat", False)]
)
@given(data=st.data())
def test_exact_phi_is_brute_forces_and_sums_to_the_gap(method, overlapping, data):
    value, horizon = data.draw(games(overlapping))
    result = attribute(value, horizon, method=method)
    assert result.rollouts == value.calls
    assert result.exact and set(result.phi) == value.steps
    assert dense(result) == pytest.approx(brute_force(value, horizon))
    assert sum(result.phi.values()) == pytest.approx(result.real - result.model)
    assert result.unexplained == 0


@pytest.mark.parametrize("method", ["recursive", "recursive-published"])
@pytest.mark.parametrize(
    ("horizon", "causes", "rollouts"), [(100, [37], 28), (300, [37], 34), (500, [37, 364], 132), (1000, [37, 364], 136)]
)
def test_recursive_phi_spends_the_rollouts_of_table_2(method, horizon, causes, rollouts):
    value = Planted(*lone(*causes, cost=20))
    result = attribute(value, horizon, method=method)
    assert result.rollouts == value.calls == rollouts
    assert result.phi == dict.fromkeys(causes, -20)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("needed", [1, 2])
@pytest.mark.parametrize("seed", range(3))
def test_five_in_a_million_with_a_joint_pair_take_under_200_rollouts(seed, needed, sign):
    *alone, first, second = np.random.default_rng(seed).choice(MILLION, 5, replace=False).tolist()
    value = Planted(*lone(*alone, cost=sign), ((first, second), needed, sign))
    result = attribute(value, MILLION)
    assert result.phi == pytest.approx(dict.fromkeys(alone, -sign) | dict.fromkeys([first, second], -sign / 2))
    assert result.rollouts == value.calls <= 140


def test_two_of_three_is_found_among_many_faults():
    value = Planted(*lone(5, 100, 700, 999), ((0, 300, 800), 2, 3.0))
    assert attribute(value, 1000).phi == pytest.approx(dict.fromkeys(value.steps, -1))


def test_recursive_phi_loses_the_third_of_any_two_of_three_when_the_others_share_a_block():
    value = Planted(((1, 6, 7), 2, 3.0))
    assert attribute(value, 8, method="recursive").phi == {6: -1.5, 7: -1.5}
    assert attribute(value, 8).phi == {1: -1, 6: -1, 7: -1}


def test_candidates_save_rollouts_and_hide_nothing():
    value = Planted(*lone(10, 5000), ((20, 9000), 2, 1.0))
    everywhere, screened = attribute(value, 10_000), attribute(value, 10_000, candidates=[3, 10, 20, 77, 5000])
    assert screened.phi == everywhere.phi == {10: -1, 20: -0.5, 5000: -1, 9000: -0.5}
    assert screened.rollouts < everywhere.rollouts


def test_faults_of_both_signs_are_told_apart():
    assert attribute(Planted(*lone(10, cost=3), *lone(900, cost=-1)), 1000).phi == {10: -3, 900: 1}


@given(st.lists(st.integers(0, 3), min_size=32, max_size=32), st.sampled_from([2, 1024]))
def test_in_any_game_the_blamed_steps_matter_and_repairing_them_closes_the_gap(returns, samples):
    def value(mask):
        return returns[mask @ 2 ** np.arange(5)]

    result = attribute(value, 5, samples=samples)
    assert value(np.isin(range(5), list(result.phi))) == result.model
    assert result.unexplained == 0
    assert all(shapley.marginals(np.array(returns), step).any() for step in result.phi)


@pytest.mark.parametrize("method", ["bisect", "recursive"])
def test_more_faults_than_can_be_enumerated_are_valued_by_permutations(method):
    value = Planted(*lone(*range(3, 200, 14)), ((50, 150), 2, 1.0))
    result = attribute(value, 200, method=method, samples=256)
    assert result.phi == pytest.approx(dict.fromkeys(value.steps, -1) | {50: -0.5, 150: -0.5})
    assert not result.exact and "only some of the coalitions" in result.notes[0]


def test_sampling_the_kernel_is_unbiased():
    value = Planted(*lone(0), ((1, 2), 1, 2.0), ((2, 3, 4), 3, 3.0))
    estimate = shapley.by_kernel(lambda mask: 1.0 - value(mask), 6, 10_000, np.random.default_rng(0))
    assert estimate == pytest.approx(brute_force(value, 6), abs=0.15)


def test_flat_phi_ranks_the_cause_first_and_spends_its_budget():
    result = attribute(Planted(*lone(37)), 100, method="flat", budget=1500)
    assert (result.ranked()[0], result.rollouts, result.out_of_budget) == (37, 1500, False)
    assert "ranking" in result.notes[0]


@pytest.mark.parametrize("method", METHODS)
@given(budget=st.integers(2, 110))
def test_a_budget_is_kept_and_the_answer_adds_up(method, budget):
    value = Planted(*lone(3, 500, cost=2), ((40, 800), 2, 1.0), ((90, 91), 1, 1.0))
    result = attribute(value, 1000, method=method, budget=budget)
    assert result.rollouts == value.calls <= budget
    assert sum(result.phi.values()) + result.unexplained == pytest.approx(result.gap)
    if method in ("bisect", "recursive"):
        assert set(result.phi) <= value.steps
        assert result.out_of_budget or set(result.phi) == value.steps
        assert all(value.steps & set(range(start, stop)) for start, stop, _ in result.suspects)


def test_a_short_budget_goes_to_the_largest_fault_and_says_where_the_rest_is():
    result = attribute(Planted(*lone(100), *lone(900_000, cost=5)), MILLION, budget=30)
    assert (result.phi, result.unexplained) == ({900_000: -5}, -1)
    ((start, stop, phi),) = result.suspects
    assert start <= 100 < stop < 20_000 and phi == -1
    assert "ran out" in result.notes[0]


def test_a_tolerance_looks_past_a_small_error_at_every_step():
    drift = np.random.default_rng(0).normal(0, 1e-4, 10_000)
    value = Planted(*lone(17), ((4000, 8000), 1, 1.0))
    result = attribute(lambda mask: value(mask) + drift[mask].sum(), 10_000, tolerance=0.1)
    assert result.phi == pytest.approx({17: -1, 4000: -0.5, 8000: -0.5}, abs=1e-3)
    assert result.unexplained == pytest.approx(-drift.sum(), abs=1e-3)


def test_a_gap_with_no_culprit_is_called_so():
    result = attribute(lambda mask: mask.mean(), 1000, tolerance=0.1)
    assert (result.phi, result.unexplained) == ({}, -1)
    assert "none was seen to by more than the tolerance" in result.notes[0]


@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_the_unit_of_the_return_does_not_matter(scale):
    value = Planted(*lone(5, 60))
    assert list(attribute(lambda mask: scale * value(mask), 100).phi) == [5, 60]


def test_a_value_function_may_scribble_on_its_mask():
    def value(mask):
        result, mask[:] = float(mask[42]), False
        return result

    assert attribute(value, 100).phi == {42: -1}


@pytest.mark.parametrize("method", METHODS)
def test_no_gap_is_an_answer(method):
    result = attribute(lambda mask: 3, 100, method=method)
    assert (result.phi, result.rollouts, result.unexplained) == ({}, 2, 0)
    assert "no gap" in result.notes[0]


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (lambda mask: math.nan, "NaN with the real environment driving every step"),
        (
            lambda mask: math.inf if mask.sum() == 50 else mask[3],
            "inf with the model driving 50 steps between 0 and 49",
        ),
        (lambda mask: None, "one number, not NoneType"),
        (lambda mask: 1 / 0, r"raised ZeroDivisionError.*test_search.py"),
        (lambda mask: next(COUNTER), "The same rollout returned"),
    ],
)
def test_a_broken_value_function_is_explained(value, message):
    with pytest.raises(InputError, match=message):
        attribute(value, 100)


@pytest.mark.parametrize(
    "options",
    [
        {"horizon": 0},
        {"horizon": 1e3},
        {"horizon": 10**12},
        {"method": "bissect"},
        {"budget": 1},
        {"tolerance": math.nan},
        {"candidates": [100]},
        {"candidates": [True, False]},
        {"seed": -1},
    ],
)
def test_bad_options_are_refused_before_any_rollout(options):
    value = Planted(*lone(1))
    with pytest.raises(InputError):
        attribute(value, **{"horizon": 100, **options})
    assert value.calls == 0
