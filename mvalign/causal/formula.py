"""A weighted sum of simple terms in a variable's parents. It is data, and piecewise linear in each number."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from mvalign.causal.node import Floats, Worlds


@dataclass(frozen=True)
class Term:
    """The product of its factors. With none, it is 1."""

    times: tuple[str, ...] = ()
    """These numbers."""
    above: Mapping[str, float] = field(default_factory=dict)
    """How far these numbers exceed a point, or 0."""
    where: Mapping[str, int] = field(default_factory=dict)
    """1 where these categories have this code, or else 0."""

    def __call__(self, parents: Worlds) -> Floats:
        product = np.ones(())
        for name in self.times:
            product = product * parents[name]
        for name, point in self.above.items():
            product = product * np.maximum(parents[name] - point, 0)
        for name, code in self.where.items():
            product = product * (parents[name] == code)
        return product

    def __mul__(self, other: "Term") -> "Term":
        return Term(self.times + other.times, {**self.above, **other.above}, {**self.where, **other.where})

    @property
    def numbers(self) -> tuple[str, ...]:
        return (*self.times, *self.above)

    @property
    def degree(self) -> int:
        return len(self.numbers) + len(self.where)


@dataclass(frozen=True, eq=False)
class Formula:
    terms: Sequence[Term] = ()
    weights: Floats = field(default_factory=lambda: np.zeros(0))
    """(terms,), or (terms, outputs)"""

    def __call__(self, parents: Worlds) -> Floats:
        """(worlds...,), or (worlds..., outputs)"""
        total = np.zeros(self.weights.shape[1:])
        for term, weight in zip(self.terms, self.weights, strict=True):
            total = total + np.multiply.outer(term(parents), weight)
        return total
