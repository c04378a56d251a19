import json

import networkx
import numpy as np
import pytest

from mvalign import InputError
from mvalign.causal import CausalModel, Variable
from mvalign.causal.fit import Observed, fit, read_edges

BITS = ("0", "1")


def observed(codes, was_set=None, values=BITS):
    return Observed(values, np.array(codes), np.zeros(len(codes), bool) if was_set is None else np.array(was_set, bool))


def test_kernels_are_recovered_from_rows_that_interventions_would_bias():
    kernel = np.random.default_rng(0).dirichlet(np.ones(2), (2, 3))
    a, b = Variable("a", BITS, (), np.array([0.3, 0.7])), Variable("b", ("x", "y", "z"), (), np.array([0.2, 0.3, 0.5]))
    truth = CausalModel([a, b, Variable("c", BITS, ("a", "b"), kernel)])
    settings = [{}, {"a": "0"}, {"c": "1"}]
    codes = np.concatenate([truth.sample(20_000, seed, do) for seed, do in enumerate(settings)])
    table = {
        name: Observed(truth[name].values, codes[:, column], np.repeat([name in do for do in settings], 20_000))
        for name, column in truth.columns.items()
    }
    fitted = fit(table, [("a", "c"), ("b", "c")])
    for name in truth.names:
        assert fitted[name].parents == truth[name].parents
        assert np.allclose(fitted[name].table, truth[name].table, atol=0.02)


def test_a_rule_stays_a_rule_and_unseen_parents_take_after_their_neighbours():
    table = {"a": observed([0, 0, 1]), "b": observed([0, 0, 1], values=("x", "y", "z")), "c": observed([0, 0, 1])}
    kernel = fit(table, [("a", "c"), ("b", "c")])["c"].table
    assert np.allclose(kernel[..., 1], [[0, 1 / 3, 0], [1 / 3, 1, 1]])


def test_a_variable_that_was_always_set_is_uniform():
    assert fit({"a": observed([1, 1], [1, 1])})["a"].table.tolist() == [0.5, 0.5]


def test_cycles_and_vast_tables_are_refused():
    table = {f"v{number}": observed([0, 1]) for number in range(40)}
    for edges in [("v0", "v0")], [("v0", "v1"), ("v1", "v0")]:
        with pytest.raises(InputError, match="cycle"):
            fit(table, edges)
    with pytest.raises(InputError, match="fewer parents"):
        fit(table, [(name, "v0") for name in table if name != "v0"])


PAPER = {
    "nodes": [{"id": "a"}, {"id": "b"}, {"id": "N", "exogenous": True}],
    "links": [{"source": cause, "target": effect, "type": "directed"} for cause, effect in ("ab", "Na", "Nb")],
}


@pytest.mark.parametrize(
    "graph",
    [
        PAPER,
        networkx.node_link_data(networkx.DiGraph([("a", "b")]), edges="edges"),
        {"nodes": [{"id": "b"}, {"id": "a"}], "links": [{"source": 1, "target": 0}]},
        {"edges": [["a", "b"]]},
    ],
)
def test_node_link_graphs_in_their_spellings(tmp_path, graph):
    (tmp_path / "graph.json").write_text(json.dumps(graph))
    assert read_edges(tmp_path / "graph.json") == [("a", "b")]


@pytest.mark.parametrize("graph", [[], {}, {"links": [{"source": "a"}]}, {"links": [3]}, PAPER | {"directed": False}])
def test_what_is_no_directed_graph_is_refused_by_name(tmp_path, graph):
    (tmp_path / "graph.json").write_text(json.dumps(graph))
    with pytest.raises(InputError, match=r"graph\.json"):
        read_edges(tmp_path / "graph.json")
