"""Sharing the gap between the real return and the model's among the steps."""

import math
import numbers
from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from mvalign import terminal
from mvalign.diagnostics.blame.bisection import bisect
from mvalign.diagnostics.blame.game import Attribution, Game, Steps, Value
from mvalign.diagnostics.blame.recursive import flat, recursive
from mvalign.diagnostics.blame.repair import repair
from mvalign.errors import InputError, unknown, whole

_SEARCHES: dict[str, tuple[Callable[[Game, Attribution], None], float, int]] = {  # With default budget and samples.
    "bisect": (bisect, 2_000, 1024),
    "recursive": (partial(recursive, published=False), 100_000, 4096),
    "recursive-published": (partial(recursive, published=True), math.inf, 100),
    "flat": (flat, math.inf, 4096),
    "repair": (repair, 2_000, 256),
}
METHODS = tuple(_SEARCHES)
RANKING = ("recursive-published", "flat")
"""The methods that sample the kernel, and so give harmless steps some noise."""
LONGEST = 10_000_000
MOST_REPEATS = 10_000
"""The most episodes to pool, and draws of a model's noise to average."""
_MOST_SAMPLES = 2**20


def attribute(
    value: Value,
    horizon: int,
    method: str = "bisect",
    *,
    budget: int | None = None,
    tolerance: float | None = None,
    candidates: Iterable[int] | None = None,
    samples: int | None = None,
    seed: int = 0,
) -> Attribution:
    """Find the steps whose modelling errors explain the gap between two returns.

    Args:
        value: takes `horizon` booleans, true where the model drives, and gives the return of that rollout.
        method: one of `METHODS`.
        budget: the most rollouts to spend. When they run out, the best answer so far is returned.
        tolerance: returns no further apart than this count as equal. By default only rounding is forgiven.
        candidates: steps that `bisect` and `repair` try first. They still find a fault elsewhere.
        samples: the paper's M. Phi is exact while the players have no more coalitions than this, and else sampled.
        seed: for the methods that sample.
    """
    check_options(method, budget, tolerance, seed=seed)
    method = "bisect" if method == "auto" else method
    search, usual_budget, usual_samples = _SEARCHES[method]
    horizon = whole("horizon", horizon, 1, LONGEST)
    if samples is None:
        samples = min(budget, _MOST_SAMPLES) if method == "flat" and budget else usual_samples
    samples = whole("number of samples", samples, 2, _MOST_SAMPLES)
    first = None if candidates is None else _steps(candidates, horizon)
    with terminal.progress() as bar:
        advance, rng = partial(bar.advance, bar.add_task("Rollouts", total=budget)), np.random.default_rng(seed)
        game = Game(value, horizon, budget or usual_budget, tolerance or 0.0, first, samples, rng, advance)
        result = Attribution(real=float(game.real), model=float(game.model), horizon=horizon, method=method)
        result.tolerance = game.tolerance
        result.judge(abs(game.gap))
        result.exact = not result.significant
        if result.significant:
            search(game, result)
    _conclude(game, result)
    return result


def check_options(
    method: str = "auto",
    budget: int | None = None,
    tolerance: float | None = None,
    draws: int | None = None,
    episodes: int | None = None,
    seed: int = 0,
) -> None:
    """Refuse what `attribute` would, before a long rollout is spent on it."""
    if method not in ("auto", *METHODS):
        raise unknown("method", method, ("auto", *METHODS))
    whole("seed", seed, 0)
    if budget is not None:
        whole("budget", budget, 2)
    for name, count in ("number of draws", draws), ("number of episodes", episodes):
        if count is not None:
            whole(name, count, 2, MOST_REPEATS)
    if tolerance is not None and not (isinstance(tolerance, numbers.Real) and 0 <= tolerance < math.inf):
        raise InputError(f"The tolerance must be a number of at least 0, not {tolerance!r}.")


def _steps(candidates: Iterable[int], horizon: int) -> Steps:
    steps = np.array(list(candidates))
    if steps.size and (steps.ndim != 1 or steps.dtype.kind not in "iu" or steps.min() < 0 or steps.max() >= horizon):
        raise InputError(f"Candidates must be step numbers from 0 to {horizon - 1:,}.")
    return steps.astype(np.intp)


def _conclude(game: Game, result: Attribution) -> None:
    """Add what follows from the phi that a search has entered."""
    result.phi = dict(sorted(result.phi.items()))
    result.rollouts = game.rollouts
    if abs(unexplained := game.gap - math.fsum(result.phi.values())) > game.rounding:
        result.unexplained = unexplained
    usual_error = 0.0 if result.exact and not game.is_random else None
    result.standard_errors = {step: result.standard_errors.get(step, usual_error) for step in result.phi}
    if game.repair is not None and np.isin(game.repair, list(result.phi)).all():
        result.repair = tuple(game.repair.tolist())
        result.repaired = float(game.returned(game.mask(result.repair)))
    if result.out_of_budget:
        result.notes = (f"The budget of {game.budget:,} rollouts ran out. This is the answer so far.", *result.notes)
    if result.phi and not result.exact:
        noise = " This method can give harmless steps some noise too, so read it as a ranking."
        result.notes += (f"Phi is an estimate, from only some of the coalitions.{noise * (result.method in RANKING)}",)
    if result.stretches:
        result.exact = False
        result.notes += ("The error is spread: stretches of steps were valued as one, and share their phi evenly.",)
