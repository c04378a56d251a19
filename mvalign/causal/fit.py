"""A causal model from a graph and a table: each mechanism is fitted to single rows, and then to the pairs."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mvalign.causal.causal_json import MAX_TABLE_CELLS
from mvalign.causal.fit_mixture import fit_mixture
from mvalign.causal.model import CausalModel, Node
from mvalign.causal.number import Number
from mvalign.causal.regression import Regression
from mvalign.causal.smoothing import normalised, smoothed
from mvalign.causal.variable import Category, Logistic, Variable
from mvalign.errors import InputError
from mvalign.files import read_json

Edge = tuple[str, str]
"""Cause and effect."""
MOST_ROWS, MOST_PAIRS = 20_000, 2000
"""That a mechanism is fitted on, unless it is counted; and the pairs that a number is."""
EXAMPLE = '{"nodes": [{"id": "a"}, {"id": "b"}], "links": [{"source": "a", "target": "b"}]}'


@dataclass(frozen=True, eq=False)
class Observed:
    """One variable in every row of a table: the code of its value, and whether that was set by an intervention.

    A number has no `values`, and its `codes` are the numbers themselves.
    """

    values: tuple[str, ...]
    codes: NDArray[Any]
    was_set: NDArray[np.bool_]
    edges: tuple[float, ...] = ()


def fit(
    table: Mapping[str, Observed],
    edges: Sequence[Edge] = (),
    rows: NDArray[np.bool_] | None = None,
    *,
    smooth: bool = False,
    contrasts: Iterable[Sequence[int]] = (),
) -> CausalModel:
    """The likeliest mechanisms for this graph, each from those of `rows` that did not set its variable.

    `contrasts` lists the rows that are parallel worlds, the factual one first. They show what the noise does.
    With `smooth`, a cell that is merely rare gets a small chance. A rule that always held stays a rule. A state of the
    parents that no row has takes after the nearest states that some row has.
    """
    pairs = np.array([(first, row) for first, *others in contrasts for row in others], int).reshape(-1, 2)
    variables: list[Node] = []
    for name, observed in table.items():
        parents = {cause: table[cause] for cause, effect in edges if effect == name}
        usable = np.ones_like(observed.was_set) if rows is None else rows
        own = usable & ~observed.was_set
        moved = np.any([parent.codes[pairs[:, 0]] != parent.codes[pairs[:, 1]] for parent in parents.values()], 0)
        telling = _some(pairs[own[pairs].all(1) & moved], MOST_ROWS)
        if not observed.values:
            variables.append(_number(name, observed, parents, usable, telling))
            continue
        if all(parent.values for parent in parents.values()):
            variable: Category = _table(name, observed, parents, own, smooth)
        else:
            variable = _logistic(name, observed, parents, _rows(name, observed, usable))
        if len(telling):
            lone = np.setdiff1d(np.flatnonzero(own), np.append(telling, pairs[own[pairs[:, 0]], 1]))
            worlds = np.concatenate([telling, _some(np.stack([lone, lone], 1), MOST_ROWS)])
            causes = {cause: parent.codes[worlds] for cause, parent in parents.items()}
            sizes = {cause: len(parent.values) for cause, parent in parents.items()}
            variable = fit_mixture(variable, observed.codes[worlds], causes, sizes)
        variables.append(variable)
    return CausalModel(variables)


def _table(name: str, observed: Observed, parents: Mapping[str, Observed], rows: NDArray, smooth: bool) -> Variable:
    family = [*parents.values(), observed]
    shape = tuple(len(member.values) for member in family)
    if math.prod(shape) > MAX_TABLE_CELLS or len(family) > 30:
        raise InputError(f"The table of {name} would have over {MAX_TABLE_CELLS:,} cells. Give it fewer parents.")
    cells = np.ravel_multi_index([member.codes[rows] for member in family], shape)
    counts = np.bincount(cells, minlength=math.prod(shape)).reshape(shape).astype(float)
    if smooth:
        counts = smoothed(counts, ranges=bool(observed.edges))
    return Variable(name, observed.values, tuple(parents), normalised(counts), edges=observed.edges)


def _logistic(name: str, observed: Observed, parents: Mapping[str, Observed], rows: NDArray) -> Logistic:
    from mvalign.causal.fit_numbers import fit_odds

    odds = fit_odds(observed.codes[rows], len(observed.values), _regression(parents, rows))
    return Logistic(name, observed.values, tuple(parents), odds, edges=observed.edges)


def _number(name: str, observed: Observed, parents: Mapping[str, Observed], usable: NDArray, pairs: NDArray) -> Number:
    from mvalign.causal.fit_numbers import fit_number, refit_to_pairs

    values = observed.codes.astype(float)
    if len(np.unique(values[usable])) < 2:
        raise InputError(f"{name} takes fewer than two numbers outside the test split, so there is nothing to learn.")
    rows, span = _rows(name, observed, usable), (float(values[usable].min()), float(values[usable].max()))
    number = fit_number(name, values[rows], span, _regression(parents, rows))
    if len(pairs) < 2:
        return number
    pairs = _some(pairs, MOST_PAIRS)
    rows = np.concatenate([pairs.ravel(), np.setdiff1d(rows, pairs)])
    return refit_to_pairs(number, values[rows], _regression(parents, rows), len(pairs))


def _rows(name: str, observed: Observed, usable: NDArray) -> NDArray:
    """Those that did not set the variable, if there are any."""
    if not usable.any():
        raise InputError(f"No row is left to fit {name} on.")
    own = usable & ~observed.was_set
    return _some(np.flatnonzero(own if own.any() else usable), MOST_ROWS)


def _some(items: NDArray, most: int) -> NDArray:
    return items[np.sort(np.random.default_rng(0).choice(len(items), min(most, len(items)), replace=False))]


def _regression(parents: Mapping[str, Observed], rows: NDArray) -> Regression:
    numbers = [name for name, parent in parents.items() if not parent.values]
    return Regression.of({name: parent.codes[rows] for name, parent in parents.items()}, numbers, len(rows))


def read_edges(path: Path) -> list[Edge]:
    """The directed edges between the observed nodes of a node-link graph (J.5, and networkx's spelling of it)."""
    graph = read_json(path)
    nodes, links = graph.get("nodes") or [], graph.get("links", graph.get("edges"))
    if graph.get("directed") is False:
        raise InputError(f"{path} holds an undirected graph. Point each link from the cause to the effect.")
    if not (isinstance(nodes, list) and isinstance(links, list)):
        raise InputError(f"{path} is not a node-link graph. It should look like {EXAMPLE}.")
    nodes = [node if isinstance(node, dict) else {"id": node} for node in nodes]
    names = [node.get("id") for node in nodes]
    places = {repr(place): name for place, name in enumerate(names) if place not in names}  # As D3 writes the ends.
    exogenous = {str(node.get("id")) for node in nodes if node.get("exogenous") is True}
    edges = []
    for number, link in enumerate(links, 1):
        match link:
            case {"type": "bidirected"}:
                pass
            case {"source": cause, "target": effect} | [cause, effect]:
                edges.append((str(places.get(repr(cause), cause)), str(places.get(repr(effect), effect))))
            case _:
                raise InputError(f"Link {number} of {path} needs a source and a target, as in {EXAMPLE}.")
    return [edge for edge in edges if exogenous.isdisjoint(edge)]
