"""Figures of single edits; their means and paired differences, with bootstrap intervals."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np

RESAMPLES = 1000
FEWEST_TO_COMPARE = 10
"""Contrasts. Resampling fewer gives intervals that are too narrow."""
AHEAD, BEHIND, UNCLEAR, TOO_FEW = "ahead", "behind", "no clear difference", "too few contrasts"

Row = dict[str, Any]
"""One editor's figures for one edit, with its `contrast`. A figure that does not apply is absent or None."""
Rows = Mapping[str, list[Row]]
"""By editor."""


def values(rows: Iterable[Row], key: str) -> list[Any]:
    return [row[key] for row in rows if row.get(key) is not None]


def mean(rows: Iterable[Row], key: str) -> float | None:
    found = values(rows, key)
    return math.fsum(found) / len(found) if found else None


def means(rows: Collection[Row], keys: Iterable[str]) -> dict[str, Any]:
    return {key: mean(rows, key) for key in keys}


def summary(rows: Rows, keys: Collection[str]) -> dict[str, Any]:
    """Each editor's `scores`, and the `intervals` of those that it has."""
    scores, intervals = {}, {}
    for name, listed in rows.items():
        scores[name] = means(listed, keys)
        intervals[name] = {key: _bootstrap(_totals(listed, key))[1:] for key in keys if values(listed, key)}
    return {"scores": scores, "intervals": intervals}


def difference(rows: Iterable[Row], others: Iterable[Row], key: str) -> dict[str, Any] | None:
    """Of two editors' means on the same edits, paired by contrast, for a score of which more is better."""
    ours, theirs = _totals(rows, key), _totals(others, key)
    if not len(ours):
        return None
    gaps = np.round(ours[:, 0] / ours[:, 1] - theirs[:, 0] / theirs[:, 1], 10)  # A rounding error is no lead.
    gap, low, high = _bootstrap(np.column_stack([gaps * ours[:, 1], ours[:, 1]]))
    if len(gaps) < FEWEST_TO_COMPARE:
        return {"difference": gap, "interval": None, "finding": TOO_FEW}
    finding = UNCLEAR
    if low > 0 or high < 0:
        finding = AHEAD if low > 0 else BEHIND
    return {"difference": gap, "interval": [low, high], "finding": finding}


def resampled(parts: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """(resamples, columns) sums of the rows, made a few at a time to bound the memory."""
    count, sums = len(parts), []
    at_once = max(1, min(RESAMPLES, 500_000 // parts.size))
    for _ in range(0, RESAMPLES, at_once):
        sums.append(parts.take(random.integers(count, size=(at_once, count)).T, 0).sum(0))
    return np.concatenate(sums)[:RESAMPLES]


def _totals(rows: Iterable[Row], key: str) -> np.ndarray:
    """(contrasts, 2) sums and counts. A contrast's edits and their seeds share a picture, and are resampled whole."""
    groups = defaultdict(list)
    for row in rows:
        if row.get(key) is not None:
            groups[row["contrast"]].append(row[key])
    return np.array([(math.fsum(group), len(group)) for group in groups.values()])


def _bootstrap(totals: np.ndarray) -> list[float]:
    """The mean and its 95% percentile interval."""
    centre = math.fsum(totals[:, 0]) / math.fsum(totals[:, 1])
    sums = resampled(totals, np.random.default_rng(0))
    low, high = np.percentile(sums[:, 0] / sums[:, 1], [2.5, 97.5]).tolist()
    return [centre, min(low, centre), max(high, centre)]
