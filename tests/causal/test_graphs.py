import json
from itertools import combinations
from random import Random
from xml.etree import ElementTree

import networkx as nx
import numpy as np
import pytest

from mvalign import InputError
from mvalign.causal import CausalModel, Number, Statement, Variable, graphs
from mvalign.causal.graphs_folder import write_graphs
from mvalign.game import BATTLE

y0 = pytest.importorskip("y0.dsl")


def random_dag(seed):
    dice = Random(seed)
    names = dice.sample("ABCDEFGH", dice.randint(4, 8))
    graph = nx.DiGraph(pair for pair in combinations(names, 2) if dice.random() < 0.35)
    graph.add_nodes_from(names)
    return graph, dice.sample(names, dice.randint(3, len(names))), dice


def parts(graph):
    """The variables, the edges between them, and the children of each latent."""
    latents = {node for node, latent in graph.nodes(data="exogenous") if latent}
    edges = {edge for edge in graph.edges if edge[0] not in latents}
    return set(graph) - latents, edges, {frozenset(graph[node]) for node in latents}


def mixed(graph):
    """As y0 holds a graph: a latent is a bidirected edge between each two of its children."""
    nodes, edges, faces = parts(graph)
    return nodes, edges, {frozenset(pair) for face in faces for pair in combinations(face, 2)}


def to_y0(graph):
    from y0.graph import NxMixedGraph

    nodes, edges, pairs = mixed(graph)
    return NxMixedGraph.from_str_edges(
        nodes=sorted(nodes), directed=sorted(edges), undirected=[sorted(p) for p in pairs]
    )


def from_y0(graph, do):
    def name(node):
        return graphs.subscripted(node.name, do) if isinstance(node, y0.CounterfactualVariable) else node.name

    edges = {(name(source), name(target)) for source, target in graph.directed.edges}
    return set(map(name, graph.nodes())), edges, {frozenset(map(name, pair)) for pair in graph.undirected.edges}


def y0_marginal(graph, keep):
    from y0.algorithm.simplify_latent import simplify_latent_dag

    theirs = nx.relabel_nodes(graph, y0.Variable)
    nx.set_node_attributes(theirs, {node: node.name not in keep for node in theirs}, "exogenous")
    before = None
    while before != (before := (set(theirs), set(theirs.edges))):
        simplify_latent_dag(theirs, tag="exogenous")
    return parts(nx.relabel_nodes(theirs, lambda node: node.name))


def assert_worlds_agree_with_y0(graph, do, given, asked):
    """y0 knows two values: the one that is set, and the other."""
    from y0.algorithm.identify.cg import World, make_counterfactual_graph, make_parallel_worlds_graph

    world = World(-y0.Variable(name) for name in do)
    assert mixed(graphs.parallel_worlds_graph(graph, do)) == from_y0(
        make_parallel_worlds_graph(to_y0(graph), {world}), do
    )
    ours, event = graphs.counterfactual_graph(graph, do, given, asked), {}
    for name in asked:  # y0 needs values here too, and takes equal ones as evidence. So those that can differ do.
        twin = graphs.subscripted(name, do) in ours
        event[y0.Variable(name) @ world] = -y0.Variable(name) if twin else +y0.Variable(name)
    for name, values in given.items():
        event[y0.Variable(name)] = -y0.Variable(name) if values == (do.get(name),) else +y0.Variable(name)
    theirs, consistent = make_counterfactual_graph(to_y0(graph), event)
    assert consistent
    assert mixed(ours) == from_y0(theirs, do)


def test_the_example_of_appendix_j5():
    margin = graphs.marginalised(nx.DiGraph([("A", "B"), ("H", "B"), ("H", "C")]), "ABC")
    assert graphs.node_link(margin) == {
        "nodes": [{"id": "A"}, {"id": "B"}, {"id": "C"}, {"id": "N_{B,C}", "exogenous": True}],
        "links": [
            {"source": "A", "target": "B", "type": "directed"},
            {"source": "N_{B,C}", "target": "B", "type": "directed"},
            {"source": "N_{B,C}", "target": "C", "type": "directed"},
        ],
    }


@pytest.mark.parametrize(("cause", "effect", "shared"), [("W", "S", "C"), ("S", "B", "CW"), ("B", "D", "CWS")])
def test_the_papers_shield_example(cause, effect, shared):
    """Section 3.1: weapon, shield, block and damage, with the controller and the video."""
    graph = nx.DiGraph(["WS", "SB", "BD", "CB", "CD", "WV", "SV", "BV", "DV"])
    do, given = {cause: "1"}, {cause: ("0",), effect: ("0",), "V": ("0",)}
    assert_worlds_agree_with_y0(graph, do, given, [effect, "V"])
    worlds = graphs.counterfactual_graph(graph, do, given, [effect, "V"])
    assert {name for name in graph if graphs.subscripted(name, do) not in worlds} == set(shared)


@pytest.mark.parametrize("mechanic", BATTLE.mechanics)
def test_the_battles_graphs_agree_with_y0(mechanic):
    margin = graphs.mechanic_graph(BATTLE, mechanic)
    assert parts(margin) == y0_marginal(graphs.causal_graph(BATTLE), parts(margin)[0])
    for statement in graphs.statements_of(BATTLE, mechanic):
        assert_worlds_agree_with_y0(margin, statement.do, statement.given, statement.then)


def test_random_graphs_agree_with_y0():
    for seed in range(200):
        graph, keep, dice = random_dag(seed)
        margin = graphs.marginalised(graph, keep)
        assert parts(margin) == y0_marginal(graph, keep), seed
        do = dict.fromkeys(keep[: dice.randint(1, 2)], "1")
        # y0 misses that a confounded variable, seen to have the value that is set, agrees. The next test has that case.
        plain = set(do).difference(*parts(margin)[2])
        given = {name: (dice.choice("01"),) if name in plain else ("0",) for name in keep if dice.random() < 0.5}
        assert_worlds_agree_with_y0(margin, do, given, keep[-1:])


def test_setting_what_was_seen_splits_nothing_downstream():
    margin = graphs.marginalised(nx.DiGraph(["HX", "HY", "XY"]), "XY")
    assert "Y_{X=1}" in graphs.counterfactual_graph(margin, {"X": "1"}, {"X": ("0",)}, "Y")
    assert "Y_{X=1}" not in graphs.counterfactual_graph(margin, {"X": "1"}, {"X": ("1",)}, "Y")


def test_variables_that_are_one_node_agree_in_sampled_worlds():
    graph, noise = graphs.causal_graph(BATTLE), BATTLE.noise(500)
    factual = BATTLE.solve(noise)
    for name in BATTLE.names:
        do = {name: BATTLE[name].values[1]}
        worlds = graphs.counterfactual_graph(graph, do, {}, BATTLE.names)
        single = [BATTLE.columns[other] for other in BATTLE.names if graphs.subscripted(other, do) not in worlds]
        assert len(single) == len(BATTLE.names) - 1 - len(BATTLE.descendants(do))
        assert (factual == BATTLE.solve(noise, do))[:, single].all()


def test_the_command_writes_each_graph_as_json_and_as_a_picture(cli, tmp_path):
    assert cli("graphs", "--out", tmp_path, "--mechanic", "Shield").code == 0
    assert cli("graphs", "--out", tmp_path, "--mechanic", "shield").code == 0
    assert len(list(tmp_path.rglob("*.json"))) == 2 + 2 * 3
    for path in tmp_path.rglob("*.json"):
        graph = nx.node_link_graph(json.loads(path.read_text()), directed=True, multigraph=False, edges="links")
        picture = ElementTree.parse(path.with_suffix(".svg"))
        assert nx.is_directed_acyclic_graph(graph)
        assert {title.text for title in picture.findall("{*}g/{*}title")} == set(graph)
        assert len(picture.findall("{*}path")) == graph.number_of_edges()
        boxes = [[float(box.get(key)) for key in ("x", "y", "width")] for box in picture.findall("{*}g/{*}rect")]
        for (x, y, width), (other_x, other_y, other_width) in combinations(boxes, 2):
            assert abs(y - other_y) >= 26 or x + width < other_x or other_x + other_width < x


@pytest.fixture
def users_model(tmp_path):
    odd = "<b>wet & \x01cold"
    variables = [
        Variable("rain", ("0", "1"), (), np.array([0.5, 0.5])),
        Variable(odd, ("0", "1"), ("rain",), np.eye(2)),
    ]
    statements = [Statement(name, "../up", "", {}, {"rain": "1"}, {odd: ("1",)}, "always") for name in ("a/b", "a?b")]
    CausalModel(variables, statements=statements).save(tmp_path / "causal.json")
    return tmp_path


def test_a_users_names_stay_text_and_inside_the_folder(cli, users_model):
    assert cli("graphs", "--causal", users_model, "--out", users_model / "out").code == 0
    assert {path.name for path in users_model.iterdir()} == {"causal.json", "out"}
    pictures = list(users_model.glob("out/**/*.svg"))
    assert len(pictures) == 2 + 2 * 2
    assert all(any("<b>wet &" in text for text in ElementTree.parse(path).getroot().itertext()) for path in pictures)


def test_a_users_own_question(cli, tmp_path):
    assert cli("graphs", "--out", tmp_path, "--keep", "opponent_is_hurt", "--set", "shield=1").code == 0
    assert {path.stem for path in tmp_path.iterdir()} == {"dag", "marginal", "parallel_worlds", "counterfactual"}
    link = {"source": "opponent_has_shield", "target": "opponent_is_hurt", "type": "directed"}
    assert link in json.loads((tmp_path / "marginal.json").read_text())["links"]


@pytest.mark.parametrize(
    ("causes", "words", "count", "note"),
    [
        ((), (), "1 graph ", "No variable of this model causes another"),
        ((), ("--set", "a=1"), "3 graphs", "No variable of this model causes another"),
        (("a",), (), "1 graph ", "has no statements"),
        (("a",), ("--set", "a=1"), "3 graphs", ""),
        (("a",), ("--set", "b=1"), "3 graphs", "Setting b reaches no other variable"),
        (("a",), ("--set", "a=1", "--keep", "c"), "4 graphs", "Setting a reaches no other variable"),
    ],
)
def test_what_the_command_says_is_true_of_its_graphs(cli, tmp_path, causes, words, count, note):
    parents = {"a": (), "b": causes, "c": ()}
    variables = [
        Variable(name, ("0", "1"), some, np.full((2,) * (len(some) + 1), 0.5)) for name, some in parents.items()
    ]
    CausalModel(variables).save(tmp_path / "causal.json")
    said = cli("graphs", "--causal", tmp_path, "--out", tmp_path / "out", *words)
    assert f"Wrote {count}" in said.out
    assert len(list(tmp_path.glob("out/*.svg"))) == int(count[0])
    assert note in said.err
    assert bool(note) == bool(said.err)


def test_a_model_with_no_variables_has_no_graph(tmp_path):
    with pytest.raises(InputError, match="no variables"):
        write_graphs(CausalModel([]), tmp_path)
    assert not any(tmp_path.iterdir())


def test_a_picture_names_the_number_that_was_set_and_only_the_latents_that_it_has(tmp_path):
    write_graphs(CausalModel([Number("dose", (0, 9)), Number("age", (0, 9))]), tmp_path, do={"dose": 1.23456})
    worlds, merged = ((tmp_path / f"{name}.svg").read_text() for name in ("parallel_worlds", "counterfactual"))
    assert "do(dose = 1.23456); U shared noise<" in worlds
    assert "do(dose = 1.23456)<" in merged


def test_bad_input_overwrites_nothing(cli, users_model):
    model = (users_model / "causal.json").rename(users_model / "dag.json")
    before = model.read_bytes()
    assert "in the way" in cli("graphs", "--causal", model, "--out", users_model).err
    assert "shield" in cli("graphs", "--mechanic", "sheild", "--out", users_model).err
    assert cli("graphs", "--causal", users_model, "--out", users_model).code == 2
    assert [path.read_bytes() for path in users_model.iterdir()] == [before]
