"""The graphs of a causal model (appendix D): its DAG, marginalised DAGs, parallel-world and counterfactual graphs.

All are DAGs with their latent causes written out, as nodes marked `exogenous`.
"""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import networkx as nx

from mvalign.causal.model import CausalModel
from mvalign.causal.spelling import plain
from mvalign.causal.statements import Statement
from mvalign.errors import unknown


def causal_graph(model: CausalModel) -> nx.DiGraph:
    graph = nx.DiGraph()
    graph.add_nodes_from(model.names)
    graph.add_edges_from((parent, name) for name, variable in model.variables.items() for parent in variable.parents)
    return graph


def marginalised(graph: nx.DiGraph, keep: Collection[str]) -> nx.DiGraph:
    """Evans' mDAG over `keep`. Each hyper-edge, a largest set with a hidden common cause, is a node `N_{B,C}`."""
    for name in set(keep) - set(graph):
        raise unknown("variable", name, graph)
    reach: dict[str, frozenset[str]] = {}  # The kept variables that each node reaches through hidden ones alone.
    for node in reversed(list(nx.topological_sort(graph))):
        reach[node] = frozenset().union(*({child} if child in keep else reach[child] for child in graph[node]))
    kept = [node for node in graph if node in keep]
    margin = nx.DiGraph()
    margin.add_nodes_from(kept)
    margin.add_edges_from((parent, child) for parent in kept for child in kept if child in reach[parent])
    faces = {reach[node] for node in graph if node not in keep and len(reach[node]) > 1}
    for face in sorted(sorted(face) for face in faces if not any(face < other for other in faces)):
        _add_latent(margin, f"N_{{{','.join(face)}}}", face)
    return margin


def parallel_worlds_graph(graph: nx.DiGraph, do: Mapping[str, str]) -> nx.DiGraph:
    """The factual world beside the one where `do` holds, joined by their latent causes and each variable's noise."""
    variables = [node for node, latent in graph.nodes(data="exogenous") if not latent]
    for name in set(do) - set(variables):
        raise unknown("variable", name, variables)
    twins = {name: subscripted(name, do) for name in variables}
    worlds = graph.copy()
    for name, twin in twins.items():
        worlds.add_node(twin, variable=name, do=dict(do))
    worlds.add_edges_from((twins.get(parent, parent), twins[child]) for parent, child in graph.edges if child not in do)
    for name in variables:
        if name not in do:
            _add_latent(worlds, f"U_{{{name}}}", (name, twins[name]))
    return worlds


def counterfactual_graph(
    graph: nx.DiGraph, do: Mapping[str, str], given: Mapping[str, Collection[str]], asked: Iterable[str]
) -> nx.DiGraph:
    """Shpitser and Pearl's make-cg, for the variables `asked` under `do`, `given` a factual event.

    A variable whose parents must agree in both worlds is one node. Only ancestors of the question remain.
    """
    worlds = parallel_worlds_graph(graph, do)
    agreeing = {name for name, value in do.items() if set(given.get(name, ())) == {value}}
    merged: dict[str, str] = {}
    for name in nx.topological_sort(graph):
        if name not in do and agreeing.issuperset(graph.pred[name]):
            agreeing.add(name)
            merged[subscripted(name, do)] = name
    for twin, name in merged.items():
        if twin in worlds:
            worlds.add_edges_from([(name, child) for child in worlds[twin] if child not in merged])
            worlds.remove_node(twin)
    question = {*given, *(merged.get(twin, twin) for twin in (subscripted(name, do) for name in asked))}
    needed = question.union(*(nx.ancestors(worlds, node) for node in question))
    worlds.remove_nodes_from([node for node in worlds if node not in needed])
    latents = [node for node, latent in worlds.nodes(data="exogenous") if latent]
    worlds.remove_nodes_from([node for node in latents if worlds.out_degree(node) < 2])
    return worlds


def statement_graphs(graph: nx.DiGraph, statement: Statement) -> dict[str, nx.DiGraph]:
    return {
        "parallel_worlds": parallel_worlds_graph(graph, statement.do),
        "counterfactual": counterfactual_graph(graph, statement.do, statement.given, statement.then),
    }


def open_question(model: CausalModel, do: Mapping[str, str], names: Iterable[str] = ()) -> Statement:
    """The statement that asks after these variables, or all, in both worlds and claims nothing."""
    anything = {name: model[name].values for name in names or model.names}
    return Statement("intervention", "", "", anything, do, anything, "always")


def statements_of(model: CausalModel, mechanic: str) -> list[Statement]:
    """The statements of a mechanic, named in any case."""
    found = [statement for statement in model.statements if plain(statement.mechanic) == plain(mechanic)]
    if not found:
        raise unknown("mechanic", mechanic, model.mechanics)
    return found


def mechanic_graph(model: CausalModel, mechanic: str) -> nx.DiGraph:
    """The mDAG over the variables that a mechanic's statements name."""
    named = {name for s in statements_of(model, mechanic) for name in (*s.given, *s.do, *s.then)}
    return marginalised(causal_graph(model), named)


def subscripted(name: str, do: Mapping[str, str]) -> str:
    """A variable in the world where `do` holds: `Y_{X=x}`."""
    return f"{name}_{{{','.join(f'{key}={value}' for key, value in sorted(do.items()))}}}"


def node_link(graph: nx.DiGraph) -> dict[str, Any]:
    """The JSON of appendix J.5."""
    return {
        "nodes": [{"id": node, **attributes} for node, attributes in graph.nodes(data=True)],
        "links": [{"source": source, "target": target, "type": "directed"} for source, target in graph.edges],
    }


def _add_latent(graph: nx.DiGraph, name: str, children: Iterable[str]) -> None:
    graph.add_node(name, exogenous=True)
    graph.add_edges_from((name, child) for child in children)
