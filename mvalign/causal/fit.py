"""A causal model from a graph and a table: the kernels are counted."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mvalign.causal.causal_json import MAX_TABLE_CELLS
from mvalign.causal.model import CausalModel
from mvalign.causal.variable import Variable
from mvalign.errors import InputError
from mvalign.files import read_json

Edge = tuple[str, str]
"""Cause and effect."""


@dataclass(frozen=True, eq=False)
class Observed:
    """One variable in every row of a table: the code of its value, and whether that was set by an intervention."""

    values: tuple[str, ...]
    codes: NDArray[np.integer]
    was_set: NDArray[np.bool_]
    edges: tuple[float, ...] = ()


def fit(
    table: Mapping[str, Observed], edges: Sequence[Edge] = (), rows: NDArray[np.bool_] | None = None
) -> CausalModel:
    """The most likely kernels for this graph, each from those of `rows` that did not set its variable.

    Nothing is smoothed, so a rule that always held stays a rule. A state of the parents that no row has takes after
    the nearest states that some row has.
    """
    variables = []
    for name, observed in table.items():
        parents = tuple(dict.fromkeys(cause for cause, effect in edges if effect == name))
        family = [table[member] for member in (*parents, name)]
        if math.prod(len(member.values) for member in family) > MAX_TABLE_CELLS or len(family) > 30:
            raise InputError(f"The table of {name} would have over {MAX_TABLE_CELLS:,} cells. Give it fewer parents.")
        counted = ~observed.was_set
        if rows is not None:
            counted &= rows
        counts = _counts(family, counted)
        variables.append(Variable(name, observed.values, parents, _kernel(counts), edges=observed.edges))
    return CausalModel(variables)


def _counts(family: Sequence[Observed], rows: NDArray[np.bool_]) -> NDArray[np.float64]:
    shape = tuple(len(member.values) for member in family)
    cells = np.ravel_multi_index([member.codes[rows] for member in family], shape)
    return np.bincount(cells, minlength=math.prod(shape)).reshape(shape).astype(float)


def _kernel(counts: NDArray[np.float64]) -> NDArray[np.float64]:
    if not counts.any():
        counts = np.ones_like(counts)
    while (unseen := counts.sum(-1) == 0).any():
        neighbours = sum((counts.sum(axis, keepdims=True) for axis in range(counts.ndim - 1)), np.zeros_like(counts))
        counts = np.where(unseen[..., None], neighbours, counts)
    return counts / counts.sum(-1, keepdims=True)


def read_edges(path: Path) -> list[Edge]:
    """The directed edges between the observed nodes of a node-link graph (J.5, and networkx's spelling of it)."""
    from mvalign import stored
    from mvalign.causal.schemas import NodeLinkGraph

    data = read_json(path)
    try:
        graph = stored.parse(NodeLinkGraph, data, path, "is not a node-link graph")
    except InputError as error:
        example = '{"nodes": [{"id": "a"}, {"id": "b"}], "links": [{"source": "a", "target": "b"}]}'
        raise InputError(f"{error} It should look like {example}.") from None
    if graph.directed is False:
        raise InputError(f"{path} holds an undirected graph. Point each link from the cause to the effect.")
    names = [node.id for node in graph.nodes]
    exogenous = {str(node.id) for node in graph.nodes if node.exogenous is True}
    edges = []
    for link in graph.links:
        edge = _node(link.source, names), _node(link.target, names)
        if exogenous.isdisjoint(edge) and link.type != "bidirected":
            edges.append(edge)
    return edges


def _node(end: str | int, names: list[Any]) -> str:
    """D3 writes the ends of a link as places in the list of nodes."""
    if isinstance(end, int) and end not in names and 0 <= end < len(names):
        return str(names[end])
    return str(end)
