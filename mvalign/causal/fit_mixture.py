"""Fitting a category to pairs of parallel worlds. See docs/causal-models.md.

The worlds of a pair share a hidden base value. Their parents choose an effect, which keeps the base, shifts it or
replaces it. Expectation-maximisation finds the bases, and a decision tree says which effect holds where.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mvalign.causal import spelling
from mvalign.causal.mixture import Mixture, state_of
from mvalign.causal.node import Floats, Worlds
from mvalign.causal.smoothing import normalised, smoothed
from mvalign.causal.variable import Category, Variable

MAX_VALUES, MAX_CELLS, MAX_WORK = 100, 100_000, 3_000_000
"""Of one parent, and of the table. The work of fitting bases is the cells times the square of the values."""
RANGES = 8
"""That a numeric parent is cut into."""
WARM_UP, ROUNDS = 60, 12
SETTLED = 0.01
"""Rounds end when the cost moves by fewer nats."""
REDRAWN = np.array([0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1])
"""The first stands for 0, and leaves room for errors in the tables."""
SPLIT = 2.0
"""The price of a split, in nats."""
DOUBT = 0.25
"""The chance that a state of the parents which hardly a pair has does not follow the tree."""
RARE = 1e-8
"""The weight of a base that no pair has."""


class _Pairs(NamedTuple):
    """The distinct ones. A lone world is a pair with itself."""

    shape: tuple[int, ...]
    """The number of values of each parent."""
    states: NDArray[np.int64]
    codes: NDArray[np.int64]
    """Both are (2, pairs)."""
    counts: NDArray[np.int64]


class _Fit(NamedTuple):
    weights: Floats
    counts: Floats
    """(states, bases, values): of the rows in the leaf that each state and base fall into."""
    redrawn: float
    cost: float
    """The nats that the pairs and the fit take to describe."""


def fit_mixture(variable: Category, codes: NDArray, parents: Worlds, sizes: Mapping[str, int]) -> Category:
    """The variable as these (pairs, 2) worlds show it, given its fit to single rows. A numeric parent has size 0."""
    points = np.arange(1, RANGES) / RANGES
    cuts = {name: np.unique(np.quantile(parents[name], points)).tolist() for name in sizes if not sizes[name]}
    shape, count = tuple(size or len(cuts[name]) + 1 for name, size in sizes.items()), len(variable.values)
    if max(shape) > MAX_VALUES or math.prod(shape) * count > MAX_CELLS:
        return variable
    distinct, counts = np.unique(np.hstack([state_of(parents, cuts, shape), codes]), axis=0, return_counts=True)
    pairs = _Pairs(shape, distinct.T[:2], distinct.T[2:], counts)
    seen = np.zeros((math.prod(shape), count))
    np.add.at(seen, (pairs.states, pairs.codes), counts)
    if (np.count_nonzero(seen, 1) <= 1).all():  # The parents settle it, so there is no noise to learn of.
        return variable
    best = _fit(pairs, np.arange(count)[:, None], np.full(count, 1 / count))
    if seen.size * count**2 <= MAX_WORK:
        # Where all states shift, the base is the value in one of them: that which says the most.
        fits = [_fit(pairs, *_effects(variable, pairs), state) for state in (None, _entropy(seen).argmax())]
        best = min(best, *fits, key=lambda fit: fit.cost)
    learned, worlds = _variable(variable, best, pairs, cuts), {**parents, variable.name: codes}
    return variable if _brier(variable, worlds) + 1 < _brier(learned, worlds) else learned


def _variable(single: Category, fit: _Fit, pairs: _Pairs, cuts: Mapping[str, list[float]]) -> Category:
    family, weights = (single.name, single.values, single.parents), fit.weights
    if len(weights) == 1:
        seen = np.isin(np.arange(len(fit.counts)), pairs.states)
        pooled = (fit.counts[:, 0] * seen[:, None]).reshape(*pairs.shape, -1)
        tables = normalised(smoothed(pooled, ranges=bool(single.edges)))[..., None, :]
        if not (fit.redrawn or cuts):
            return Variable(*family, tables[..., 0, :], edges=single.edges)
    else:
        tables = _tables(fit, pairs)
        if isinstance(single, Variable):  # Whatever single rows allow stays possible.
            tables = np.concatenate([tables, single.table[..., None, :]], -2)
            weights = np.append(weights, RARE / 1000)
    return Mixture(*family, tables, weights, fit.redrawn, cuts, edges=single.edges)


def _brier(variable: Category, worlds: Worlds) -> float:
    """The squared error of its chances for the second worlds of a thousand pairs or so."""
    stride = 1 + len(worlds[variable.name]) // 1000
    first, second = ({name: column[::stride, side] for name, column in worlds.items()} for side in (0, 1))
    chances = _shares(variable.joint(first, second) + 1e-100)
    return np.square(chances - np.eye(len(variable.values))[second[variable.name]]).sum()


def _effects(variable: Category, pairs: _Pairs) -> tuple[NDArray[np.int64], Floats]:
    """(effects, bases): the value that each makes of each base; and their prior chances. The first keeps the base."""
    numbers, count = spelling.numbers(variable.values), len(variable.values)
    numeric = len(numbers) == count
    places = np.array([numbers[value] for value in variable.values]) if numeric else np.arange(count)
    gaps, often = np.unique(np.abs(np.subtract(*places[pairs.codes])).round(9), return_counts=True)
    ordered = (numeric or variable.edges) and count > 2
    steps = [gap for gap in gaps[np.argsort(-often)[:count]] if gap and ordered]
    shifts = []
    for shifted in (places + sign * step for step in steps for sign in (1, -1)):
        nearest = np.abs(shifted - places[:, None]).argmin(0)
        inside = (places.min() <= shifted) & (shifted <= places.max())
        shifts += [nearest, np.where(inside, nearest, np.arange(count))]  # Past an end it stops there, or is refused.
    constants = [np.full(count, code) for code in range(count)]
    prior = np.array([2] + [1 / len(shifts) for _ in shifts] + [0.5 / count] * count)
    return np.array([np.arange(count), *shifts, *constants]), prior / prior.sum()


def _fit(pairs: _Pairs, effects: NDArray[np.int64], prior: Floats, anchor: np.intp | None = None) -> _Fit:
    """With an `anchor`, that state starts out as the base, and each base may go its own way in the others."""
    bases, prices = effects.shape[1], -np.log(prior)
    onto = np.eye(effects.max() + 1)[effects.T]  # (bases, effects, values)
    chances, weights = np.tile(prior, (math.prod(pairs.shape), 1, 1)), np.full(bases, 1 / bases)
    if anchor is not None:
        chances[anchor] = 0.01 * prior + 0.99 * np.eye(len(prior))[0]
    # No split pays while a change could be either world's doing. So first each state has its own effects and noise.
    costs = [math.inf]
    for _ in range(WARM_UP if bases > 1 else 1):
        rows, found, _, misfit = _expect(pairs, chances, onto, weights, REDRAWN[-1:])
        chances, weights = _shares(rows.sum(1, keepdims=True) + prior), _sharpened(found, 1 / bases)
        if anchor is not None:
            chances = _shares(rows + chances)
        costs.append(misfit)
        if abs(costs[-2] - costs[-1]) < SETTLED:
            break
    for _ in range(ROUNDS):
        leaves, _, price = _tree(rows.reshape(*pairs.shape, bases, -1), prices)
        leaves, weights = leaves.reshape(rows.shape), _sharpened(found, 1 / bases)
        rows, found, redrawn, misfit = _expect(pairs, _sharpened(leaves, prior), onto, weights, REDRAWN)
        costs.append(misfit + price + np.minimum(found, 1).sum() * math.log(bases))
        if abs(costs[-2] - costs[-1]) < 10 * SETTLED:
            break
    leaves = leaves * (leaves >= np.minimum(0.3, leaves.max(-1, keepdims=True)))
    weights = _shares(_shares(found * (found > 0.1)) + RARE)
    return _Fit(weights, np.einsum("sbe,bev->sbv", leaves, onto), redrawn, costs[-1])


def _expect(
    pairs: _Pairs, chances: Floats, onto: Floats, weights: Floats, shares: Floats
) -> tuple[Floats, Floats, float, float]:
    """The expected (states, bases, effects) rows and (bases,) pairs, the best of the redrawn `shares`, and the cost."""
    tables, lone = (chances[..., None, :] @ onto)[..., 0, :], np.equal(*pairs.states)[:, None]
    first, second = widths = tables[pairs.states, :, pairs.codes]
    high = tables.cumsum(-1)[pairs.states, :, pairs.codes]
    shared = weights * np.where(lone, first, np.maximum(high.min(0) - (high - widths).max(0), 0))
    apart = weights * np.where(lone, first, first * second)
    costs = -np.log(np.outer(1 - shares, shared.sum(1)) + np.outer(shares, apart.sum(1))) @ pairs.counts
    costs += SPLIT * (shares > REDRAWN[0])
    redrawn = shares.item(costs.argmin())
    posterior = (1 - redrawn) * shared + redrawn * apart
    posterior *= (pairs.counts / posterior.sum(1))[:, None]
    rows = np.zeros_like(tables)
    np.add.at(rows.swapaxes(1, 2), (pairs.states, pairs.codes), [posterior, posterior * ~lone])
    rows = chances * (onto @ (rows / tables)[..., None])[..., 0]
    return rows, posterior.sum(0), redrawn * (redrawn > REDRAWN.item(0)), costs.min()


def _sharpened(counts: Floats, prior: Floats | float) -> Floats:
    """As chances. A fraction of a row counts for less, so that few explanations remain."""
    return _shares(counts**2 / (counts + 0.5) + 0.01 * prior)


def _shares(counts: Floats) -> Floats:
    return counts / counts.sum(-1, keepdims=True)


def _tree(counts: Floats, prices: Floats, patience: int = 1) -> tuple[Floats, float, float]:
    """Pool (values of each parent..., bases, effects) counts into leaves: with their cost, and its part that is price.

    A split that does not pay is tried all the same, `patience` times in a row, as two together may.
    """

    def costs(leaves: Floats) -> Floats:
        return _entropy(leaves) + np.minimum(leaves, 1) @ prices

    axes = range(counts.ndim - 1)
    total, splits = counts.sum(tuple(axes)), []
    leaf = np.broadcast_to(total, counts.shape), float(costs(total)), np.minimum(total, 1) @ prices
    if _entropy(total) <= SPLIT:
        return leaf
    for axis in axes:
        margin = counts.sum(tuple(other for other in axes if other != axis))
        sides = np.vstack([np.eye(len(margin)), np.tri(len(margin))[1:-2]])  # One value, or all up to one.
        left, right = sides @ margin, (1 - sides) @ margin
        split = np.where(np.minimum(left.sum(1), right.sum(1)) > 0.5, costs(left) + costs(right), math.inf)
        splits.append((split.min(), axis, sides[split.argmin()] > 0))
    cost, axis, side = min(splits, key=lambda split: split[0])
    pays = cost + SPLIT < leaf[1]
    if cost == math.inf or not (pays or patience):
        return leaf
    pooled, cost, price = np.empty_like(counts), SPLIT, SPLIT
    for part in side, ~side:
        index = (*[slice(None)] * axis, part)
        pooled[index], its_cost, its_price = _tree(counts[index], prices, int(pays))
        cost += its_cost
        price += its_price
    return (pooled, cost, price) if cost < leaf[1] else leaf


def _entropy(counts: Floats) -> Floats:
    """Of all the rows together, in nats."""
    return -(counts * np.log(_shares(counts + 1e-100))).sum(-1)


def _tables(fit: _Fit, pairs: _Pairs) -> Floats:
    """A state that hardly a pair has may act like any other, and so does one with a value that no pair has."""
    tables = _shares(fit.counts)
    shown = np.zeros(len(tables))
    np.add.at(shown, pairs.states, pairs.counts * np.not_equal(*pairs.states))
    average = np.average(tables, 0, shown + 1e-12).round(6)
    doubt = np.where(shown < 2, DOUBT, 0).reshape(pairs.shape)
    for codes in np.indices(pairs.shape):
        doubt[np.bincount(codes.ravel(), shown)[codes] == 0] = 1
    doubt = doubt[..., None, None]
    return _shares((1 - doubt) * tables.reshape(*pairs.shape, *average.shape) + doubt * average)
