"""Writing a causal model as `causal.json`. The format is in docs/causal-models.md, and `schemas` reads it."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mvalign.causal.formula import Formula
from mvalign.causal.mixture import Mixture
from mvalign.causal.number import NORMAL, Number
from mvalign.causal.variable import Category, Logistic, Variable
from mvalign.files import write_text

if TYPE_CHECKING:
    from mvalign.causal.model import CausalModel

FORMATS = {"range": 2, "odds": 2, "tables": 3, "accuracy": 3}
"""The version that each key needs. A model is written in the oldest that can hold it."""
MAX_TABLE_CELLS = 5_000_000
Values = Mapping[str, Sequence[str]]


def as_json(model: "CausalModel") -> dict[str, Any]:
    variables = [
        _number(variable, model.values) if isinstance(variable, Number) else _category(variable, model.values)
        for variable in model.variables.values()
    ]
    return {
        "format": max((FORMATS.get(key, 1) for entry in variables for key in entry), default=1),
        "variables": variables,
        "aliases": model.aliases,
        "statements": list(map(asdict, model.statements)),
        **_present(wording=model.wording),
    }


def _category(variable: Category, values_of: Values) -> dict[str, Any]:
    def rows(table: np.ndarray) -> list[Any]:
        chances = table.reshape(-1, len(variable.values)).tolist()
        return [variable.values[row.index(1)] if 1 in row else row for row in chances]

    entry: dict[str, Any] = {"name": variable.name, "values": list(variable.values), "parents": list(variable.parents)}
    entry |= _present(aliases=dict(variable.aliases), edges=list(variable.edges))
    match variable:
        case Variable():
            entry["table"] = rows(variable.table)
        case Logistic():
            entry["odds"] = _formula(variable.odds, values_of)
        case Mixture():
            entry |= _present(weights=variable.weights.tolist(), redrawn=variable.redrawn, cuts=variable.cuts)
            entry["tables"] = list(map(rows, np.moveaxis(variable.tables, -2, 0)))
    return entry


def _number(number: Number, values_of: Values) -> dict[str, Any]:
    entry = {
        "name": number.name,
        "range": list(number.range),
        "parents": list(number.parents),
        "bounds": list(number.link),
        "centre": _formula(number.centre, values_of),
        "log_spread": _formula(number.log_spread, values_of),
    }
    for key, default in ("residuals", NORMAL), ("accuracy", Number.accuracy):
        if getattr(number, key) != default:
            entry[key] = list(getattr(number, key))
    return entry if number.fixed is None else {**entry, "fixed": number.fixed}


def _formula(formula: Formula, values_of: Values) -> list[dict[str, Any]]:
    entries = []
    for term, weight in zip(formula.terms, formula.weights.tolist(), strict=True):
        where = {name: values_of[name][code] for name, code in term.where.items()}
        entries.append({"weight": weight, **_present(times=list(term.times), above=dict(term.above), where=where)})
    return entries


def _present(**optional: Any) -> dict[str, Any]:
    return {key: value for key, value in optional.items() if value}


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
