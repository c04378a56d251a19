"""Which pairs a step takes."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mvalign.contrasts.contrast import ContrastSource, World, distinct_sizes
from mvalign.contrasts.training_data import ENDLESS

MOST_CONTRASTS = 200_000
BOOST = 8
"""The most that a rare contrast is drawn more often than the median one."""


class Buckets:
    """The contrasts of a source with several sizes, by size."""

    def __init__(self, sizes: list[tuple[int, int]]) -> None:
        self.labels = np.unique(sizes, axis=0, return_inverse=True)[1].ravel()
        self.members = [np.flatnonzero(self.labels == label) for label in range(self.labels.max() + 1)]

    @staticmethod
    def of(source: Any) -> "Buckets | None":
        if hasattr(source, "sizes") and len(distinct_sizes(source)) > 1:
            return Buckets(source.sizes)
        return None

    def any_beside(self, index: int, random: np.random.Generator) -> int:
        """A contrast of the same size."""
        return int(random.choice(self.members[self.labels[index]]))


@dataclass(frozen=True)
class Pair:
    worlds: tuple[World, World]
    parallel: bool
    """False for two lone pictures, which teach denoising alone."""
    random: np.random.Generator

    @property
    def intervened(self) -> set[str]:
        return {name for world in self.worlds for name in world.intervened}


@dataclass(frozen=True)
class Pairs:
    """A source of contrasts, taken `total` pairs a step, in a new order each epoch."""

    source: ContrastSource
    seed: int
    total: int
    chances: NDArray[np.float64] | None = None
    """Cumulative ones, by which contrasts are drawn instead."""

    def __call__(self, step: int, place: int) -> Pair:
        random = np.random.default_rng([self.seed, step, place])
        epoch, position = divmod(step * self.total + place, len(self.source))
        if self.chances is not None:
            index = self._any(random)
        elif len(self.source) >= ENDLESS:
            index = (self.seed * 10**9 + position) % len(self.source)
        else:
            index = int(epoch_order(self.seed, epoch, len(self.source), self._buckets, self.total)[position])
        worlds = self.source[index].worlds
        if len(worlds) == 1:
            other = self._buckets.any_beside(index, random) if self._buckets else self._any(random)
            return Pair((worlds[0], self.source[other].worlds[0]), False, random)
        first, second = sorted(random.choice(len(worlds), 2, replace=False))
        return Pair((worlds[first], worlds[second]), True, random)

    @cached_property
    def _buckets(self) -> Buckets | None:
        return Buckets.of(self.source)

    def _any(self, random: np.random.Generator) -> int:
        if self.chances is None:
            return int(random.integers(len(self.source)))
        return int(np.searchsorted(self.chances[:-1], random.random()))


@lru_cache(maxsize=4)
def epoch_order(seed: int, epoch: int, count: int, buckets: Buckets | None, a_step: int) -> np.ndarray:
    """Each contrast once. With buckets, a step of `a_step` contrasts has one size, unless a bucket runs out in it."""
    random = np.random.default_rng([seed, epoch])
    order = random.permutation(count)
    if not buckets:
        return order
    ranks = random.permutation(len(buckets.members))[buckets.labels[order]]
    order = order[np.argsort(ranks, kind="stable")]
    start = min(count, -epoch * count % a_step)  # These complete the last step of the epoch before.
    end = count - (count - start) % a_step
    order[start:end] = random.permutation(order[start:end].reshape(-1, a_step)).ravel()
    return order


def cumulative_chances(source: ContrastSource, power: float) -> NDArray[np.float64] | None:
    """Each contrast is drawn by the density of its first world's numbers, to minus this power. None for evenly.

    Edits ask for rare combinations, which observed pictures hardly ever have.
    """
    causal = source.causal
    if not (power and causal.numbers and len(source) <= MOST_CONTRASTS):
        return None
    worlds = causal.worlds(np.stack([causal.encode(source[index].worlds[0].state) for index in range(len(source))]))
    logs = np.sum([np.log(number.density(worlds) + 1e-300) for number in causal.numbers.values()], 0)
    weights = np.exp(np.clip(power * (np.median(logs) - logs), -np.log(BOOST), np.log(BOOST)))
    return np.cumsum(weights) / weights.sum()
