"""A causal model from a graph and a table: the kernels are counted."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mvalign.causal.model import CausalModel
from mvalign.causal.storage import MAX_TABLE_CELLS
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
        counts = _counts(family, ~observed.was_set if rows is None else rows & ~observed.was_set)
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
    graph = read_json(path)
    example = '{"nodes": [{"id": "a"}, {"id": "b"}], "links": [{"source": "a", "target": "b"}]}'
    links, nodes = graph.get("links", graph.get("edges")), graph.get("nodes") or []
    if not (isinstance(links, list) and isinstance(nodes, list)):
        raise InputError(f"{path} is not a node-link graph. It should look like {example}.")
    if graph.get("directed") is False:
        raise InputError(f"{path} holds an undirected graph. Point each link from the cause to the effect.")
    names = [node.get("id") if isinstance(node, dict) else node for node in nodes]
    exogenous = {str(node.get("id")) for node in nodes if isinstance(node, dict) and node.get("exogenous") is True}
    edges = []
    for number, link in enumerate(links, 1):
        ends = [link.get("source"), link.get("target")] if isinstance(link, dict) else link
        if not (isinstance(ends, list) and len(ends) == 2 and all(isinstance(end, str | int) for end in ends)):
            raise InputError(f"Link {number} of {path} needs a source and a target, as in {example}.")
        cause, effect = (_node(end, names) for end in ends)
        if not {cause, effect} & exogenous and not (isinstance(link, dict) and link.get("type") == "bidirected"):
            edges.append((cause, effect))
    return edges


def _node(end: str | int, names: list[Any]) -> str:
    """D3 writes the ends of a link as places in the list of nodes."""
    return str(names[end] if isinstance(end, int) and end not in names and 0 <= end < len(names) else end)
