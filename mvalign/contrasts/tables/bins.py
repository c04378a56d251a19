"""Turning a numeric column into ranges."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from mvalign.contrasts.problems import quoted
from mvalign.errors import InputError

Bins = Mapping[str, int | Sequence[float]]
"""Column -> the number of equally full ranges, or the points at which to cut."""

MAX_BINS = 100


def parse_bins(words: Iterable[str] | None) -> dict[str, int | list[float]]:
    """The words of `--bins`: `age=4` asks for four ranges, and `age=18,65` cuts at 18 and 65 (one cut: `age=18,`)."""
    bins: dict[str, int | list[float]] = {}
    for word in words or ():
        name, _, text = map(str.strip, word.partition("="))
        try:
            asked = int(text) if text.isdecimal() else list(map(float, text.strip("[],").split(",")))
        except ValueError:
            asked = []
        if not name or asked == []:
            raise InputError(f"--bins takes a count (age=4) or the points to cut at (age=18,65), not {quoted(word)}.")
        if bins.setdefault(name, asked) != asked:
            raise InputError(f"--bins is given twice for {name}. Keep one.")
        check_bins(name, asked)
    return bins


def check_bins(name: str, asked: int | Sequence[float]) -> None:
    count = asked if isinstance(asked, int) else len(asked) + 1
    if not 2 <= count <= MAX_BINS:
        raise InputError(f"The bins of {name} must make 2 to {MAX_BINS} ranges, not {count}.")
    if not isinstance(asked, int) and not all(a < b for a, b in itertools.pairwise([-math.inf, *asked, math.inf])):
        raise InputError(f"The bins of {name} must be finite numbers in rising order, such as 18,65.")


def cuts(data: NDArray[np.float64], asked: int | Sequence[float]) -> tuple[float, ...]:
    """The points between the ranges; a range includes its lower one. Ties can leave fewer ranges than were asked."""
    if not isinstance(asked, int):
        return tuple(map(float, asked))
    ordered = np.sort(data)
    points = np.unique(ordered[np.arange(1, asked) * len(ordered) // asked])
    points = points[points > ordered[0]]
    if not len(points):
        points = ordered[ordered > ordered[0]][:1]
    return tuple(_roundest(float(ordered[np.searchsorted(ordered, point) - 1]), float(point)) for point in points)


def _roundest(below: float, point: float) -> float:
    """The number with the fewest decimals that is above `below` and at most `point`."""
    for places in range(12):
        rounded = math.floor(point * 10**places) / 10**places
        if below < rounded <= point:
            return rounded
    return point


def labels(edges: Sequence[float]) -> tuple[str, ...]:
    """`under_18`, `18_to_65`, `65_and_over`."""
    words = [repr(float(edge)).removesuffix(".0") for edge in edges]
    between = [f"{low}_to_{high}" for low, high in itertools.pairwise(words)]
    return (f"under_{words[0]}", *between, f"{words[-1]}_and_over")
