"""Which columns are numbers, which are cut into ranges, and which are categories."""

import re
from collections.abc import Iterable, Mapping, Sequence

from mvalign.causal.spelling import snake
from mvalign.contrasts.tables.bins import Bins, check_bins
from mvalign.errors import InputError

MOST_CATEGORIES = 20

_PADDED = re.compile(r"0\d+")
_LABEL = re.compile(r"(.+_)?(id|ids|seed|index|row)")


Kinds = dict[str, tuple[str, int | Sequence[float]]]
"""Column -> the flag that names it, `bins`, `numbers` or `categories`, and its bins."""


def asked_kinds(bins: Bins | None, numbers: Iterable[str], categories: Iterable[str]) -> Kinds:
    kinds: Kinds = {snake(name): ("bins", asked) for name, asked in (bins or {}).items()}
    for name, (_, asked) in kinds.items():
        check_bins(name, asked)
    for flag, words in ("numbers", numbers), ("categories", categories):
        text = words if isinstance(words, str) else ",".join(words)
        for name in map(snake, filter(None, text.split(","))):
            if kinds.setdefault(name, (flag, ()))[0] != flag:
                raise InputError(f"{name} is in both --{kinds[name][0]} and --{flag}. Keep one.")
    return kinds


def are_labels(name: str, numbers: Mapping[str, float], contrasts: int) -> bool:
    """Whether these cells, each with its number, name things and measure nothing: `007`, a seed, or a row's number."""
    if not all(number.is_integer() for number in numbers.values()):
        return False
    if _LABEL.fullmatch(name) or any(map(_PADDED.fullmatch, numbers)):
        return True
    consecutive = max(numbers.values()) - min(numbers.values()) < 1.05 * len(numbers)
    return consecutive and min(numbers.values()) in (0, 1) and len(numbers) >= 0.9 * contrasts
