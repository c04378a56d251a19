"""Drawing rare combinations of numbers more often. Edits go there, and observed pictures hardly ever do."""

import numpy as np
from numpy.typing import NDArray

from mvalign.contrasts.contrast import ContrastSource

MOST_CONTRASTS = 200_000
BOOST = 8
"""The most that a contrast is drawn more often than the median one."""


def cumulative_chances(source: ContrastSource, power: float) -> NDArray[np.float64] | None:
    """Each contrast is drawn by the density of its first world's numbers, to minus this power. None for evenly."""
    causal = source.causal
    if not (power and causal.numbers and len(source) <= MOST_CONTRASTS):
        return None
    worlds = causal.worlds(np.stack([causal.encode(source[index].worlds[0].state) for index in range(len(source))]))
    logs = np.sum([np.log(number.density(worlds) + 1e-300) for number in causal.numbers.values()], 0)
    weights = np.exp(np.clip(power * (np.median(logs) - logs), -np.log(BOOST), np.log(BOOST)))
    return np.cumsum(weights) / weights.sum()
