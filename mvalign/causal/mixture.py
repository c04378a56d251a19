"""A category whose worlds share a hidden class, such as the price before any discount. See docs/causal-models.md."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from mvalign.causal.node import Floats, Worlds, refuse
from mvalign.causal.variable import Category, at, bounds, overlap

NEGLIGIBLE = 1e-5


@dataclass(frozen=True, eq=False)
class Mixture(Category):
    """Its noise picks a class by `weights`, and a second noise picks the value from that class's table."""

    tables: Floats
    """(values of each parent..., classes, values)"""
    weights: Floats
    redrawn: float = 0.0
    """The chance that each state of the parents has a second noise of its own."""
    cuts: Mapping[str, Sequence[float]] = field(default_factory=dict)
    """Divide each numeric parent into the ranges that stand for its values."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_rows(self.tables, len(self.parents) + 2)
        problems = {
            "needs a weight for each table": self.weights.shape != self.tables.shape[-2:-1],
            "needs weights that sum to 1": not ((self.weights >= 0).all() and np.isclose(self.weights.sum(), 1)),
            "needs redrawn to be from 0 to 1": not 0 <= self.redrawn <= 1,
            "needs rising cuts": not all((np.diff(points) > 0).all() for points in self.cuts.values()),
        }
        refuse(self.name, problems)

    def chances(self, parents: Worlds) -> Floats:
        return self.weights @ self._rows[self._state(parents)]

    def forward(self, parents: Worlds, noise: Floats) -> NDArray[np.int64]:
        state, hidden = self._state(parents), np.searchsorted(bounds(self.weights)[1:-1], noise, "right")
        second = _digits(noise, np.where(_digits(noise, 1) < self.redrawn, state + 3, 2))
        return (second[..., None] >= bounds(self._rows[state, hidden])[..., 1:]).sum(-1)

    def abduct(self, worlds: Worlds) -> tuple[Floats, Floats]:
        """From the first class that could have given the value to the last."""
        possible = at(self._rows[self._state(worlds)], np.expand_dims(worlds[self.name], -1)) > 0
        points = bounds(self.weights)
        return points[possible.argmax(-1)], points[::-1][possible[..., ::-1].argmax(-1)]

    def joint(self, factual: Worlds, other: Worlds) -> Floats:
        first, second, code = self._state(factual), self._state(other), np.expand_dims(factual[self.name], -1)
        before, after = self._rows[first], self._rows[second]
        redrawn = self.redrawn * np.expand_dims(first != second, (-1, -2))
        shared, apart = overlap(before, code, after), at(before, code)[..., None] * after
        joint = self.weights @ ((1 - redrawn) * shared + redrawn * apart)
        return joint * (joint >= NEGLIGIBLE * joint.sum(-1, keepdims=True))

    @property
    def _rows(self) -> Floats:
        return self.tables.reshape(-1, *self.tables.shape[-2:])

    def _state(self, parents: Worlds) -> NDArray[np.int64]:
        return state_of({name: parents[name] for name in self.parents}, self.cuts, self.tables.shape[:-2])


def state_of(parents: Worlds, cuts: Mapping[str, Sequence[float]], shape: Sequence[int]) -> NDArray[np.int64]:
    """The row of a table that each world's parents choose."""
    codes = [np.digitize(column, cuts[name]) if name in cuts else column for name, column in parents.items()]
    return np.asarray(np.ravel_multi_index(codes, shape) if codes else 0)


def _digits(noise: Floats, key: NDArray[np.int64] | int) -> Floats:
    """Another uniform noise for each key, from the late digits of this one. The factors have no ratio in common."""
    return noise * 1e6 * key ** (1 / math.e) % 1
