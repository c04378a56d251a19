"""The order in which an epoch takes the contrasts."""

from functools import lru_cache
from typing import Any

import numpy as np

from mvalign.contrasts.contrast import distinct_sizes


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
