import json
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mvalign import InputError
from mvalign.causal import CausalModel, Variable, counterfactuals, distribution
from mvalign.game.rules import BATTLE

GRID = 4
seeds = st.integers(0, 10**6)


def random_model(seed, count=5):
    """Probabilities are quarters, so the midpoints of a grid enumerate the noise exactly."""
    random, variables = np.random.default_rng(seed), []
    for index in range(count):
        parents = [v for v in variables if random.random() < 0.6]
        size = int(random.integers(2, 4))
        table = random.multinomial(GRID, np.ones(size) / size, [len(p.values) for p in parents]) / GRID
        variables.append(Variable(f"v{index}", tuple("abc"[:size]), tuple(p.name for p in parents), table))
    noise = (np.indices([GRID] * count).reshape(count, -1).T + 0.5) / GRID
    do = {f"v{index}": str(random.choice(["a", "b"])) for index in random.choice(count, 2)}
    return CausalModel(variables[::-1]), noise, do


@given(seeds)
def test_counterfactuals_equal_enumeration_of_the_noise(seed):
    model, noise, do = random_model(seed)
    worlds = model.solve(noise)
    factual = worlds[seed % len(worlds)]
    expected = Counter(map(tuple, model.solve(noise[(worlds == factual).all(1)], do)))
    found = list(counterfactuals(model, model.decode(factual), do))
    assert {tuple(model.encode(c.state)): c.probability for c in found} == pytest.approx(
        {world: count / expected.total() for world, count in expected.items()}
    )
    assert [c.probability for c in found] == sorted((c.probability for c in found), reverse=True)


@given(seeds)
def test_queries_across_worlds_equal_enumeration_of_the_noise(seed):
    model, noise, do = random_model(seed)
    worlds = model.solve(noise)
    state = model.decode(worlds[seed % len(worlds)])
    event = {name: (state[name],) for name in ("v1", "v4")}
    after = model.solve(noise[model.occurs(event, worlds)], do)
    found = distribution(model, ["v4", "v2"], do, event)
    expected = np.zeros_like(found)
    np.add.at(expected, (after[:, model.columns["v4"]], after[:, model.columns["v2"]]), 1 / len(after))
    assert found == pytest.approx(expected)


@given(seeds)
def test_do_returns_a_new_model_and_leaves_non_descendants_alone(seed):
    model, noise, do = random_model(seed)
    before, after = model.solve(noise), model.do(do).solve(noise)
    assert (after == model.solve(noise, do)).all()
    untouched = [model.columns[name] for name in set(model.names) - model.descendants(do) - set(do)]
    assert (after[:, untouched] == before[:, untouched]).all()


def test_a_value_that_the_rules_could_not_give_stays_set():
    start = BATTLE.decode(BATTLE.sample(1, do={"opponent_weapon": "long_sword", "shield": 1})[0])
    assert all(
        c.state["opponent_has_shield"] == "1" for c in counterfactuals(BATTLE, start, {"opponent_weapon": "bow"})
    )


@pytest.mark.parametrize("value", [1, True, "1", "1.0", " TRUE ", "yes", np.int64(1), np.True_])
def test_values_may_be_typed_or_spelt(value):
    assert BATTLE.resolve({"Shield": value}) == {"opponent_has_shield": "1"}


def test_a_number_falls_into_its_bin():
    age = Variable("age", ("young", "old"), (), np.array([0.5, 0.5]), edges=(40.0,))
    assert [age.resolve(value) for value in (39.5, 40, "old")] == ["young", "old", "old"]


@pytest.mark.parametrize(
    ("settings", "hint"),
    [
        ({"sheild": 1}, "Did you mean shield"),
        ({"player_weapon": "dager"}, "Did you mean dagger"),
        ({"shield": 2}, "Choose from 0, 1"),
        ({"shield": 1, "opponent_has_shield": 0}, "both 1 and 0"),
    ],
)
def test_a_misspelling_names_the_nearest(settings, hint):
    with pytest.raises(InputError, match=hint):
        BATTLE.resolve(settings)


def test_a_saved_model_loads_whole(tmp_path):
    BATTLE.save(tmp_path / "causal.json")
    loaded = CausalModel.load(tmp_path / "causal.json")
    assert loaded.to_json() == BATTLE.to_json()
    assert loaded.statements == BATTLE.statements
    assert (loaded.sample(500) == BATTLE.sample(500)).all()


def coin(name, parents=(), table=([0.5, 0.5],)):
    return {"name": name, "values": [0, 1], "parents": parents, "table": table}


@pytest.mark.parametrize(
    ("data", "hint"),
    [
        ({"variables": [coin("a", ["b"], [0, 1]), coin("b", ["a"], [0, 1])]}, "cycle"),
        ({"variables": [coin("a", table=[[0.5, 0.6]])]}, "sum to 1"),
        ({"variables": [coin("a", table=[[float("nan"), 1]])]}, "not a number"),
        ({"variables": [coin("a", table=["a and b"])]}, "Unknown value"),
        ({"variables": [coin("a"), coin("b", ["a"])]}, "needs 2 rows"),
        ({"variables": [coin("a", ["c"])]}, "Unknown parent"),
        ({"variables": [coin("a"), coin("a")]}, "same name"),
        ({"variables": [{"name": "a"}]}, "missing"),
        ({"variables": 3}, "not a causal model"),
        ({"format": 4, "variables": []}, "format version 4"),
        ([], "JSON object"),
    ],
)
def test_a_broken_file_is_refused_by_name(tmp_path, data, hint):
    (tmp_path / "causal.json").write_text(json.dumps(data))
    with pytest.raises(InputError, match=rf"causal\.json.*{hint}"):
        CausalModel.load(tmp_path / "causal.json")
