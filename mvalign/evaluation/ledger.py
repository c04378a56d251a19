"""Figures of single edits, and their means with bootstrap intervals."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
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
    if (centre := mean(rows, key)) is None:
        return None
    totals = np.array([(math.fsum(values), len(values)) for values in groups.values()])
    low, high = interval(totals, lambda sums: sums[:, 0] / sums[:, 1])
    return Estimate(centre, min(low, centre), max(high, centre), int(totals[:, 1].sum()))


def interval(parts: np.ndarray, statistic: Callable[[np.ndarray], np.ndarray]) -> tuple[float, float]:
    """Of a statistic of the column sums of `parts`, whose rows are resampled."""
    low, high = np.percentile(statistic(resampled(parts, np.random.default_rng(0))), [2.5, 97.5])
    return float(low), float(high)


def resampled(parts: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """(resamples, columns) sums, made a few at a time to bound the memory."""
    count = len(parts)
    at_once = max(1, min(RESAMPLES, 500_000 // parts.size))
    sums = [parts[random.integers(count, size=(at_once, count))].sum(1) for _ in range(0, RESAMPLES, at_once)]
    return np.concatenate(sums)[:RESAMPLES]


def summarised(rows: Sequence[Row], keys: Iterable[str], prefix: str = "") -> dict[str, Estimate | None]:
    return {key: estimate(rows, prefix + key) for key in keys}


def means(estimates: Mapping[str, Estimate | None]) -> dict[str, float | None]:
    return {key: found.mean if found else None for key, found in estimates.items()}


def intervals(estimates: Mapping[str, Estimate | None]) -> dict[str, list[float]]:
    return {key: [found.low, found.high] for key, found in estimates.items() if found}
