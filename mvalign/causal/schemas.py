"""Reading `causal.json`. Import this only to read one: pydantic is slow to import."""

import difflib
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, TypeVar

import numpy as np
from pydantic import BaseModel, BeforeValidator, Discriminator, Tag, model_validator

from mvalign import legacy_wording, stored
from mvalign.causal.causal_json import FORMATS, MAX_TABLE_CELLS, Values
from mvalign.causal.formula import Formula, Term
from mvalign.causal.mixture import Mixture
from mvalign.causal.model import CausalModel, Node
from mvalign.causal.number import NORMAL, Link, Number
from mvalign.causal.statements import Statement
from mvalign.causal.variable import Logistic, Variable
from mvalign.errors import InputError, counted, unknown
from mvalign.files import check_format, read_json

T = TypeVar("T")
TABLE_KEYS = ("name", "values", "parents", "table", "aliases", "edges")


def _text(value: object) -> str:
    if isinstance(value, bool):
        return str(int(value))
    if isinstance(value, str | int | float):
        return str(value)
    raise ValueError(f"{str(value)[:40]} stands where a name or a value belongs")


Text = Annotated[str, BeforeValidator(_text)]
"""A name or a value, which may be written as a number or a boolean."""
Several = Annotated[tuple[T, ...], BeforeValidator(lambda value: value if isinstance(value, list) else [value])]
"""A single item needs no brackets."""
Row = Annotated[
    Annotated[list[float], Tag("probabilities")] | Annotated[Text, Tag("value")],
    Discriminator(lambda row: "probabilities" if isinstance(row, list) else "value"),
]


class StoredTerm(BaseModel, extra="forbid", allow_inf_nan=False):
    weight: Several[float]
    times: Several[Text] = ()
    above: dict[str, float] = {}
    where: dict[str, Text] = {}


class StoredVariable(BaseModel):
    """A category has `values`, and a `table`, `tables` or `odds`. A number has a `range`."""

    name: Text
    values: Several[Text] = ()
    parents: Several[Text] = ()
    table: Several[Row] = ()
    aliases: dict[str, Text] = {}
    edges: tuple[float, ...] = ()
    odds: list[StoredTerm] = []
    tables: list[Several[Row]] = []
    weights: list[float] = []
    redrawn: float = 0
    cuts: dict[str, list[float]] = {}
    range: tuple[float, float] | None = None
    bounds: tuple[float | None, float | None] = (None, None)
    centre: list[StoredTerm] = []
    log_spread: list[StoredTerm] = []
    residuals: tuple[float, ...] = ()
    accuracy: tuple[float, float] = Number.accuracy
    fixed: float | None = None

    @model_validator(mode="before")
    @classmethod
    def _of_one_kind(cls, entry: Any) -> Any:
        """Format 1 passed over keys that it did not know, so a table makes those of the other kinds comments."""
        if not isinstance(entry, dict):
            return entry
        if "table" in entry:
            entry = {key: entry[key] for key in entry.keys() & TABLE_KEYS}
        if "range" not in entry and "values" not in entry:
            raise ValueError("the values of a category are missing, or the range of a number")
        if "values" in entry and not entry.keys() & {"table", "tables", "odds", "range"}:
            raise ValueError("its table is missing")
        if "range" in entry and "values" in entry:
            raise ValueError("a variable has values or a range, not both")
        return entry

    def built(self, values_of: Values) -> Node:
        for parent in self.parents:
            if parent not in values_of:
                raise unknown(f"parent of {self.name}", parent, values_of)
        if self.range:
            centre, log_spread = (self._formula(terms, values_of) for terms in (self.centre, self.log_spread))
            noise = self.residuals or NORMAL, self.fixed, self.accuracy
            return Number(self.name, self.range, self.parents, Link(*self.bounds), centre, log_spread, *noise)
        family, labels = (self.name, self.values, self.parents), self.model_dump(include={"aliases", "edges"})
        if self.odds:
            return Logistic(*family, self._formula(self.odds, values_of, len(self.values)), **labels)
        if not self.tables:
            return Variable(*family, self._table(self.table, values_of), **labels)
        if any(values_of[name] for name in self.cuts.keys() & self.parents):
            raise InputError(f"The cuts of {self.name} name a category. They divide numbers.")
        tables = np.stack([self._table(rows, values_of) for rows in self.tables], -2)
        return Mixture(*family, tables, np.array(self.weights), self.redrawn, self.cuts, **labels)

    def _formula(self, entries: list[StoredTerm], values_of: Values, *outputs: int) -> Formula:
        terms = []
        for entry in entries:
            if len(entry.weight) != math.prod(outputs):
                raise InputError(f"Each term of {self.name} needs {counted(math.prod(outputs), 'weight')}.")
            for parent, value in entry.where.items():
                if value not in values_of.get(parent, ()):
                    raise unknown(f"value of {parent} in a term of {self.name}", value, values_of.get(parent, ()))
            where = {parent: values_of[parent].index(value) for parent, value in entry.where.items()}
            terms.append(Term(entry.times, entry.above, where))
        return Formula(terms, np.array([entry.weight for entry in entries]).reshape(len(entries), *outputs))

    def _table(self, rows: tuple[Row, ...], values_of: Values) -> np.ndarray:
        name, values = self.name, self.values
        shape = [len(self.cuts[one]) + 1 if one in self.cuts else len(values_of[one]) for one in self.parents]
        if 0 in shape:
            raise InputError(f"{name} has a number among its parents, so it needs odds in place of a table, or cuts.")
        if math.prod(shape) * len(values) * max(1, len(self.tables)) > MAX_TABLE_CELLS:
            raise InputError(f"The table of {name} has over {MAX_TABLE_CELLS:,} cells. Give it fewer parents.")
        if len(rows) != math.prod(shape):
            raise InputError(f"The table of {name} needs {math.prod(shape)} rows, one for each state of its parents.")
        table = np.zeros((len(rows), len(values)))
        for index, row in enumerate(rows):
            if isinstance(row, list):
                if len(row) != len(values):
                    raise InputError(f"Row {index + 1} of the table of {name} needs {len(values)} probabilities.")
                table[index] = row
            elif row in values:
                table[index, values.index(row)] = 1
            else:
                raise unknown(f"value in the table of {name}", row, values)
        return table.reshape(*shape, len(values))


class StoredStatement(BaseModel):
    name: Text
    mechanic: Text
    text: Text = ""
    given: dict[str, Several[Text]] = {}
    do: dict[str, Text]
    then: dict[str, Several[Text]]
    claim: Any


class StoredModel(BaseModel):
    variables: list[StoredVariable]
    aliases: Annotated[dict[str, str], BeforeValidator(lambda aliases: aliases or {})] = {}
    statements: Annotated[list[StoredStatement], BeforeValidator(lambda statements: statements or [])] = []
    wording: dict[str, Any] = {}


def read(path: Path) -> CausalModel:
    data = read_json(path)
    check_format(path, data.get("format", 1), max(FORMATS.values()))
    for key, place, absent in unknown_keys(data):
        for meant in difflib.get_close_matches(key.lower(), absent, n=1, cutoff=0.7):
            raise InputError(f"{path} has the unknown key {key!r} in {place}. Did you mean {meant}?")
    model = stored.parse(StoredModel, data, path, "is not a causal model")
    values = {entry.name: entry.values for entry in model.variables}
    wording = model.wording if "wording" in data else legacy_wording.migrated(values)
    try:
        variables = [entry.built(values) for entry in model.variables]
        return CausalModel(variables, model.aliases, [Statement(**vars(one)) for one in model.statements], wording)
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None


def unknown_keys(data: dict[str, Any]) -> Iterator[tuple[str, str, list[str]]]:
    """Each with its place in words, and the keys that are absent there. One that starts with `_` is a comment."""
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
