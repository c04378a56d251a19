"""From a column's cells to a variable's values: one spelling for each, and no guess where two readings are possible."""

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mvalign.causal import Variable
from mvalign.contrasts.problems import Problems, quoted
from mvalign.contrasts.tables import bins
from mvalign.errors import InputError

MAX_VALUES = 1000

_BOOLEANS = dict.fromkeys(("1", "true", "yes", "wahr", "vrai", "verdadero"), "1") | dict.fromkeys(
    ("0", "false", "no", "falsch", "faux", "falso"), "0"
)
_WHOLE = re.compile(r"(-?(?:0|[1-9]\d*))(?:[.,]00?)?")
_FORMULA_ERROR = re.compile(r"#(N/A|VALUE!|REF!|DIV/0!|NAME\?|NUM!|NULL!)")
_MISSING = {"nan", "na", "n/a", "<na>", "null"}


@dataclass(frozen=True, eq=False)
class Column:
    """The code of each row's value, or -1 where it has none that can be used."""

    values: tuple[str, ...]
    codes: NDArray[np.int16]
    edges: tuple[float, ...] = ()


class ColumnReader:
    """Reads the cells of one column, and reports the faulty ones by row."""

    def __init__(self, name: str, cells: list[str], lines: list[int], problems: Problems) -> None:
        self.name, self.cells, self.lines, self.problems = name, cells, lines, problems
        self.counts = Counter(cells)
        self._ignore = f"rename the column _{name} to have it ignored"
        self._drop_missing()

    def categories(self, contrasts: int) -> Column | None:
        """The column as it stands, or None if it cannot be a variable."""
        if not self.counts or self._has_too_many_values(contrasts):
            return None
        spelling = _typed(list(self.counts)) or self._one_spelling_each()
        return self._coded(spelling, _in_order(set(spelling.values())))

    def ranges(self, asked: int | Sequence[float]) -> Column | None:
        """A numeric column, in bins."""
        numbers = bins.numbers(self.counts)
        if self.counts and not any(letter.isdigit() for cell in self.counts for letter in cell):
            self.problems.error(
                "bins", f"{self.name} holds no numbers, so it cannot be binned. Leave it out of --bins."
            )
            return None
        advice = f"is no number, or could be two, so {self.name} cannot be binned. Write it like 1234.5."
        self._report("value", {cell: f"{quoted(cell)} {advice}" for cell in self.counts.keys() - numbers.keys()})
        if not numbers:
            return None
        edges = bins.cuts(np.array([numbers[cell] for cell in self.cells if cell in numbers]), asked)
        if not edges:
            self.problems.error("bins", f"{self.name} has a single value, so it cannot be binned.")
            return None
        values = bins.labels(edges)
        places = np.searchsorted(edges, list(numbers.values()), side="right")
        return self._coded({cell: values[place] for cell, place in zip(numbers, places, strict=True)}, values, edges)

    def declared(self, variable: Variable) -> Column:
        """The column in the spelling of a variable of `causal.json`."""
        spelling, faults, typed = {}, {}, _typed(list(self.counts))
        for cell in self.counts:
            try:
                spelling[cell] = variable.resolve(typed[cell] if typed.get(cell) in variable.codes else cell)
            except InputError as error:
                faults[cell] = f"{error} The values are listed in causal.json."
        self._report("value", faults)
        return self._coded(spelling, variable.values, variable.edges)

    def _coded(self, spelling: dict[str, str], values: tuple[str, ...], edges: tuple[float, ...] = ()) -> Column:
        places = {value: code for code, value in enumerate(values)}
        code = {cell: places[value] for cell, value in spelling.items()}
        return Column(values, np.array([code.get(cell, -1) for cell in self.cells], np.int16), edges)

    def _report(self, kind: str, faults: dict[str, str]) -> None:
        if faults:
            for cell, line in zip(self.cells, self.lines, strict=True):
                if cell in faults:
                    self.problems.error(kind, faults[cell], line)

    def _drop_missing(self) -> None:
        """`NA` may be a value, as `none` is. Among numbers and booleans it can only be a gap."""
        missing = {cell for cell in self.counts if not cell or _FORMULA_ERROR.fullmatch(cell)}
        maybe = {cell for cell in self.counts if cell.lower() in _MISSING}
        rest = list(self.counts.keys() - maybe - missing)
        if maybe and rest and (_typed(rest) or len(bins.numbers(rest)) == len(rest)):
            missing |= maybe
        if missing == self.counts.keys():
            self.problems.error("empty cell", f"The column {self.name} is empty. Fill it in, or {self._ignore}.")
        else:
            advice = f"Fill it in (the word none is a value), remove its contrast, or {self._ignore}."
            faults = {cell: f"{self.name} is missing ({cell}). {advice}" for cell in missing}
            if "" in missing:
                faults[""] = f"{self.name} is empty. {advice}"
            self._report("empty cell", faults)
        for cell in missing:
            del self.counts[cell]

    def _has_too_many_values(self, contrasts: int) -> bool:
        count, rows = len(self.counts), len(self.cells)
        if (count >= 0.9 * rows and count >= 8) or (count >= 0.9 * contrasts and count > 24):
            fault = f"has a new value in nearly every row ({count:,} values in {rows:,} rows)"
        elif count > MAX_VALUES:
            fault = f"has {count:,} values, over the limit of {MAX_VALUES:,}"
        else:
            return False
        cure = "If it is a caption, call it caption"
        if len(bins.numbers(self.counts)) == count:
            cure = f"Turn it into ranges with --bins {self.name}=4"
        self.problems.error("too many values", f"The column {self.name} {fault}. {cure}, or {self._ignore}.")
        return True

    def _one_spelling_each(self) -> dict[str, str]:
        """Words that differ only in case or spacing are one value, spelt the commonest way. `a` and `A` stay two."""
        spelling, commonest = {}, dict[str, str]()
        for cell, _ in self.counts.most_common():
            words = " ".join(unicodedata.normalize("NFC", cell).split())
            spelling[cell] = commonest.setdefault(_compared_as(words), words)
            if spelling[cell] != words:
                self._doubt(cell, f"which is read as {quoted(spelling[cell])}.")
        common = [cell for cell, count in self.counts.most_common(50) if count >= 5]
        for cell, count in self.counts.items():
            if count == 1 and spelling[cell] == cell:
                for meant in difflib.get_close_matches(cell, common, n=1, cutoff=0.75):
                    self._doubt(cell, f"as in no other row. Did you mean {quoted(meant)}?")
        return spelling

    def _doubt(self, cell: str, remark: str) -> None:
        self.problems.warn("spelling", f"{self.name} is {quoted(cell)}, {remark}", self.lines[self.cells.index(cell)])


def _compared_as(words: str) -> str:
    whole = _WHOLE.fullmatch(words)
    if whole:
        return whole[1]
    return words.casefold() if len(words) > 2 else words


def _typed(cells: list[str]) -> dict[str, str]:
    """The plain spelling of each cell, if all are booleans or all are whole numbers. `007` is neither."""
    booleans, wholes = {}, {}
    for cell in cells:
        word = cell.lower()
        whole = _WHOLE.fullmatch(cell)
        if whole:
            word = wholes[cell] = whole[1]
        if word in _BOOLEANS:
            booleans[cell] = _BOOLEANS[word]
    for spelling in booleans, wholes:
        if len(spelling) == len(cells):
            return spelling
    return {}


def _in_order(values: set[str]) -> tuple[str, ...]:
    """Numbers by size, since parallel worlds are coupled through the order of the values."""
    numbers = bins.numbers(values)
    return tuple(sorted(values, key=lambda value: (value not in numbers, numbers.get(value, 0), value)))
