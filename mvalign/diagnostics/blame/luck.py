"""Blame for a model that is random, or errs at every step: test the gap first, and only then explain it."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from mvalign import terminal
from mvalign.diagnostics.blame import noise
from mvalign.diagnostics.blame.attribution import attribute
from mvalign.diagnostics.blame.episode import Episode
from mvalign.diagnostics.blame.game import Attribution, Floats, Mask, Mean
from mvalign.diagnostics.blame.gap import LEVEL, Gap

TEST_DRAWS = 200
CLEARLY_LUCK = 0.2
RELABELLINGS = 9_999
NUDGES = 15
SAMPLES = 64
"""The coalitions that value a random model's repair. Each costs an episode for every draw."""
SHARE_OF_REWARDS = 0.01
"""Of the episode's rewards, the part that a model which errs everywhere may miss without an explanation."""
SHARE_OF_GAP = 0.05
"""What a repair may leave of the gap."""


def explain(
    episode: Episode, method: str, draws: int | None, tolerance: float | None = None, **options: Any
) -> Attribution:
    """Blame in expectation over `draws` of the model's noise, or with None for a model that has none of its own."""
    played = episode.played
    with terminal.progress() as bar:
        bar.add_task("Testing the gap", total=None)
        found = _of_rough_model(episode) if draws is None else _of_random_model(episode, draws)
    effort: dict[str, Any] = {"draws": draws, "test_rollouts": episode.played - played}
    found.tolerance = max(found.tolerance, negligible(episode)) if tolerance is None else tolerance
    found.judge(abs(found.gap))
    if not found.significant:
        return Attribution(method=method, unexplained=found.gap, **vars(found), **effort)

    def value(mask: Mask) -> float:
        if draws is None:
            return episode(mask)
        mean = episode.expected(mask, draws)
        # The test has estimated the model's own return from more draws.
        return Mean.of(mean.draws - mean + found.model) if mask.all() else mean

    if tolerance is None:
        found.tolerance = max(found.tolerance, SHARE_OF_GAP * abs(found.gap))
    options.setdefault("candidates", noise.largest_errors(episode))
    if draws is not None and method == "repair":
        options.setdefault("samples", SAMPLES)
    result = attribute(value, episode.horizon, method, tolerance=found.tolerance, **options)
    found.notes += (f"Returns within {found.tolerance:.4g} of each other count as equal.", *result.notes)
    return dataclasses.replace(result, exact=result.exact and draws is None, **vars(found), **effort)


def _of_random_model(episode: Episode, draws: int) -> Gap:
    """Definition 3.1: if the model is right, the real return is one more draw from the model's returns."""
    everywhere, real = np.ones(episode.horizon, dtype=bool), [episode.real_return]
    returns = episode.expected(everywhere, draws).draws
    if p_value(real, [returns]) < CLEARLY_LUCK or draws < 20:
        returns = np.append(returns, [episode(everywhere, draw) for draw in range(draws, TEST_DRAWS)])
    found = Gap(real=real[0], model=float(returns.mean()), horizon=episode.horizon, gap_error=standard_error(returns))
    found.p_value = p_value(real, [returns])
    found.tolerance = float(np.quantile(np.abs(returns - found.model), 1 - LEVEL, method="lower"))
    return found


def _of_rough_model(episode: Episode) -> Gap:
    """A model that errs everywhere is noisy too: see how its return moves when reality takes over one early step."""
    model = episode(np.ones(episode.horizon, dtype=bool))
    steps = np.unique(np.linspace(0, len(episode.actions) // 2, NUDGES).astype(int))
    moves = [abs(episode(np.arange(episode.horizon) != step) - model) for step in steps]
    spread, notes = 3 * float(np.median(moves)), ("The model errs at nearly every step.",)
    return Gap(real=episode.real_return, model=model, horizon=episode.horizon, tolerance=spread, notes=notes)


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


def standard_error(samples: np.ndarray) -> float:
    return float(samples.std(ddof=1) / np.sqrt(len(samples)))


def negligible(episode: Episode) -> float:
    """The gap that the small errors of a learned model are forgiven."""
    return SHARE_OF_REWARDS * float(np.abs(episode.real_rewards).sum())
