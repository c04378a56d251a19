"""The likeliest counterfactual where many effects are in doubt, and the smoothing of counted tables."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mvalign import InputError
from mvalign.causal import CausalModel, Number, Variable, counterfactual, counterfactuals
from mvalign.causal.fit import Observed, fit
from mvalign.causal.formula import Formula, Term
from mvalign.causal.variable import Logistic

BIT = ("0", "1")
CAUSE = Variable("cause", BIT, (), np.array([0.5, 0.5]))


def follower(name, *parents):
    """It follows its first parent 3 times in 5."""
    rows = np.array([[0.9, 0.1], [0.36, 0.64]]).reshape(2, *[1] * (len(parents) - 1), 2)
    return Variable(name, BIT, parents, np.broadcast_to(rows, (2,) * (len(parents) + 1)))


def likeliest(variables):
    model = CausalModel([CAUSE, *variables])
    return next(counterfactuals(model, dict.fromkeys(model.names, "0"), {"cause": 1}))


def test_a_hundred_noisy_effects():
    found = likeliest(follower(f"e{index}", "cause") for index in range(100))
    assert set(found.state.values()) == {"1"}
    assert found.probability == pytest.approx(0.6**100)


def test_thirty_chains_whose_likeliest_first_step_is_the_wrong_one():
    names = [["cause", *(f"e{chain}_{link}" for link in range(4))] for chain in range(30)]
    found = likeliest(follower(effect, cause) for chain in names for cause, effect in itertools.pairwise(chain))
    assert {name for name, value in found.state.items() if value == "1"} == {"cause"}
    assert found.probability == pytest.approx(0.4**30)


def test_what_is_too_wide_is_refused_with_the_limit():
    first = [follower(f"a{index}", "cause") for index in range(24)]
    second = [follower(f"b{i}_{j}", f"a{i}", f"a{j}") for i, j in itertools.combinations(range(24), 2)]
    with pytest.raises(InputError, match="over 1,000,000 joint states"):
        likeliest(first + second)


def random_model(random):
    variables = [CAUSE]
    for index in range(6):
        parents = [one for one in variables if random.random() < 0.5]
        name, names = f"v{index}", tuple(one.name for one in parents)
        terms = [Term(), *(Term(where={one.name: 1}) if one.values else Term((one.name,)) for one in parents)]
        if random.random() < 0.25:
            variables.append(Number(name, (-9, 9), names, centre=Formula(terms, random.normal(size=len(terms)))))
        elif all(one.values for one in parents):
            table = random.dirichlet([0.7] * 3, [len(one.values) for one in parents])
            variables.append(Variable(name, ("a", "b", "c"), names, table))
        else:
            variables.append(Logistic(name, BIT, names, Formula(terms, random.normal(size=(len(terms), 2)))))
    return CausalModel(variables)


@given(st.integers(0, 10**6), st.sampled_from([0, 3]))
def test_elimination_agrees_with_enumeration(seed, patience):
    model = random_model(np.random.default_rng(seed))
    factual = model.decode(model.sample(1, seed, {"cause": 0})[0])
    enumerated = list(counterfactuals(model, factual, {"cause": 1}))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(counterfactual, "PATIENCE", patience)
        eliminated = list(counterfactuals(model, factual, {"cause": 1}))
    assert [one.state for one in eliminated] == [one.state for one in enumerated]
    assert [one.probability for one in eliminated] == pytest.approx([one.probability for one in enumerated])
    assert sum(one.probability for one in eliminated) == pytest.approx(1)


def observed(codes, count, edges=()):
    return Observed(tuple(map(str, range(count))), np.asarray(codes, int), np.zeros(len(codes), bool), edges)


def test_the_tails_of_ranges_are_rare_and_not_impossible():
    random = np.random.default_rng(0)
    x = random.normal(size=20_000)
    edges = tuple(np.linspace(-1.5, 1.5, 7))
    cause, effect = (np.searchsorted(edges, values) for values in (x, x + 0.25 * random.normal(size=len(x))))
    table = {"x": observed(cause, 8, edges), "y": observed(effect, 8, edges)}
    counted, smooth = (fit(table, [("x", "y")], np.arange(len(x)) < 1000, smooth=s)["y"].table for s in (False, True))
    assert (counted[cause, effect] == 0).sum() > 10
    assert (smooth[cause, effect] > 0).all()
    assert np.abs(smooth - counted).max() < 0.01


def test_rules_that_always_held_stay_rules():
    random = np.random.default_rng(0)
    shield, weapon = random.integers(2, size=300), random.choice(3, 300, p=[0.8, 0.19, 0.01])
    blocks = shield * random.integers(2, size=300)
    table = {"shield": observed(shield, 2), "weapon": observed(weapon, 3), "blocks": observed(blocks, 2)}
    table["hurt"] = observed((1 - blocks) * (weapon > 0), 2)
    edges = [("shield", "blocks"), ("weapon", "blocks"), ("blocks", "hurt"), ("weapon", "hurt")]
    model = fit(table, edges, smooth=True)
    assert not model["blocks"].table[0, :, 1].any()  # Also with the weapon that hardly a row has.
    assert model["blocks"].table[1].all()
    assert np.array_equal(model["hurt"].table, fit(table, edges)["hurt"].table)
