"""Mechanisms that are fitted to pairs, against simulations whose noise is known."""

import itertools
import json
from collections import Counter

import numpy as np
import pytest

from mvalign import InputError
from mvalign.causal import CausalModel, Variable, counterfactuals, distribution
from mvalign.causal.fit import Observed, fit
from mvalign.causal.mixture import Mixture

OFFERS = ("discount", "gift", "none")


def fitted(law, count, causes=None, number=False, seed=0):
    """`law` gives y from a seed and the causes' values. A pair sets one cause to another of its values."""
    random, causes, worlds, intervened = np.random.default_rng(seed), causes or {"offer": OFFERS}, [], []
    varied = [name for name in causes if not name.startswith("fixed")]
    for unit in range(count):
        first = {name: values[random.integers(len(values))] for name, values in causes.items()}
        name = varied[random.integers(len(varied))]
        others = [value for value in causes[name] if value != first[name]]
        for state in first, first | {name: others[random.integers(len(others))]}:
            worlds.append(state | {"y": law(np.random.default_rng([seed, unit]), **state)})
        intervened += ["", name]
    table = {}
    for name in [*causes, "y"]:
        column, was_set = np.array([world[name] for world in worlds]), np.array(intervened) == name
        values, codes = np.unique(column, return_inverse=True)
        continuous = number if name == "y" else column.dtype == float
        table[name] = Observed((), column, was_set) if continuous else Observed(tuple(map(str, values)), codes, was_set)
    contrasts = np.arange(len(worlds)).reshape(-1, 2)
    return fit(table, [(name, "y") for name in causes], smooth=True, contrasts=contrasts)


def answers(model, factual, **do):
    return {world.state["y"]: world.probability for world in counterfactuals(model, factual, do)}


def price(random, offer):
    return random.integers(5, 21) - 3 * (offer == "discount")


@pytest.fixture(scope="module")
def shop():
    return fitted(price, 30)


def test_what_never_changed_stays_and_what_always_shifted_shifts(shop):
    for base, (offer, other) in itertools.product(range(5, 21), itertools.permutations(OFFERS, 2)):
        before, after = (str(base - 3 * (one == "discount")) for one in (offer, other))
        if {before, after, str(base)} <= set(shop["y"].values):
            assert answers(shop, {"offer": offer, "y": before}, offer=other) == {after: 1}


@pytest.mark.parametrize(
    ("law", "expected"),
    [
        (price, 7.37),
        (lambda random, offer: random.uniform(5, 20) - 3 * (offer == "discount"), 7.37),
        (lambda random, offer: random.uniform(5, 20) * (0.9 if offer == "discount" else 1), 9.333),
    ],
)
def test_a_number_shifts_or_scales_exactly(law, expected):
    model = fitted(law, 12, number=True)
    assert answers(model, {"offer": "none", "y": 10.37}, offer="discount") == {expected: 1}
    assert answers(model, {"offer": "discount", "y": expected}, offer="gift") == {10.37: 1}
    assert answers(model, {"offer": "none", "y": 1e-3 + np.pi}, offer="gift") == {1e-3 + np.pi: 1}


def test_a_number_follows_a_cause_that_no_pair_sets_and_one_beyond_its_range():
    def law(random, x, fixed):
        return random.normal() + 2 * x + 5 * (fixed == "b")

    model = fitted(law, 100, {"x": np.linspace(0, 1, 50), "fixed": "ab"}, number=True)
    factual = {"x": 0.5, "fixed": "a", "y": 1.0}
    assert answers(model, factual, x=3) == {6: 1}
    assert list(answers(model, factual, fixed="b")) == pytest.approx([6], abs=0.5)


def test_a_number_that_the_pairs_leave_open_says_so(tmp_path):
    def law(random, offer):
        return random.uniform(5, 20) - random.uniform(1, 5) * (offer == "discount")

    fitted(law, 200, number=True).save(tmp_path / "causal.json")
    model = CausalModel.load(tmp_path / "causal.json")
    ((value, probability),) = answers(model, {"offer": "none", "y": 12}, offer="discount").items()
    assert value == pytest.approx(9, abs=0.3)
    assert probability == pytest.approx(2 * 0.02 * model["y"].span / 4, abs=0.08)
    assert answers(model, {"offer": "none", "y": 12}, offer="gift") == {12: 1}


def test_a_category_that_the_pairs_leave_open_says_so():
    def coupon(random, offer):
        return random.integers(5, 13) - 3 * (offer == "discount") * (random.random() < 0.7)

    def lottery(random, offer):
        return random.integers(4, size=3)[OFFERS.index(offer)]

    model = fitted(coupon, 400)
    assert answers(model, {"offer": "none", "y": 9}, offer="discount") == pytest.approx({"6": 0.7, "9": 0.3}, abs=0.06)
    assert answers(model, {"offer": "none", "y": 9}, offer="gift") == {"9": 1}
    found = answers(fitted(lottery, 400), {"offer": "none", "y": 1}, offer="gift")
    assert found == pytest.approx(dict.fromkeys("0123", 0.25), abs=0.1)


def test_an_offer_that_no_pair_has_is_in_doubt():
    codes = np.array([[base + 3, base] for base in range(5)] * 4).ravel()
    table = {
        "offer": Observed(("discount", "new", "none"), np.tile([2, 0], 20), np.tile([False, True], 20)),
        "y": Observed(tuple("01234567"), codes, np.zeros(40, bool)),
    }
    model = fit(table, [("offer", "y")], contrasts=np.arange(40).reshape(-1, 2))
    assert answers(model, {"offer": "none", "y": 4}, offer="discount") == {"1": 1}
    assert answers(model, {"offer": "none", "y": 4}, offer="new") == pytest.approx({"1": 0.5, "4": 0.5})


def test_a_category_shifts_where_a_number_is_among_its_parents(tmp_path):
    def law(random, offer, hour):
        return price(random, offer)

    fitted(law, 60, {"offer": OFFERS, "hour": np.linspace(0, 24, 99)}).save(tmp_path / "causal.json")
    model, factual = CausalModel.load(tmp_path / "causal.json"), {"offer": "none", "hour": 3, "y": 12}
    assert answers(model, factual, hour=20)["12"] > 0.8
    assert answers(model, factual, offer="discount")["9"] > 0.8


@pytest.mark.parametrize("seed", range(3))
def test_random_true_models_are_recovered(seed):
    """Each state of two causes has any function of a hidden value, and one of them shows that value."""
    random, causes = np.random.default_rng(seed), {"a": range(3), "b": range(2)}
    functions = random.integers(4, size=(3, 2, 4))
    functions[0, 0] = random.permutation(4)
    model = fitted(lambda random, a, b: "wxyz"[functions[a, b, random.integers(4)]], 400, causes, seed=seed)
    errors = []
    for a, b, hidden, other in itertools.product(range(3), range(2), range(4), range(3)):
        alike = functions[a, b] == functions[a, b, hidden]
        true = Counter("wxyz"[code] for code in functions[other, b, alike])
        found = answers(model, {"a": a, "b": b, "y": "wxyz"[functions[a, b, hidden]]}, a=other)
        errors.append(sum(abs(true[value] / alike.sum() - found.get(value, 0)) for value in "wxyz") / 2)
    assert np.mean(errors) < 0.05


def test_pairs_that_bear_out_the_order_of_the_values_leave_a_table():
    chances = np.array([[0.6, 0.3, 0.1], [0.2, 0.3, 0.5], [0.2, 0.3, 0.5]])
    model = fitted(lambda random, offer: np.searchsorted(chances[OFFERS.index(offer)].cumsum(), random.random()), 500)
    assert isinstance(model["y"], Variable)
    assert model["y"].table == pytest.approx(chances, abs=0.06)
    assert answers(model, {"offer": "gift", "y": 1}, offer="none") == {"1": 1}


def test_a_few_noisy_pairs_do_no_harm():
    random, edges = np.random.default_rng(0), tuple(np.linspace(-1.5, 1.5, 7))
    x = random.normal(size=(2100, 2))
    cause, effect = np.digitize([x, x + 0.4 * random.normal(size=(2100, 1))], edges)
    table = {
        name: Observed(tuple("abcdefgh"), codes[:100].ravel(), np.tile([False, name == "x"], 100), edges)
        for name, codes in (("x", cause), ("y", effect))
    }
    right = []
    for contrasts in (), np.arange(200).reshape(-1, 2):
        variable = fit(table, [("x", "y")], smooth=True, contrasts=contrasts)["y"]
        joint = variable.joint({"x": cause[100:, 0], "y": effect[100:, 0]}, {"x": cause[100:, 1]})
        right.append(np.mean(joint.argmax(1) == effect[100:, 1]))
    assert right[1] >= right[0] - 0.02


def test_a_mixture_answers_as_its_own_noise_does():
    random = np.random.default_rng(0)
    cause = Variable("x", ("a", "b", "c"), (), np.full(3, 1 / 3))
    tables = random.dirichlet(np.ones(3), (3, 2))
    model = CausalModel([cause, Mixture("y", ("0", "1", "2"), ("x",), tables, np.array([0.3, 0.7]), redrawn=0.4)])
    noise = model.noise(40_000)
    before, after = (model.solve(noise, {"x": value})[:, 1] for value in "ab")
    expected = np.bincount(after[before == 1]) / np.sum(before == 1)
    assert answers(model, {"x": "a", "y": 1}, x="b") == pytest.approx(dict(zip("012", expected, strict=True)), abs=0.02)
    assert distribution(model, ["y"], {"x": "b"}, {"x": ("a",), "y": ("1",)}) == pytest.approx(expected, abs=0.02)


def test_a_saved_mixture_is_the_same_model(shop, tmp_path):
    shop.save(tmp_path / "causal.json")
    loaded, noise = CausalModel.load(tmp_path / "causal.json"), shop.noise(200)
    assert loaded.to_json() == shop.to_json()
    assert loaded.to_json()["format"] == 3
    assert np.array_equal(loaded.solve(noise), shop.solve(noise))
    low, high = loaded["y"].abduct(loaded.worlds(loaded.solve(noise)))
    assert ((low <= noise[:, 1]) & (noise[:, 1] <= high)).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"weights": [1]}, "a weight for each table"),
        ({"weights": [0.5, 0.6]}, "weights that sum to 1"),
        ({"redrawn": 2}, "from 0 to 1"),
        ({"tables": [[0, 1], [0]]}, "needs 2 rows"),
        ({"cuts": {}}, "or cuts"),
        ({"cuts": {"x": [2, 1]}, "tables": [[0, 1, 0]] * 2}, "rising cuts"),
    ],
)
def test_a_faulty_mixture_is_refused(tmp_path, change, message):
    entry = {"name": "y", "values": [0, 1], "parents": "x", "cuts": {"x": [1]}}
    entry |= {"weights": [0.5, 0.5], "tables": [[0, 1], [1, 0]]}
    (tmp_path / "causal.json").write_text(json.dumps({"variables": [{"name": "x", "range": [0, 3]}, entry | change]}))
    with pytest.raises(InputError, match=message):
        CausalModel.load(tmp_path / "causal.json")
