"""A folder's `causal.json`: is it within the limits, and does the table bear it out?"""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from mvalign.causal import CausalModel, Variable
from mvalign.causal.spelling import snake
from mvalign.contrasts.problems import Problems, quoted
from mvalign.contrasts.tables.bins import MAX_BINS
from mvalign.contrasts.tables.columns import MAX_VALUES, Column
from mvalign.errors import InputError, counted
from mvalign.files import read_json


def stated_model(path: Path, problems: Problems) -> CausalModel | None:
    """The model in the file, if there is one that a table can follow."""
    if not path.exists():
        return None
    from mvalign.causal.schemas import unknown_keys

    try:
        model = CausalModel.load(path)
        _check_variables(model)
    except InputError as error:
        problems.error("graph", error)
        return None
    for key, place, _ in unknown_keys(read_json(path)):
        problems.warn("graph", f"causal.json has the unknown key {quoted(key)} in {place}, which is ignored.")
    return model


def _check_variables(model: CausalModel) -> None:
    by_column: dict[str, str] = {}
    for name, variable in model.variables.items():
        noun, limit = ("ranges", MAX_BINS) if variable.edges else ("values", MAX_VALUES)
        if len(variable.values) > limit:
            fault = f"gives {name} {len(variable.values):,} {noun}, over the limit of {limit:,}"
            raise InputError(f"causal.json {fault}. Merge some.")
        first = by_column.setdefault(snake(name), name)
        if first != name:
            both = f"{quoted(first)} and {quoted(name)}"
            raise InputError(f"causal.json has two variables that read as {snake(name)}: {both}. Rename one.")


def check_chances(
    model: CausalModel,
    columns: Mapping[str, Column],
    members: list[tuple[int, ...]],
    intervened: list[tuple[str, ...] | None],
    lines: list[int],
    problems: Problems,
) -> None:
    """Report each cell of a table that has probability 0, and yet rows that no intervention explains."""
    factual = np.arange(len(lines))
    for first, *others in members:
        factual[others] = first
    for name, variable in model.variables.items():
        if not isinstance(variable, Variable):
            continue
        was_set = np.array([names is None or name in names for names in intervened])
        family = (*variable.parents, name)
        codes = np.stack([columns[member].codes for member in family])
        inherited = was_set[factual] & (codes[-1] == codes[-1, factual])
        impossible = (codes >= 0).all(0) & (variable.table[tuple(codes)] == 0)
        rows = np.flatnonzero(impossible & ~was_set & ~inherited)
        _, firsts, counts = np.unique(codes[:, rows], axis=1, return_index=True, return_counts=True)
        for row, count in zip(rows[firsts], counts.tolist(), strict=True):
            *causes, effect = (f"{member}={columns[member].values[columns[member].codes[row]]}" for member in family)
            where = f" where {', '.join(causes)}" if causes else ""
            fact = f"causal.json gives {effect} probability 0{where}, yet {counted(count, 'row')} did not set it"
            advice = "Correct the cells or the model, or add it to intervened."
            problems.warn("impossible", f"{fact}. Edits would take it as set, and leave it. {advice}", lines[row])
