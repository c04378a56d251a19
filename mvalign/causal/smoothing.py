"""Telling a cell of a counted table that is merely rare from one that a rule keeps empty."""

import numpy as np

from mvalign.causal.node import Floats

EXPECTED = 3
"""An empty cell is evidence of a rule if independence would have put this many rows there."""
RARE = 2
"""Beside a value with no more rows than this, another may have been missed by chance."""
PRIOR = 0.5
"""The rows that are added to each state of the parents, in the proportions of the whole column."""


def smoothed(counts: Floats, *, ranges: bool) -> Floats:
    """(values of each parent..., values) counts, with a little in each empty cell that no rule explains.

    A variable that its parents always settled is a rule throughout. Otherwise a value is ruled out by a state of the
    parents, or by one parent's value, under which it was expected and never came. The `ranges` of a number have tails,
    so they are ruled out only where a single one occurs.
    """
    if ((counts > 0).sum(-1) <= 1).all():
        return counts
    parents = range(counts.ndim - 1)
    shares = counts.sum(tuple(parents)) / counts.sum()
    ruled_out = _ruled_out(counts, shares, ranges)
    for parent in parents:
        others = tuple(axis for axis in parents if axis != parent)
        ruled_out = ruled_out | _ruled_out(counts.sum(others, keepdims=True), shares, ranges)
    seen = counts.sum(-1, keepdims=True) > 0
    return np.where((counts == 0) & seen & ~ruled_out, PRIOR * shares, counts)


def normalised(counts: Floats) -> Floats:
    """Counts as chances. A state of the parents that has none takes after the nearest states that have some."""
    if not counts.any():
        counts = np.ones_like(counts)
    while (unseen := counts.sum(-1) == 0).any():
        neighbours = sum(counts.sum(axis, keepdims=True) for axis in range(counts.ndim - 1))
        counts = np.where(unseen[..., None], neighbours, counts)
    return counts / counts.sum(-1, keepdims=True)


def _ruled_out(counts: Floats, shares: Floats, ranges: bool) -> np.ndarray:
    tailed = ((counts > 0) & (counts <= RARE)).any(-1, keepdims=True)
    if ranges:
        tailed = (counts > 0).sum(-1, keepdims=True) > 1
    return (counts == 0) & (counts.sum(-1, keepdims=True) * shares >= EXPECTED) & ~tailed
