"""From a column's cells to a variable's values: one spelling for each, and no guess where two readings are possible."""

import difflib
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mvalign.causal import Number, spelling
from mvalign.causal.model import Node
from mvalign.causal.variable import Category
from mvalign.contrasts.pictures import PICTURE_SUFFIXES
from mvalign.contrasts.problems import Problems, quoted
from mvalign.contrasts.tables import bins
from mvalign.contrasts.tables.kinds import Kinds, are_labels
from mvalign.errors import InputError

MAX_VALUES = 1000

_FORMULA_ERROR = re.compile(r"#(N/A|VALUE!|REF!|DIV/0!|NAME\?|NUM!|NULL!)")
_MISSING = {"nan", "na", "n/a", "<na>", "null"}


@dataclass(frozen=True, eq=False)
class Column:
    """The code of each row's value, or -1 where it has none that can be used."""

    values: tuple[str, ...]
    codes: NDArray[np.integer]
    edges: tuple[float, ...] = ()
    numbers: NDArray[np.float64] | None = None
    """Of a continuous variable, in place of `values`: the distinct ones, rising."""

    def value(self, code: int) -> str | float:
        return self.values[code] if self.numbers is None else self.numbers.item(code)

    def counts(self) -> dict[str, int]:
        return {self.values[code]: count for code, count in sorted(Counter(self.codes.tolist()).items()) if code >= 0}

    @property
    def encoded(self) -> NDArray:
        """Each row as a mechanism takes it."""
        return self.codes if self.numbers is None else self.numbers[self.codes]


class ColumnReader:
    """Reads the cells of one column, and reports the faulty ones by row."""

    def __init__(self, name: str, cells: list[str], lines: list[int], problems: Problems) -> None:
        self.name, self.cells, self.lines, self.problems = name, cells, lines, problems
        self.counts = Counter(cells)
        self._ignore = f"rename the column _{name} to have it ignored"
        self._drop_missing()

    def read(self, kinds: Kinds, most_categories: int | None, contrasts: int) -> Column | None:
        """As the kind that was asked for, or that it looks like. None if it cannot be a variable."""
        flag, asked = kinds.get(self.name, ("", ()))
        if flag == "bins":
            return self.ranges(asked)
        if flag == "numbers" or (not flag and self._looks_continuous(most_categories, contrasts)):
            return self.continuous()
        if not self.counts or self._has_too_many_values(contrasts):
            return None
        meant = _typed(list(self.counts)) or self._one_spelling_each()
        return self._coded(meant, _in_order(set(meant.values())))

    def continuous(self, stated: Number | None = None) -> Column | None:
        numbers = self._numbers("be a number", "numbers")
        distinct = np.unique(list(numbers.values()))
        if stated:
            self._check_range(numbers, stated)
        elif len(distinct) == 1:
            self._fail("numbers", f"has a single value, so it cannot be learned. Vary it, or {self._ignore}.")
        if not numbers:
            return None
        code = dict(zip(numbers, np.searchsorted(distinct, list(numbers.values())).tolist(), strict=True))
        return Column((), np.array([code.get(cell, -1) for cell in self.cells], np.int32), numbers=distinct + 0.0)

    def ranges(self, asked: int | Sequence[float]) -> Column | None:
        """A numeric column, in bins."""
        numbers = self._numbers("be binned", "bins")
        if not numbers:
            return None
        edges = bins.cuts(np.array([numbers[cell] for cell in self.cells if cell in numbers]), asked)
        if not edges:
            self._fail("bins", "has a single value, so it cannot be binned.")
            return None
        values = bins.labels(edges)
        places = np.searchsorted(edges, list(numbers.values()), side="right")
        meant = {cell: values[place] for cell, place in zip(numbers, places, strict=True)}
        self._check_spread(numbers, meant)
        return self._coded(meant, values, edges)

    def declared(self, variable: Node) -> Column | None:
        """The column in the spelling of a variable of `causal.json`."""
        if isinstance(variable, Number):
            return self.continuous(variable)
        assert isinstance(variable, Category)
        meant, faults = self._in_ranges(variable), {}
        for cell in self.counts:
            if cell not in meant:
                try:
                    meant[cell] = variable.named(cell) or variable.resolve(cell)
                except InputError as error:
                    faults[cell] = f"{error} The values are listed in causal.json."
        self._report("value", faults)
        for cell, value in meant.items():
            in_another_case = cell != value and cell.lower() == value.lower()
            if in_another_case and value in self.counts and not variable.booleans:
                self._doubt(cell, f"which is read as {quoted(value)}.")
        return self._coded(meant, variable.values, variable.edges)

    def _numbers(self, purpose: str, flag: str) -> dict[str, float]:
        """Of each cell that holds one. The others are reported."""
        numbers = spelling.numbers(self.counts)
        if self.counts and not any(letter.isdigit() for cell in self.counts for letter in cell):
            self._fail(flag, f"holds no numbers, so it cannot {purpose}. Leave it out of --{flag}.")
            return {}
        advice = f"is no number, or could be two, so {self.name} cannot {purpose}. Write it like 1234.5."
        self._report("value", {cell: f"{quoted(cell)} {advice}" for cell in self.counts.keys() - numbers.keys()})
        return numbers

    def _looks_continuous(self, most: int | None, contrasts: int) -> bool:
        """A few cells that are no numbers do not make a category of it: they are typing errors."""
        if not (self._excess(contrasts) or (most is not None and len(self.counts) > most)):
            return False
        numbers = spelling.numbers(self.counts)
        if not self._excess(contrasts) and (most is None or len(set(numbers.values())) <= most):
            return False
        numeric = sum(self.counts[cell] for cell in numbers) >= 0.9 * self.counts.total()
        return numeric and not are_labels(self.name, numbers, contrasts)

    def _check_range(self, numbers: dict[str, float], stated: Number) -> None:
        low, high = stated.range
        outside = [cell for cell, number in numbers.items() if not low <= number <= high]
        if outside:
            fact = f"{self.name} is {quoted(outside[0])}, and causal.json gives it the range {low:g} to {high:g}"
            line = self.lines[self.cells.index(outside[0])]
            self.problems.warn("range", f"{fact}. Correct the cell or the range, and check the unit.", line)

    def _in_ranges(self, variable: Category) -> dict[str, str]:
        """The range of each number, unless the numbers are the names of the ranges."""
        if not variable.edges:
            return {}
        numbers = spelling.numbers(self.counts)
        if all(variable.named(cell) for cell in numbers):
            return {}
        meant = {cell: variable.range_of(number) for cell, number in numbers.items()}
        if len(meant) == len(self.counts):
            self._check_spread(numbers, meant)
        return meant

    def _check_spread(self, numbers: dict[str, float], meant: dict[str, str]) -> None:
        used = set(meant.values())
        if len(used) == 1:
            span = f"its numbers run from {min(numbers.values()):g} to {max(numbers.values()):g}"
            advice = "Cut between them, in the same unit."
            self.problems.warn("one range", f"Every row of {self.name} falls into {used.pop()}: {span}. {advice}")

    def _coded(self, meant: dict[str, str], values: tuple[str, ...], edges: tuple[float, ...] = ()) -> Column:
        places = {value: code for code, value in enumerate(values)}
        code = {cell: places[value] for cell, value in meant.items()}
        return Column(values, np.array([code.get(cell, -1) for cell in self.cells], np.int16), edges)

    def _fail(self, kind: str, fault: str) -> None:
        self.problems.error(kind, f"The column {self.name} {fault}")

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
        if maybe and rest and (_typed(rest) or len(spelling.numbers(rest)) == len(rest)):
            missing |= maybe
        if missing == self.counts.keys():
            self._fail("empty cell", f"is empty. Fill it in, or {self._ignore}.")
        else:
            advice = f"Fill it in (the word none is a value), remove its contrast, or {self._ignore}."
            faults = {cell: f"{self.name} is missing ({cell}). {advice}" for cell in missing}
            if "" in missing:
                faults[""] = f"{self.name} is empty. {advice}"
            self._report("empty cell", faults)
        for cell in missing:
            del self.counts[cell]

    def _excess(self, contrasts: int) -> str:
        """Why it has too many values for a category, if it has."""
        count, rows = len(self.counts), len(self.cells)
        if (count >= 0.9 * rows and count >= 8) or (count >= 0.9 * contrasts and count > 24):
            return f"has a new value in nearly every row ({count:,} values in {rows:,} rows)"
        if count > MAX_VALUES:
            return f"has {count:,} values, over the limit of {MAX_VALUES:,}"
        return ""

    def _has_too_many_values(self, contrasts: int) -> bool:
        fault = self._excess(contrasts)
        if not fault:
            return False
        cure = "If it is a caption, call it caption"
        if all(Path(cell).suffix.lower() in PICTURE_SUFFIXES for cell in self.counts):
            cure = "If each row holds both pictures of a pair, convert the folder with `mvalign import`"
        if len(spelling.numbers(self.counts)) == len(self.counts):
            cure = f"If it measures something, give --numbers {self.name} or --bins {self.name}=4"
        self._fail("too many values", f"{fault}. {cure}, or {self._ignore}.")
        return True

    def _one_spelling_each(self) -> dict[str, str]:
        """Words that differ only in case or spacing are one value, spelt the commonest way. `a` and `A` stay two."""
        meant, commonest = {}, dict[str, str]()
        for cell, _ in self.counts.most_common():
            words = spelling.tidy(cell)
            meant[cell] = commonest.setdefault(spelling.identity(cell), words)
            if meant[cell] != words:
                self._doubt(cell, f"which is read as {quoted(meant[cell])}.")
        common = [cell for cell, count in self.counts.most_common(50) if count >= 5]
        for cell, count in self.counts.items():
            if count == 1 and meant[cell] == cell:
                for likely in difflib.get_close_matches(cell, common, n=1, cutoff=0.75):
                    self._doubt(cell, f"as in no other row. Did you mean {quoted(likely)}?")
        return meant

    def _doubt(self, cell: str, remark: str) -> None:
        self.problems.warn("spelling", f"{self.name} is {quoted(cell)}, {remark}", self.lines[self.cells.index(cell)])


def _typed(cells: list[str]) -> dict[str, str]:
    """The plain spelling of each cell, if all are booleans or all are whole numbers. `007` is neither."""
    for read in spelling.boolean, spelling.whole:
        if all(map(read, cells)):
            return {cell: str(read(cell)) for cell in cells}
    return {}


def _in_order(values: set[str]) -> tuple[str, ...]:
    """Numbers by size, since parallel worlds are coupled through the order of the values."""
    numbers = spelling.numbers(values)
    return tuple(sorted(values, key=lambda value: (value not in numbers, numbers.get(value, 0), value)))
