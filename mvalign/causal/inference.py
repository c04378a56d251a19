"""Exact queries across two parallel worlds, by variable elimination on their twin network."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from mvalign.causal.model import CausalModel
from mvalign.causal.node import Floats, Worlds
from mvalign.causal.statements import Event, Statement
from mvalign.causal.variable import Category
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
    order = _ancestry(model, [*event, *names], [])
    for name in order:
        if name in model.numbers:
            raise InputError(f"An exact answer needs tables, and {name} has none. Estimate it with `sample`.")

    columns: Columns = {}
    weights = np.ones(1)
    for position, name in enumerate(order):
        variable = model.categories[name]
        if len(weights) * len(variable.values) ** 2 > MAX_CELLS:
            raise InputError(f"An exact answer needs too many joint states at {name}. Estimate it with `sample`.")
        allowed = np.isin(variable.values, event.get(name, variable.values))
        before = _family(columns, variable, FACTUAL)
        columns, weights = _branch(columns, weights, (name, FACTUAL), variable.chances(before) * allowed)
        if name in settings:
            columns[name, COUNTERFACTUAL] = np.full(len(weights), variable.codes[settings[name]])
        elif name in split:
            joint = variable.joint(_family(columns, variable, FACTUAL), _family(columns, variable, COUNTERFACTUAL))
            chances = joint / np.maximum(joint.sum(-1, keepdims=True), 1e-300)
            columns, weights = _branch(columns, weights, (name, COUNTERFACTUAL), chances)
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


def _ancestry(model: CausalModel, names: Iterable[str], order: list[str]) -> list[str]:
    """`order`, and then these variables after their causes, depth first, which keeps few of them live at once."""
    for name in names:
        if name not in order:
            order = [*_ancestry(model, model.variables[name].parents, order), name]
    return order


def _family(columns: Columns, variable: Category, world: int) -> Worlds:
    """A variable that the intervention does not reach has one column for both worlds."""
    names = [name for name in (*variable.parents, variable.name) if (name, FACTUAL) in columns]
    return {name: columns.get((name, world), columns[name, FACTUAL]) for name in names}


def _branch(columns: Columns, weights: Floats, key: tuple[str, int], chances: Floats) -> tuple[Columns, Floats]:
    """Each state once for every value that the new column can have there."""
    weights = weights[:, None] * chances
    rows, codes = weights.nonzero()
    return {other: column[rows] for other, column in columns.items()} | {key: codes}, weights[rows, codes]


def _merge(columns: Columns, weights: NDArray) -> tuple[Columns, NDArray]:
    """Sum the weights of equal states."""
    keys = np.zeros(len(weights), np.int64)
    for codes in columns.values():
        if keys.max(initial=0) > 2**40:
            keys = np.unique(keys, return_inverse=True)[1]
        keys = keys * (codes.max(initial=0) + 1) + codes
    _, first, groups = np.unique(keys, return_index=True, return_inverse=True)
    return {key: codes[first] for key, codes in columns.items()}, np.bincount(groups, weights)
