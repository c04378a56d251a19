"""Whether a gap is more than luck, and how close two returns must be to count as equal."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mvalign.diagnostics.blame.episode import Episode
from mvalign.diagnostics.blame.game import Floats

LEVEL = 0.01
"""The chance that a right model is blamed."""
TEST_DRAWS = 200
CLEARLY_LUCK = 0.2
RELABELLINGS = 9_999
NUDGES = 15
SHARE_OF_REWARDS = 0.01
"""Of the episode's rewards, the part that a model which errs everywhere may miss without an explanation."""
SHARE_OF_GAP = 0.05
"""What a repair may leave of the gap."""


@dataclass(frozen=True)
class Luck:
    """The model's return, and how far from it the real one may fall for no reason worth naming."""

    model: float
    tolerance: float
    rollouts: int
    gap_error: float = 0.0
    p_value: float | None = None


def of_random_model(episode: Episode, draws: int) -> Luck:
    """Definition 3.1: if the model is right, the real return is one more draw from the model's returns."""
    everywhere, real = np.ones(episode.horizon, dtype=bool), episode.real_return
    returns = episode.expected(everywhere, draws).draws
    if p_value([real], [returns]) < CLEARLY_LUCK or draws < 20:
        returns = np.append(returns, [episode.total(everywhere, draw) for draw in range(draws, TEST_DRAWS)])
    mean = float(returns.mean())
    spread = float(np.quantile(np.abs(returns - mean), 1 - LEVEL, method="lower"))
    error = float(returns.std(ddof=1) / np.sqrt(len(returns)))
    return Luck(mean, max(spread, negligible(episode)), len(returns), error, p_value([real], [returns]))


def of_rough_model(episode: Episode) -> Luck:
    """A model that errs everywhere is noisy too: see how its return moves when reality takes over one early step."""
    everywhere = np.ones(episode.horizon, dtype=bool)
    model = episode.total(everywhere)
    steps = np.unique(np.linspace(0, len(episode.actions) // 2, NUDGES).astype(int))
    moves = [abs(episode.total(np.arange(episode.horizon) != step) - model) for step in steps]
    return Luck(model, max(3 * float(np.median(moves)), negligible(episode)), 1 + len(steps))


def p_value(real: Sequence[float], model: Sequence[Floats]) -> float:
    """The chance of a mean gap this large, of either sign, were each real return drawn like its episode's `model`.

    It is a permutation test, so it holds for returns of any distribution, and for a single episode.
    """
    pools = [np.append(first, draws) for first, draws in zip(real, model, strict=True)]
    rounding = 1e-9 * max(np.abs(pool).max() for pool in pools)
    pools = [pool - pool.mean() for pool in pools]
    observed = sum(pool[0] for pool in pools)
    if len(pools) == 1:
        relabelled = pools[0]
    else:
        rng = np.random.default_rng(0)
        relabelled = np.append(observed, sum(rng.choice(pool, RELABELLINGS) for pool in pools))
    return float(np.mean(np.abs(relabelled) >= abs(observed) - rounding))


def negligible(episode: Episode) -> float:
    """The gap that the small errors of a learned model are forgiven."""
    return SHARE_OF_REWARDS * float(np.abs(episode.logged_rewards * episode.weights).sum())
