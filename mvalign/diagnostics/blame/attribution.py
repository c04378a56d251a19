"""Sharing the gap between the real return and the model's among the steps."""

import math
import numbers
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mvalign import terminal
from mvalign.diagnostics.blame import bisection, recursive, repair
from mvalign.diagnostics.blame.game import Findings, Game, Steps, Stretch, Value
from mvalign.errors import InputError, unknown, whole

METHODS = ("bisect", "recursive", "recursive-published", "flat", "repair")
RANKING = ("recursive-published", "flat")
"""The methods that sample the kernel, and so give harmless steps some noise."""
LONGEST = 10_000_000
MOST_REPEATS = 10_000
"""The most episodes to pool, and draws of a model's noise to average."""
_BUDGETS = {"bisect": 2_000, "recursive": 100_000, "repair": 2_000}
_MOST_SAMPLES = 2**20
_SAMPLES = {"bisect": 1024, "recursive": 4096, "recursive-published": 100, "flat": 4096, "repair": 256}


@dataclass(frozen=True)
class Attribution:
    """Who is to blame. A step has a negative `phi` if reality paid less than the model promised there."""

    phi: dict[int, float]
    """Each blamed step's share of the gap, in order of time."""
    rollouts: int
    """Calls of the value function."""
    unexplained: float
    """The gap less the sum of `phi`."""
    real: float
    model: float
    horizon: int
    method: str
    exact: bool = False
    """Whether `phi` comes from every coalition of the blamed steps, and not from a sample."""
    out_of_budget: bool = False
    suspects: tuple[Stretch, ...] = ()
    """Where the search was still looking when the budget ran out, as `(start, stop, phi)`."""
    notes: tuple[str, ...] = ()
    """What a reader should know before trusting the answer."""
    repair: tuple[int, ...] = ()
    """The fewest blamed steps that were seen to close the gap when the model drives them. Empty if none were."""
    repaired: float | None = None
    """The return with that repair."""
    standard_errors: dict[int, float | None] = field(default_factory=dict)
    """Of each step's `phi`: 0 if it is exact, and None if the method or the budget gives no estimate."""
    stretches: tuple[Stretch, ...] = ()
    """Runs of blamed steps that were valued as one. Their steps share the phi evenly."""
    significant: bool = True
    """Whether the gap is more than luck and more than the tolerance."""
    tolerance: float = 0.0
    p_value: float | None = None
    """The chance that a random model that is right leaves such a gap."""
    gap_error: float = 0.0
    """The standard error of the model's expected return, and so of the gap."""
    draws: int | None = None
    """The draws of the model's noise that each rollout is a mean of. None if its noise is not redrawn."""
    test_rollouts: int = 0
    """Single episodes spent on testing the gap and choosing the tolerance, beside `rollouts`."""

    @property
    def gap(self) -> float:
        """The real return less the model's."""
        return self.real - self.model

    def ranked(self) -> list[int]:
        """The blamed steps, largest share first."""
        return sorted(self.phi, key=lambda step: -float(f"{abs(self.phi[step]):.9g}"))

    def to_dict(self) -> dict[str, Any]:
        """Plain data, for JSON."""
        suspects = [suspect._asdict() for suspect in self.suspects]
        stretches = [stretch._asdict() for stretch in self.stretches]
        return {**vars(self), "gap": self.gap, "suspects": suspects, "stretches": stretches}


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
    progress: bool = True,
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
    check_options(method, budget, tolerance)
    method = "bisect" if method == "auto" else method
    horizon = whole("horizon", horizon, 1, LONGEST)
    if samples is None:
        samples = min(budget, _MOST_SAMPLES) if method == "flat" and budget is not None else _SAMPLES[method]
    samples, rng = whole("number of samples", samples, 2, _MOST_SAMPLES), np.random.default_rng(whole("seed", seed, 0))
    first = None if candidates is None else _steps(candidates, horizon)
    limit = _BUDGETS.get(method, math.inf) if budget is None else budget
    with terminal.progress(show=progress) as bar:
        task = bar.add_task("Rollouts", total=budget)
        game = Game(value, horizon, limit, tolerance, lambda: bar.advance(task))
        if not game.differ(game.real, game.model):
            findings = Findings({}, exact=True, notes=[_NO_GAP.format(game.real)])
        elif method == "bisect":
            findings = bisection.bisect(game, first, samples, rng)
        elif method == "repair":
            findings = repair.repair(game, first, samples, rng)
        elif method == "flat":
            findings = recursive.flat(game, samples, rng)
        else:
            findings = recursive.recursive(game, samples, rng, published=method in RANKING)
    return _conclude(game, method, findings)


_NO_GAP = (
    "There is no gap to explain: the return is {:.6g} in reality and in the model. "
    "The model may still err in ways that cost nothing, or that cancel."
)


def check_options(
    method: str, budget: int | None, tolerance: float | None, *, draws: int | None = None, episodes: int | None = None
) -> None:
    """Refuse what `attribute` would, before a long rollout is spent on it."""
    if method not in ("auto", *METHODS):
        raise unknown("method", method, ("auto", *METHODS))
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


def _conclude(game: Game, method: str, findings: Findings) -> Attribution:
    shares = sorted(findings.phi.items())
    phi = {step: share for step, share in shares if abs(share) > game.rounding or findings.keep_zeros}
    unexplained = game.gap - math.fsum(phi.values())
    unexplained = unexplained if abs(unexplained) > game.rounding else 0.0
    notes = list(findings.notes)
    if findings.out_of_budget:
        notes.insert(0, f"The budget of {game.budget:,} rollouts ran out. This is the best answer so far.")
    if phi and not findings.exact:
        noise = " This method gives harmless steps some noise too, so read it as a ranking." * (method in RANKING)
        notes.append(f"Phi is estimated from a sample of the coalitions.{noise}")
    if findings.stretches:
        notes.append("The error is spread: stretches of steps were valued as one, and share their phi evenly.")
    exact = findings.exact and not findings.stretches
    steps, repaired = _smallest_repair(game, phi)
    return Attribution(
        phi=phi,
        rollouts=game.rollouts,
        unexplained=unexplained,
        real=game.real,
        model=game.model,
        horizon=game.horizon,
        method=method,
        exact=exact,
        out_of_budget=findings.out_of_budget,
        suspects=tuple(findings.suspects),
        notes=tuple(notes),
        repair=steps,
        repaired=repaired,
        standard_errors={step: _standard_error(game, findings, step) for step in phi},
        stretches=tuple(findings.stretches),
        significant=game.differ(game.real, game.model),
        tolerance=game.tolerance,
    )


def _smallest_repair(game: Game, phi: dict[int, float]) -> tuple[tuple[int, ...], float | None]:
    """Among the rollouts that the search made anyway."""
    if game.repair is None or game.repair.size > len(phi):
        return (), None
    steps = np.flatnonzero(game.repair.mask).tolist()
    if not phi.keys() >= set(steps):
        return (), None
    return tuple(steps), game.repair.returned


def _standard_error(game: Game, findings: Findings, step: int) -> float | None:
    error = findings.standard_errors.get(step, 0.0 if findings.exact and not game.is_random else math.nan)
    if math.isnan(error):
        return None
    return error if error > game.rounding else 0.0
