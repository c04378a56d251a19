"""`causal.json`: the parts of a causal model as data. The format is in docs/causal-models.md."""

import difflib
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mvalign import legacy_wording
from mvalign.causal.formula import Formula, Term
from mvalign.causal.node import Node
from mvalign.causal.number import NORMAL, Link, Number
from mvalign.causal.statements import Statement
from mvalign.causal.variable import Logistic, Variable
from mvalign.errors import InputError, counted, unknown
from mvalign.files import check_format, read_json, write_text

if TYPE_CHECKING:
    from mvalign.causal.model import CausalModel
    from mvalign.causal.schemas import StoredStatement, StoredTerm, StoredVariable

FORMAT = 2
"""A model of tables alone is written as format 1."""
MAX_TABLE_CELLS = 5_000_000
Values = Mapping[str, Sequence[str]]


def as_json(model: "CausalModel") -> dict[str, Any]:
    variables = model.variables.values()
    data = {
        "format": 1 if all(isinstance(variable, Variable) for variable in variables) else FORMAT,
        "variables": [_variable_as_json(variable, model.values) for variable in variables],
        "aliases": model.aliases,
        "statements": list(map(asdict, model.statements)),
    }
    if model.wording:
        data["wording"] = model.wording
    return data


def _variable_as_json(variable: Node, values_of: Values) -> dict[str, Any]:
    if isinstance(variable, Number):
        return _number_as_json(variable, values_of)
    entry: dict[str, Any] = {"name": variable.name, "values": list(variable.values), "parents": list(variable.parents)}
    if variable.aliases:
        entry["aliases"] = dict(variable.aliases)
    if variable.edges:
        entry["edges"] = list(variable.edges)
    if isinstance(variable, Logistic):
        return entry | {"odds": _formula_as_json(variable.odds, values_of)}
    assert isinstance(variable, Variable)
    rows = variable.table.reshape(-1, len(variable.values)).tolist()
    entry["table"] = [variable.values[row.index(1)] if 1 in row else row for row in rows]
    return entry


def _number_as_json(number: Number, values_of: Values) -> dict[str, Any]:
    entry = {
        "name": number.name,
        "range": list(number.range),
        "parents": list(number.parents),
        "bounds": list(number.link),
        "centre": _formula_as_json(number.centre, values_of),
        "log_spread": _formula_as_json(number.log_spread, values_of),
    }
    if number.residuals != NORMAL:
        entry["residuals"] = list(number.residuals)
    if number.fixed is not None:
        return {**entry, "fixed": number.fixed}
    return entry


def _formula_as_json(formula: Formula, values_of: Values) -> list[dict[str, Any]]:
    entries = []
    for term, weight in zip(formula.terms, formula.weights.tolist(), strict=True):
        where = {name: values_of[name][code] for name, code in term.where.items()}
        factors = {"times": list(term.times), "above": dict(term.above), "where": where}
        entries.append({"weight": weight} | {key: value for key, value in factors.items() if value})
    return entries


def write(data: dict[str, Any], path: Path) -> None:
    """One line a variable, statement or style, so that the file can be read and compared."""
    entries = []
    for key, value in data.items():
        if key == "wording":
            lines = [f'  "{style}": {json.dumps(template)}' for style, template in value.items()]
            text = "{\n" + ",\n".join(lines) + "\n }"
        elif isinstance(value, list) and value:
            text = "[\n" + ",\n".join(f"  {json.dumps(item)}" for item in value) + "\n ]"
        else:
            text = json.dumps(value)
        entries.append(f' "{key}": {text}')
    write_text(path, "{\n" + ",\n".join(entries) + "\n}\n")


def read(path: Path) -> "CausalModel":
    from mvalign import stored
    from mvalign.causal.model import CausalModel
    from mvalign.causal.schemas import StoredModel

    data = read_json(path)
    check_format(path, data.get("format", FORMAT), FORMAT)
    for key, place, absent in _unknown_keys(data):
        for meant in difflib.get_close_matches(key.lower(), absent, n=1, cutoff=0.7):
            raise InputError(f"{path} has the unknown key {key!r} in {place}. Did you mean {meant}?")
    model = stored.parse(StoredModel, data, path, "is not a causal model")
    values = {entry.name: entry.values for entry in model.variables}
    wording = data.get("wording")
    try:
        variables = [_variable(entry, values) for entry in model.variables]
        if wording is None:
            wording = legacy_wording.migrated(values)
        return CausalModel(variables, model.aliases, map(_statement, model.statements), wording)
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None


def ignored_keys(path: Path) -> list[tuple[str, str]]:
    """The keys that mean nothing, each with its place in words. One that starts with `_` is a comment."""
    return [(key, place) for key, place, _ in _unknown_keys(read_json(path))]


def _unknown_keys(data: dict[str, Any]) -> Iterator[tuple[str, str, list[str]]]:
    """Each with its place, and the keys that are absent there."""
    from mvalign.causal.schemas import TABLE_KEYS, StoredModel, StoredStatement, StoredVariable

    places = [("the outermost object", data, ["format", *StoredModel.model_fields])]
    for noun, fields in ("variable", StoredVariable.model_fields), ("statement", StoredStatement.model_fields):
        entries = data.get(f"{noun}s")
        if isinstance(entries, list):
            places += [(f"{noun} {number}", entry, list(fields)) for number, entry in enumerate(entries, 1)]
    for place, entry, known in places:
        if not isinstance(entry, dict):
            continue
        if "table" in entry and "table" in known:
            known = list(TABLE_KEYS)
        for key in entry:
            if key not in known and not key.startswith("_"):
                yield key, place, [other for other in known if other not in entry]


def _variable(entry: "StoredVariable", values_of: Values) -> Node:
    name, parents = entry.name, tuple(entry.parents)
    for parent in parents:
        if parent not in values_of:
            raise unknown(f"parent of {name}", parent, values_of)
    if entry.range:
        centre, log_spread = (_formula(name, terms, values_of, ()) for terms in (entry.centre, entry.log_spread))
        residuals = tuple(entry.residuals) or NORMAL
        return Number(name, entry.range, parents, Link(*entry.bounds), centre, log_spread, residuals, entry.fixed)
    if entry.odds:
        odds = _formula(name, entry.odds, values_of, (len(entry.values),))
        return Logistic(name, tuple(entry.values), parents, odds, entry.aliases, tuple(entry.edges))
    return _table(entry, [len(values_of[parent]) for parent in parents])


def _formula(name: str, entries: list["StoredTerm"], values_of: Values, outputs: tuple[int, ...]) -> Formula:
    terms = []
    for entry in entries:
        if len(entry.weight) != math.prod(outputs):
            raise InputError(f"Each term of {name} needs {counted(math.prod(outputs), 'weight')}.")
        where = {}
        for parent, value in entry.where.items():
            if value not in values_of.get(parent, ()):
                raise unknown(f"value of {parent} in a term of {name}", value, values_of.get(parent, ()))
            where[parent] = values_of[parent].index(value)
        terms.append(Term(tuple(entry.times), entry.above, where))
    return Formula(terms, np.array([entry.weight for entry in entries]).reshape(len(entries), *outputs))


def _table(entry: "StoredVariable", shape: list[int]) -> Variable:
    name, values = entry.name, tuple(entry.values)
    if 0 in shape:
        raise InputError(f"{name} has a number among its parents, so it needs odds in place of a table.")
    if math.prod(shape) * len(values) > MAX_TABLE_CELLS:
        raise InputError(f"The table of {name} has over {MAX_TABLE_CELLS:,} cells. Give it fewer parents.")
    if len(entry.table) != math.prod(shape):
        raise InputError(f"The table of {name} needs {math.prod(shape)} rows, one for each state of its parents.")
    table = np.zeros((math.prod(shape), len(values)))
    for index, row in enumerate(entry.table):
        if isinstance(row, list):
            if len(row) != len(values):
                raise InputError(f"Row {index + 1} of the table of {name} needs {len(values)} probabilities.")
            table[index] = row
        elif row in values:
            table[index, values.index(row)] = 1
        else:
            raise unknown(f"value in the table of {name}", row, values)
    shaped = table.reshape(*shape, len(values))
    return Variable(name, values, tuple(entry.parents), shaped, entry.aliases, tuple(entry.edges))


def _statement(entry: "StoredStatement") -> Statement:
    given = {name: tuple(values) for name, values in entry.given.items()}
    then = {name: tuple(values) for name, values in entry.then.items()}
    return Statement(entry.name, entry.mechanic, entry.text, given, entry.do, then, entry.claim)
