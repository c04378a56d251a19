"""Exact queries across two parallel worlds, by variable elimination on their twin network."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from mvalign.causal.model import CausalModel
from mvalign.causal.node import State
from mvalign.causal.statements import Event, Statement
from mvalign.causal.variable import Variable
from mvalign.errors import InputError

MAX_CELLS = 50_000_000
FACTUAL, COUNTERFACTUAL = 0, 1

Columns = dict[tuple[str, int], NDArray[np.int64]]
"""Joint states: (variable, world) -> its code in each."""


def distribution(
    model: CausalModel, names: Sequence[str], do: Mapping[str, object] | None = None, given: Event | None = None
) -> NDArray[np.float64]:
    """P(`names`, in the world where `do` | `given`, in the factual world), with an axis for each name."""
    names = [model[name].name for name in names]
    event = {model[name].name: tuple(map(model[name].resolve, values)) for name, values in (given or {}).items()}
    settings = model.resolve(do)
    split = model.descendants(settings) | set(settings)
    wanted = [(name, COUNTERFACTUAL if name in split else FACTUAL) for name in names]
    order = _ancestry(model, [*event, *names])
    for name in order:
        if not isinstance(model.variables[name], Variable):
            raise InputError(f"An exact answer needs tables, and {name} has none. Estimate it with `sample`.")

    columns: Columns = {}
    weights = np.ones(1)
    for position, name in enumerate(order):
        columns, weights = _extend(model, name, columns, weights, event, settings, name in split)
        live = {parent for later in order[position + 1 :] for parent in model.variables[later].parents}
        columns, weights = _merge({k: v for k, v in columns.items() if k[0] in live or k in wanted}, weights)
    if not len(weights):
        raise InputError(f"The model gives no chance to {event}, so nothing follows from it.")
    joint = np.zeros([len(model[name].values) for name in names])
    np.add.at(joint, tuple(columns[key] for key in wanted), weights)
    return joint / joint.sum()


def probability(model: CausalModel, statement: Statement) -> float:
    """The exact probability that a statement makes its claim about."""
    joint = distribution(model, list(statement.then), statement.do, statement.given)
    codes = [[model[name].codes[value] for value in values] for name, values in statement.then.items()]
    return float(joint[np.ix_(*codes)].sum())


def _ancestry(model: CausalModel, names: Iterable[str]) -> list[str]:
    """These variables and their causes, depth first, which keeps few of them live at once."""
    order: dict[str, None] = {}

    def visit(name: str) -> None:
        if name not in order:
            for parent in model.variables[name].parents:
                visit(parent)
            order[name] = None

    for name in names:
        visit(name)
    return list(order)


def _extend(
    model: CausalModel, name: str, columns: Columns, weights: NDArray, event: Event, settings: State, splits: bool
) -> tuple[Columns, NDArray]:
    """Add a variable. A pair of its values has the probability of the noise that gives both."""
    variable = model[name]
    count = len(variable.values)
    if len(weights) * count**2 > MAX_CELLS:
        raise InputError(f"An exact answer needs too many joint states at {name}. Estimate it with `sample`.")

    def bounds(world: int) -> NDArray:
        parents = tuple(columns.get((parent, world), columns[parent, FACTUAL]) for parent in variable.parents)
        return np.broadcast_to(variable.bounds[parents], (len(weights), count + 1))

    before = bounds(FACTUAL)
    after = bounds(COUNTERFACTUAL)
    if name in settings:
        after = (np.arange(count + 1) > variable.codes[settings[name]])[None].astype(float)
    overlap = np.minimum(before[:, 1:, None], after[:, None, 1:]) - np.maximum(
        before[:, :-1, None], after[:, None, :-1]
    )
    overlap[:, [value not in event.get(name, variable.values) for value in variable.values]] = 0
    rows, factual, counterfactual = np.nonzero(overlap > 0)
    extended = {key: codes[rows] for key, codes in columns.items()} | {(name, FACTUAL): factual}
    if splits:
        extended[name, COUNTERFACTUAL] = counterfactual
    return extended, weights[rows] * overlap[rows, factual, counterfactual]


def _merge(columns: Columns, weights: NDArray) -> tuple[Columns, NDArray]:
    """Sum the weights of equal states."""
    keys = np.zeros(len(weights), np.int64)
    for codes in columns.values():
        if keys.max(initial=0) > 2**40:
            keys = np.unique(keys, return_inverse=True)[1]
        keys = keys * (codes.max(initial=0) + 1) + codes
    _, first, groups = np.unique(keys, return_index=True, return_inverse=True)
    return {key: codes[first] for key, codes in columns.items()}, np.bincount(groups, weights)
