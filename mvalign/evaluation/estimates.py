"""Figures of single edits, and their means with bootstrap intervals."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

RESAMPLES = 1000

Row = dict[str, Any]
"""One editor's figures for one edit, with its `contrast`. A figure that does not apply is absent or None."""


class Estimate(NamedTuple):
    mean: float
    low: float
    high: float
    edits: int


def mean(rows: Iterable[Row], key: str) -> float | None:
    values = [row[key] for row in rows if row.get(key) is not None]
    return math.fsum(values) / len(values) if values else None


def estimate(rows: Sequence[Row], key: str) -> Estimate | None:
    """The mean and its 95% percentile interval. Contrasts are resampled whole, as their edits share a picture."""
    groups: dict[str, list[float]] = defaultdict(list)
    for row in rows:
        if row.get(key) is not None:
            groups[row["contrast"]].append(row[key])
    centre = mean(rows, key)
    if centre is None:
        return None
    totals = np.array([(math.fsum(values), len(values)) for values in groups.values()])
    sums = resampled(totals, np.random.default_rng(0))
    low, high = np.percentile(sums[:, 0] / sums[:, 1], [2.5, 97.5]).tolist()
    return Estimate(centre, min(low, centre), max(high, centre), int(totals[:, 1].sum()))


def resampled(parts: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """(resamples, columns) sums, made a few at a time to bound the memory."""
    count = len(parts)
    at_once = max(1, min(RESAMPLES, 500_000 // parts.size))
    sums = [parts[random.integers(count, size=(at_once, count))].sum(1) for _ in range(0, RESAMPLES, at_once)]
    return np.concatenate(sums)[:RESAMPLES]


def summarised(
    rows: Sequence[Row], keys: Iterable[str], prefix: str = ""
) -> tuple[dict[str, float | None], dict[str, list[float]]]:
    """The mean of each figure, and the intervals of those that have one."""
    means: dict[str, float | None] = {}
    intervals = {}
    for key in keys:
        means[key] = None
        found = estimate(rows, prefix + key)
        if found:
            means[key], intervals[key] = found.mean, [found.low, found.high]
    return means, intervals
