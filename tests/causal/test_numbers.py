"""Mechanisms with numbers: their laws, and fitted ones against simulations whose noise is known."""

import functools
import json

import numpy as np
import pytest
from scipy import integrate, special

from mvalign import InputError
from mvalign.causal import CausalModel, counterfactuals, distribution
from mvalign.causal.fit import Observed, fit

WORLDS = {
    "linear": lambda x, z, k, u: 3 + 2 * x - z + 0.5 * special.ndtri(u),
    "skewed noise": lambda x, z, k, u: np.sin(2 * x) - 0.5 * np.log(u),
    "bounded": lambda x, z, k, u: 64 + 191 * special.expit(2 * x - 1 + 0.7 * special.ndtri(u)),
    "positive": lambda x, z, k, u: np.exp(0.8 * x + 0.3 * k + 0.4 * special.ndtri(u)),
    "a spread that grows": lambda x, z, k, u: x**2 + np.exp(0.5 * x) * (u - 0.5),
    "interactions": lambda x, z, k, u: x * z + (k == 2) * x + 0.3 * special.ndtri(u),
    "no noise": lambda x, z, k, u: 2 * x + k,
}
MANY = {"skewed noise": 10_000, "bounded": 3000}
"""The rows that a law needs, where 2,000 are too few."""


def causes(rows, seed):
    random = np.random.default_rng(seed)
    return random.uniform(-2, 2, rows), random.normal(size=rows), random.integers(3, size=rows), random.random(rows)


@functools.cache
def fitted(law, rows, values=()):
    x, z, k, u = causes(rows, 0)
    never = np.zeros(rows, bool)
    table = {"x": Observed((), x, never), "z": Observed((), z, never), "k": Observed(("a", "b", "c"), k, never)}
    return fit(table | {"y": Observed(values, law(x, z, k, u), never)}, [("x", "y"), ("z", "y"), ("k", "y")])


def error(law, model):
    """Of do(x), on new worlds, as a share of how far it moves y."""
    (x, z, k, u), other = causes(200, 1), causes(200, 2)[0]
    y, true = law(x, z, k, u), law(other, z, k, u)
    found = model["y"].predict({"x": x, "z": z, "k": k, "y": y}, {"x": other, "z": z, "k": k})
    return np.abs(found - true).mean() / np.abs(y - true).mean()


@pytest.mark.parametrize("name", WORLDS)
def test_fitted_counterfactuals_converge_to_the_true_ones(name):
    sizes = 150, MANY.get(name, 2000)
    few, many = (error(WORLDS[name], fitted(WORLDS[name], rows)) for rows in sizes)
    assert few < 0.3
    assert many < 0.05
    assert many <= few / 2 + 1e-6


@pytest.fixture(scope="module", params=["bounded", "positive", "a spread that grows"])
def model(request):
    return fitted(WORLDS[request.param], MANY.get(request.param, 2000))


def test_an_empty_intervention_returns_the_factual_numbers_exactly(model):
    for codes in model.sample(50):
        state = model.decode(codes)
        for do in {}, {"x": state["x"]}, {"k": state["k"]}:
            assert [(one.state, one.probability) for one in counterfactuals(model, state, do)] == [(state, 1)]


def test_a_mechanism_keeps_the_order_of_its_noise_and_abducts_it(model):
    noise = np.linspace(1e-6, 1 - 1e-6, 500)
    for x in -3, -0.5, 1.9:
        parents = {"x": x, "z": 0.3, "k": 1}
        values = model["y"].forward(parents, noise)
        assert (np.diff(values) > 0).all()
        assert model["y"].abduct(parents | {"y": values})[0] == pytest.approx(noise, abs=1e-7)


def test_the_density_is_the_slope_of_the_noise(model):
    parents = {"x": 0.4, "z": 0.0, "k": 2}
    values = np.linspace(*model["y"].forward(parents, np.array([0.1, 0.8])), 20_000)
    assert integrate.trapezoid(model["y"].density(parents | {"y": values}), values) == pytest.approx(0.7, abs=1e-3)


def test_counterfactuals_are_what_the_same_noise_gives(model):
    noise = model.noise(30, 3)
    for before, after in zip(model.solve(noise), model.solve(noise, {"x": 1.5, "k": "c"}), strict=True):
        (found,) = counterfactuals(model, model.decode(before), {"x": 1.5, "k": "c"})
        assert found.state == pytest.approx(model.decode(after))


def test_a_saved_model_is_the_same_model(model, tmp_path):
    model.do({"z": 0.25}).save(tmp_path / "causal.json")
    assert json.loads((tmp_path / "causal.json").read_text())["format"] == 2
    assert np.array_equal(CausalModel.load(tmp_path / "causal.json").sample(50), model.sample(50, do={"z": 0.25}))


def test_noise_given_a_number_has_that_number_and_likely_causes():
    model = fitted(WORLDS["bounded"], 3000)
    x, *_, y = model.solve(model.noise(200, given={"y": (240.0,)})).T
    assert y == pytest.approx(240)
    assert np.median(x) == pytest.approx(1.6, abs=0.2)


def test_a_value_past_a_bound_still_has_a_counterfactual():
    model = fitted(WORLDS["bounded"], 3000)
    (found,) = counterfactuals(model, {"x": 2, "z": 0, "k": "a", "y": 300}, {"x": -2})
    assert 64 < found.state["y"] < 160


def test_a_category_with_a_numeric_parent_converges_and_a_threshold_stays_sharp():
    def chance(x):
        return special.expit(2 - 3 * x**2)

    model = fitted(lambda x, z, k, u: (u > 1 - chance(x)).astype(int), 3900, ("0", "1"))
    x = np.linspace(-1.9, 1.9, 40)
    assert np.abs(model["y"].chances({"x": x, "z": 0.0, "k": 0})[:, 1] - chance(x)).mean() < 0.025
    found = {
        one.state["y"]: one.probability
        for one in counterfactuals(model, {"x": 0, "z": 0, "k": "a", "y": 1}, {"x": 0.8})
    }
    assert found["1"] == pytest.approx(chance(0.8) / chance(0), abs=0.06)
    adult = fitted(lambda x, z, k, u: (x > 0.5).astype(int), 500, ("0", "1"))
    assert adult["y"].chances({"x": np.array([0.3, 0.7]), "z": 0.0, "k": 0})[:, 1] == pytest.approx([0, 1], abs=1e-3)
    with pytest.raises(InputError, match="Estimate it with"):
        distribution(adult, ["y"])


@pytest.mark.parametrize("rows", [2, 3, 7, 45])
@pytest.mark.parametrize("law", [WORLDS["linear"], lambda x, z, k, u: np.round(x) + (np.arange(len(x)) == 0) * 9.0])
def test_a_few_rows_or_many_ties_give_a_usable_mechanism(law, rows):
    model = fitted(law, rows)
    assert np.isfinite(model.sample(100, do={"x": 1})).all()


def test_the_size_of_a_unit_does_not_matter():
    x, _, _, u = causes(200, 0)
    y, never, found = WORLDS["bounded"](x, 0, 0, u), np.zeros(200, bool), []
    for unit, zero in (1, 0), (1e-9, 0), (1e6, 1e9):
        table = {"x": Observed((), zero + unit * x, never), "y": Observed((), zero + unit * y, never)}
        factual = {"x": zero + unit * 0.1, "y": zero + unit * 130}
        state = next(counterfactuals(fit(table, [("x", "y")]), factual, {"x": zero + unit})).state
        found.append((state["y"] - zero) / unit)
    assert found == pytest.approx([found[0]] * 3, rel=1e-3)


HAND_WRITTEN = [
    {"name": "dose", "range": [0, 10], "bounds": [0, 10]},
    {"name": "ill", "values": [0, 1], "parents": "dose", "odds": [{"weight": [0, -1], "times": "dose"}]},
    {
        "name": "fever",
        "range": [36, 41],
        "parents": ["dose", "ill"],
        "centre": [{"weight": 37}, {"weight": 2, "where": {"ill": 1}}, {"weight": -0.1, "above": {"dose": 5}}],
    },
]


def load(tmp_path, variables):
    (tmp_path / "causal.json").write_text(json.dumps({"format": 2, "variables": variables}))
    return CausalModel.load(tmp_path / "causal.json")


def test_a_file_written_by_hand(tmp_path):
    worlds = list(counterfactuals(load(tmp_path, HAND_WRITTEN), {"dose": 0, "ill": 1, "fever": "39,5"}, {"dose": 7}))
    assert [one.state["fever"] for one in worlds] == pytest.approx([37.3, 39.3])
    assert worlds[1].probability == pytest.approx(special.expit(-7) / 0.5)


@pytest.mark.parametrize(
    ("place", "change", "message"),
    [
        (0, {"range": [3, 3]}, "two rising numbers"),
        (0, {"bounds": [1, None]}, "inside its bounds"),
        (0, {"residuals": [1, 1]}, "residuals, rising"),
        (0, {"values": ["a"]}, "not both"),
        (1, {"table": [[0.5, 0.5]]}, "odds in place of a table"),
        (1, {"odds": [{"weight": 1}]}, "needs 2 weights"),
        (2, {"centre": [{"weight": 1, "times": "ill"}]}, "ill to be a number"),
        (2, {"centre": [{"weight": 1, "where": {"ill": "maybe"}}]}, "maybe"),
        (2, {"parents": ["ill"]}, "among its parents"),
        (2, {"centre": [{"weight": 1, "tims": "dose"}]}, "tims"),
    ],
)
def test_a_faulty_file_is_refused_by_its_fault(tmp_path, place, change, message):
    variables = list(HAND_WRITTEN)
    variables[place] = variables[place] | change
    with pytest.raises(InputError, match=message):
        load(tmp_path, variables)


@pytest.mark.parametrize("given", ["high", "nan", "inf", "1e999", "", None, True])
def test_only_a_finite_number_is_a_number(tmp_path, given):
    with pytest.raises(InputError, match="dose is a number"):
        load(tmp_path, HAND_WRITTEN).resolve({"dose": given})
