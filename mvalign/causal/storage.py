"""`causal.json`: a causal model as tables. The format is in docs/causal-models.md."""

import json
import math
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from mvalign.causal.model import CausalModel
from mvalign.causal.statements import Event, Statement
from mvalign.causal.variable import Variable
from mvalign.errors import InputError, unknown
from mvalign.files import check_format, read_json, write_text

FORMAT = 1
MAX_TABLE_CELLS = 5_000_000


def to_json(model: CausalModel) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "variables": [_variable_to_json(variable) for variable in model.variables.values()],
        "aliases": model.aliases,
        "statements": [asdict(statement) for statement in model.statements],
    }


def _variable_to_json(variable: Variable) -> dict[str, Any]:
    rows = variable.table.reshape(-1, len(variable.values)).tolist()
    optional = {"aliases": dict(variable.aliases), "edges": list(variable.edges)}
    return {
        "name": variable.name,
        "values": list(variable.values),
        "parents": list(variable.parents),
        **{key: value for key, value in optional.items() if value},
        "table": [variable.values[row.index(1)] if 1 in row else row for row in rows],
    }


def save(model: CausalModel, path: Path) -> None:
    """One line a variable or statement, so that the file can be read and compared."""

    def spelt(value: Any) -> str:
        if isinstance(value, list) and value:
            return "[\n" + ",\n".join(f"  {json.dumps(item)}" for item in value) + "\n ]"
        return json.dumps(value)

    write_text(path, "{\n" + ",\n".join(f' "{key}": {spelt(value)}' for key, value in to_json(model).items()) + "\n}\n")


def load(path: Path) -> CausalModel:
    data = read_json(path)
    check_format(path, data.get("format", FORMAT), FORMAT)
    try:
        sizes = {entry["name"]: len(entry["values"]) for entry in data["variables"]}
        variables = [_variable(entry, sizes) for entry in data["variables"]]
        statements = [_statement(entry) for entry in data.get("statements", [])]
        return CausalModel(variables, data.get("aliases"), statements)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except KeyError as error:
        raise InputError(f"{path} is not a causal model: the key {error} is missing.") from None
    except (TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{path} is not a causal model: {error}.") from None


def _text(value: object) -> str:
    if not isinstance(value, str | int | float):
        raise TypeError(f"{str(value)[:40]} stands where a name or a value belongs")
    return str(int(value) if isinstance(value, bool) else value)


def _texts(values: object) -> tuple[str, ...]:
    return tuple(map(_text, values if isinstance(values, list) else [values]))


def _variable(entry: dict[str, Any], sizes: dict[str, int]) -> Variable:
    name, values, parents = _text(entry["name"]), _texts(entry["values"]), _texts(entry.get("parents", []))
    for parent in set(parents) - set(sizes):
        raise unknown(f"parent of {name}", parent, sizes)
    shape = [sizes[parent] for parent in parents]
    if math.prod(shape) * len(values) > MAX_TABLE_CELLS:
        raise InputError(f"The table of {name} has over {MAX_TABLE_CELLS:,} cells. Give it fewer parents.")
    if len(entry["table"]) != math.prod(shape):
        raise InputError(f"The table of {name} needs {math.prod(shape)} rows, one for each state of its parents.")
    table = np.zeros((math.prod(shape), len(values)))
    for index, row in enumerate(entry["table"]):
        if isinstance(row, list):
            if len(row) != len(values):
                raise InputError(f"Row {index + 1} of the table of {name} needs {len(values)} probabilities.")
            table[index] = row
        elif _text(row) in values:
            table[index, values.index(_text(row))] = 1
        else:
            raise unknown(f"value in the table of {name}", row, values)
    aliases = {alias: _text(value) for alias, value in entry.get("aliases", {}).items()}
    edges = tuple(map(float, entry.get("edges", ())))
    return Variable(name, values, parents, table.reshape(*shape, len(values)), aliases, edges)


def _event(entry: dict[str, Any]) -> Event:
    return {name: _texts(values) for name, values in entry.items()}


def _statement(entry: dict[str, Any]) -> Statement:
    do = {name: _text(value) for name, value in entry["do"].items()}
    names = _text(entry["name"]), _text(entry["mechanic"]), _text(entry.get("text", ""))
    return Statement(*names, _event(entry.get("given", {})), do, _event(entry["then"]), entry["claim"])
