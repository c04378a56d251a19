"""An answer in words, for the report and the terminal alike."""

from collections.abc import Sequence
from typing import NamedTuple

from mvalign.diagnostics.blame.attribution import RANKING, Attribution
from mvalign.diagnostics.blame.hybrid import Hybrid
from mvalign.reporting.page import shown

NAMED = 6
NOTATION = (
    "The gap is the real return less the model's. To repair a step is to let the model drive it, with reality driving "
    "the others. Phi is a step's share of the gap: its Shapley value among the blamed steps, negative where reality "
    "paid less than the model promised. The log is the real episode, whose steps count from 0."
)


class Share(NamedTuple):
    """The phi of one step or of one stretch, and its standard error."""

    first: int
    last: int
    phi: float
    error: float | None

    def steps(self) -> str:
        return _run(self.first, self.last)


def world(horizon: int, hybrid: Hybrid | None) -> str:
    """What can be said of a world that came with no description."""
    if hybrid is None:
        return f"A policy plays {horizon:,} steps, in a world model and in reality."
    if hybrid.world is None:
        return f"A logged episode of {horizon:,} steps is compared with the same policy in a world model."
    return f"A policy plays {hybrid.world} for up to {horizon:,} steps, and the same again in a model of it."


def verdict(result: Attribution) -> str:
    """The answer, led by the smallest repair."""
    average = " on average" if result.draws else ""
    returns = f"The policy earns {shown(result.model)}{average} in the model and {shown(result.real)} in reality."
    if not result.significant and result.gap:
        return f"{returns} There is no gap worth explaining. No step is blamed."
    if not result.phi:
        return f"{returns} No step is blamed{' yet' * result.out_of_budget}."
    if result.method in RANKING and not result.exact:
        return f"{returns} The {result.horizon:,} steps are ranked by an estimate of their share."
    count = len(result.phi)
    extent = f"the gap of {shown(result.gap)}"
    if result.unexplained:
        extent += f", but for {shown(result.unexplained)}"
    explained = f"Of {result.horizon:,} steps, {count:,} explain{'s' * (count == 1)} {extent}."
    if not result.repair:
        return f"{returns} {explained}"
    return f"Repairing {_steps(result.repair)} closes the gap. {returns} {explained}"


def shares(result: Attribution) -> list[Share]:
    """The blamed steps and stretches, largest first."""
    found, alone = [], set(result.phi)
    for start, stop, phi in result.stretches:
        members = [step for step in range(start, stop) if result.phi.get(step) == result.phi[start]]
        error = result.standard_errors.get(start)
        found.append(Share(start, stop - 1, phi, None if error is None else error * len(members)))
        alone -= set(members)
    for step in result.ranked():
        if step in alone:
            found.append(Share(step, step, result.phi[step], result.standard_errors.get(step)))
    if result.stretches:
        found.sort(key=lambda share: -abs(share.phi))
    return found


def effort(result: Attribution) -> str:
    """What the rollouts were."""
    words = [result.method]
    if result.draws and result.rollouts:
        words.append(f"each a mean of {result.draws:,}")
    if result.test_rollouts:
        words.append(f"after {result.test_rollouts:,} to test the gap")
    return ", ".join(words)


def _steps(steps: Sequence[int]) -> str:
    if len(steps) == 1:
        return f"step {steps[0]:,}"
    runs = [[steps[0], steps[0]]]
    for step in steps[1:]:
        if step == runs[-1][1] + 1:
            runs[-1][1] = step
        else:
            runs.append([step, step])
    if len(runs) > NAMED:
        return f"{len(steps):,} steps"
    *others, last = (_run(first, last) for first, last in runs)
    return f"steps {', '.join(others)} and {last}" if others else f"steps {last}"


def _run(first: int, last: int) -> str:
    return f"{first:,}" if first == last else f"{first:,} to {last:,}"
