"""Which columns are numbers, which are cut into ranges, and which are categories."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from mvalign.causal.spelling import snake
from mvalign.contrasts.tables.bins import Bins, check_bins
from mvalign.errors import InputError

MOST_CATEGORIES = 20

_PADDED = re.compile(r"0\d+")
_LABEL = re.compile(r"(.+_)?(id|ids|seed|index|row)")


@dataclass(frozen=True)
class Kinds:
    """What was asked, by column name."""

    bins: Bins
    numbers: Collection[str]
    categories: Collection[str]
    most_categories: int | None
    """A numeric column with more distinct values is a number. With None, only one that has too many for a category."""

    @staticmethod
    def of(bins: Bins | None, numbers: Iterable[str], categories: Iterable[str], most: int | None) -> "Kinds":
        kinds = Kinds(
            {snake(name): asked for name, asked in (bins or {}).items()}, _names(numbers), _names(categories), most
        )
        for name, asked in kinds.bins.items():
            check_bins(name, asked)
        flags: dict[str, str] = {}
        for flag, names in kinds.by_flag().items():
            for name in names:
                if flags.setdefault(name, flag) != flag:
                    raise InputError(f"{name} is in both --{flags[name]} and --{flag}. Keep one.")
        return kinds

    def by_flag(self) -> dict[str, Collection[str]]:
        return {"bins": self.bins, "numbers": self.numbers, "categories": self.categories}


def _names(given: Iterable[str]) -> list[str]:
    if isinstance(given, str):
        given = [given]
    return [snake(name) for word in given for name in word.split(",")]


def are_labels(name: str, numbers: Mapping[str, float], contrasts: int) -> bool:
    """Whether these cells, each with its number, name things and measure nothing: `007`, a seed, or a row's number."""
    if not all(number.is_integer() for number in numbers.values()):
        return False
    if _LABEL.fullmatch(name) or any(map(_PADDED.fullmatch, numbers)):
        return True
    consecutive = max(numbers.values()) - min(numbers.values()) < 1.05 * len(numbers)
    return consecutive and min(numbers.values()) in (0, 1) and len(numbers) >= 0.9 * contrasts
