"""`causal.json`: the parts of a causal model as tables. The format is in docs/causal-models.md."""

import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mvalign import legacy_wording
from mvalign.causal.statements import Statement
from mvalign.causal.variable import Variable
from mvalign.causal.wording import Wording
from mvalign.errors import InputError, unknown
from mvalign.files import check_format, read_json, write_text

if TYPE_CHECKING:
    from mvalign.causal.schemas import StoredModel, StoredStatement, StoredVariable

FORMAT = 1
MAX_TABLE_CELLS = 5_000_000


class Parts(NamedTuple):
    """The arguments of a `CausalModel`."""

    variables: Iterable[Variable]
    aliases: Mapping[str, str]
    statements: Iterable[Statement]
    wording: Wording


def as_json(parts: Parts) -> dict[str, Any]:
    data = {
        "format": FORMAT,
        "variables": list(map(_variable_as_json, parts.variables)),
        "aliases": parts.aliases,
        "statements": list(map(asdict, parts.statements)),
    }
    if parts.wording:
        data["wording"] = parts.wording
    return data


def _variable_as_json(variable: Variable) -> dict[str, Any]:
    entry: dict[str, Any] = {"name": variable.name, "values": list(variable.values), "parents": list(variable.parents)}
    if variable.aliases:
        entry["aliases"] = dict(variable.aliases)
    if variable.edges:
        entry["edges"] = list(variable.edges)
    rows = variable.table.reshape(-1, len(variable.values)).tolist()
    entry["table"] = [variable.values[row.index(1)] if 1 in row else row for row in rows]
    return entry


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


def read(path: Path) -> Parts:
    from mvalign import stored
    from mvalign.causal.schemas import StoredModel

    data = read_json(path)
    check_format(path, data.get("format", FORMAT), FORMAT)
    model = stored.parse(StoredModel, data, path, "is not a causal model")
    try:
        return _parts(model, data.get("wording"))
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None


def _parts(model: "StoredModel", wording: Wording | None) -> Parts:
    values = {entry.name: entry.values for entry in model.variables}
    variables = [_variable(entry, values) for entry in model.variables]
    if wording is None:
        wording = legacy_wording.migrated(values)
    return Parts(variables, model.aliases, list(map(_statement, model.statements)), wording)


def _variable(entry: "StoredVariable", values_of: dict[str, list[str]]) -> Variable:
    name, values, shape = entry.name, tuple(entry.values), []
    for parent in entry.parents:
        if parent not in values_of:
            raise unknown(f"parent of {name}", parent, values_of)
        shape.append(len(values_of[parent]))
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
