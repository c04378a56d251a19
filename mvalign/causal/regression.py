"""Choosing the terms of a formula from the data, each of which must pay for itself."""

import itertools
import math
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mvalign.causal.formula import Formula, Term
from mvalign.causal.node import Floats, Worlds

MOST_CANDIDATES, MOST_TERMS = 1200, 100
KNOTS_IN_PRODUCTS = 3
PATIENCE = 4
NEGLIGIBLE = 1e-12


@dataclass(frozen=True)
class Regression:
    """Over terms in one parent, and products of two."""

    parents: Worlds
    terms: list[Term]
    columns: Floats
    """(rows, terms)"""

    @staticmethod
    def of(parents: Worlds, numbers: Collection[str], rows: int) -> "Regression":
        """`numbers` names the parents that are no categories."""
        terms = _candidates(parents, numbers)
        return Regression(parents, terms, np.stack([np.broadcast_to(term(parents), rows) for term in terms]).T)

    def choose(self, targets: Floats, weights: Floats | None = None) -> list[int]:
        """The places of the terms that explain (rows, outputs) targets. The constant comes first.

        One bend alone may be worth nothing where three make a wave, so it takes too many and then prunes.
        """
        columns = self._unweighted if weights is None else _normalised(self.columns, weights)
        targets = _centred(targets, np.ones(len(targets)) if weights is None else weights)
        price = math.expm1((math.log(len(targets)) + 2 * targets.shape[1]) / targets.size)
        # A bend or a product must gain more than a straight term, which would also hold beyond the data.
        handicaps = np.array([1 + len(term.above) / 4 + (term.degree > 1) / 2 for term in self.terms])
        grown = _grown(columns, targets, price, handicaps, min(MOST_TERMS, len(targets) // 3))
        return [0, *_pruned(columns, targets, price * handicaps, grown)]

    @cached_property
    def _unweighted(self) -> Floats:
        return _normalised(self.columns, np.ones(len(self.columns)))

    def fit(self, chosen: list[int], target: Floats, weights: Floats | None = None) -> Formula:
        """By least squares."""
        root = np.ones(len(self.columns)) if weights is None else np.sqrt(weights)
        standard, restore = self.standardised(chosen)
        return self.formula(chosen, restore @ np.linalg.lstsq(standard * root[:, None], target * root)[0])

    def standardised(self, chosen: list[int]) -> tuple[Floats, Floats]:
        """The chosen columns at mean 0 and deviation 1, and the matrix that turns their weights into the terms'."""
        columns = self.columns[:, chosen]
        mean, deviation = columns.mean(0), columns.std(0)
        mean[0], deviation[0] = 0, 1
        deviation[deviation == 0] = 1
        restore = np.diag(1 / deviation)
        restore[0] -= mean / deviation
        return (columns - mean) / deviation, restore

    def formula(self, chosen: list[int], weights: Floats) -> Formula:
        return Formula([self.terms[place] for place in chosen], weights)


def _grown(columns: Floats, targets: Floats, price: float, handicaps: Floats, most: int) -> list[int]:
    """Forward selection. A term pays if it removes `price` times the error that it leaves."""
    # What the columns and the targets have left, once the chosen columns are projected out.
    room, overlaps, error = columns.any(0).astype(float), columns.T @ targets, float(np.square(targets).sum())
    basis, chosen, negligible, patience = np.zeros((0, len(room))), list[int](), NEGLIGIBLE * error, PATIENCE
    while len(chosen) < most and error > negligible and patience and room.max() > 1e-9:
        gains = np.square(overlaps).sum(1) / np.maximum(room, 1e-9)
        best = int(np.argmax(np.where(room > 1e-9, gains / handicaps, -1)))
        along = (columns.T @ columns[:, best] - basis.T @ basis[:, best]) / math.sqrt(room[best])
        overlaps = overlaps - np.outer(along, overlaps[best] / math.sqrt(room[best]))
        basis, room, error = np.vstack([basis, along]), room - along**2, error - gains[best]
        chosen.append(best)
        patience = PATIENCE if gains[best] > price * error else patience - 1
    return chosen


def _pruned(columns: Floats, targets: Floats, prices: Floats, chosen: list[int]) -> list[int]:
    """Backward elimination of the terms that do not pay."""
    gram, overlaps = columns[:, chosen].T @ columns[:, chosen], columns[:, chosen].T @ targets
    kept, total = list(range(len(chosen))), float(np.square(targets).sum())
    while kept:
        inverse = np.linalg.inv(gram[np.ix_(kept, kept)])
        weights = inverse @ overlaps[kept]
        error = max(total - float(np.sum(weights * overlaps[kept])), NEGLIGIBLE * total)
        worth = np.square(weights).sum(1) / np.diag(inverse) / prices[chosen][kept]
        if worth.min() > error:
            break
        del kept[int(worth.argmin())]
    return [chosen[place] for place in kept]


def _centred(matrix: Floats, weights: Floats) -> Floats:
    moved = matrix - matrix[0]  # A constant column becomes exactly 0.
    moved -= weights @ moved / weights.sum()
    return np.multiply(moved, np.sqrt(weights)[:, None], out=moved)


def _normalised(matrix: Floats, weights: Floats) -> Floats:
    centred = _centred(matrix, weights)
    return np.divide(centred, np.maximum(np.sqrt(np.einsum("ij,ij->j", centred, centred)), 1e-300), out=centred)


def _candidates(parents: Worlds, numbers: Collection[str]) -> list[Term]:
    def singles(name: str, knots: int) -> list[Term]:
        if name not in numbers:
            return [Term(where={name: code}) for code in np.unique(parents[name]).tolist()]
        points = np.unique(np.quantile(parents[name], np.arange(1, knots + 1) / (knots + 1), method="lower"))
        return [Term((name,)), *(Term(above={name: point}) for point in points.tolist())]

    terms = [Term()]
    for name in parents:
        terms += singles(name, 15 if len(parents[name]) < 4000 else 31)
    for knots in KNOTS_IN_PRODUCTS, 0:
        factors = [singles(name, knots) for name in parents]
        pairs = list(itertools.combinations(factors, 2))
        if len(terms) + sum(len(first) * len(second) for first, second in pairs) <= MOST_CANDIDATES:
            return terms + [one * other for pair in pairs for one, other in itertools.product(*pair)]
    return terms
