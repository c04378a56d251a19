"""What a check finds. Problems are collected, not raised, so that one run shows them all."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from mvalign.errors import InputError


@dataclass(frozen=True)
class Problem:
    """`row` is the line of the table's file, which is also the row that a spreadsheet shows."""

    severity: Literal["error", "warning"]
    kind: str
    message: str
    row: int | None = None

    def __str__(self) -> str:
        return self.message if self.row is None else f"Row {self.row}: {self.message}"


class Problems(list[Problem]):
    def error(self, kind: str, message: object, row: int | None = None) -> None:
        self.append(Problem("error", kind, str(message), row))

    def warn(self, kind: str, message: object, row: int | None = None) -> None:
        self.append(Problem("warning", kind, str(message), row))

    def refuse(self, table: object, *kinds: str) -> None:
        """Raise the first error, of these kinds or of any."""
        for problem in self.errors:
            if problem.kind in kinds or not kinds:
                raise InputError(f"{table}: {problem}")

    @property
    def errors(self) -> list[Problem]:
        return [problem for problem in self if problem.severity == "error"]

    @property
    def warnings(self) -> list[Problem]:
        return [problem for problem in self if problem.severity == "warning"]


def summary(problems: Iterable[Problem], each: int) -> Iterator[str]:
    """The first few problems of each kind, and a count of the rest."""
    kinds = defaultdict(list)
    for problem in problems:
        kinds[problem.kind].append(problem)
    for found in kinds.values():
        lines = list(map(str, found[:each]))
        if len(found) > each:
            lines[-1] += f" ({len(found) - each:,} more like this.)"
        yield from lines


def quoted(text: str) -> str:
    """A user's text in a message: short, and with no character that a terminal would act on."""
    return repr(text if len(text) <= 80 else f"{text[:77]}...")
