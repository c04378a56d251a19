"""An answer in words, for the report and the terminal alike."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mvalign.diagnostics.blame.attribution import RANKING
from mvalign.diagnostics.blame.game import Attribution
from mvalign.diagnostics.blame.pooling import Pooled
from mvalign.errors import counted
from mvalign.reporting.page import shown

NAMED, PRINTED = 6, 20


class Share(NamedTuple):
    """The phi of one step or of one stretch, and its standard error."""

    first: int
    last: int
    phi: float
    error: float | None


def verdict(result: Attribution | Pooled) -> str:
    """The answer, led by the smallest repair or the worst region."""
    if isinstance(result, Pooled):
        return _pooled_verdict(result)
    average = " on average" if result.draws else ""
    returns = f"The policy earns {shown(result.model)}{average} in the model and {shown(result.real)} in reality."
    gap = f"the gap of {shown(result.gap)}"
    if not result.significant and result.unexplained:
        return f"{returns} No step is blamed, as {gap} is within {_excuse(result)}."
    if not result.phi:
        return f"{returns} No step is blamed{' yet' * result.out_of_budget}{f' for {gap}' * result.significant}."
    count = len(result.phi)
    if result.method in RANKING and not result.exact:
        return f"{returns} Of {result.horizon:,} steps, {count:,} are ranked by an estimate of their share of {gap}."
    part = f"{shown(result.gap - result.unexplained)} of " if result.unexplained else ""
    explained = f"{returns} Of {counted(result.horizon, 'step')}, {count:,} explain{'s' * (count == 1)} {part}{gap}."
    if result.repaired is None:
        return explained
    left = abs(result.repaired - result.model)
    nearly = f" to within {shown(left)}" if left > 1e-9 * abs(result.gap) else ""
    return f"Repairing {_steps(result.repair)} closes the gap{nearly}. {explained}"


def _pooled_verdict(result: Pooled) -> str:
    returns = (
        f"Over {result.episodes:,} episodes the policy earns {shown(result.model)} in the model and "
        f"{shown(result.real)} in reality, a gap of {shown(result.gap)} ± {shown(result.gap_error)}."
    )
    if not result.regions:
        excuse = "" if result.significant or not result.gap else f", as that is within {_excuse(result)}"
        return f"{returns} No region is blamed{excuse}."
    worst = result.regions[0]
    return f"The model needs data {'at ' if worst.where else ''}{worst.describe()}. {returns}"


def _excuse(result: Attribution | Pooled) -> str:
    return "the model's luck" if result.is_luck else "the tolerance"


def details(result: Attribution | Pooled) -> Iterator[str]:
    """The lines under the verdict, in a terminal."""
    if isinstance(result, Pooled):
        for region in result.regions:
            yield f"  {region.describe()}   blame {shown(region.blame)} ± {shown(region.standard_error)}"
        yield from (*result.notes, f"{result.rollouts:,} rollouts.")
        return
    found = shares(result)
    for first, last, phi, error in sorted(found[:PRINTED]):
        where = f"{'step' if first == last else 'steps'} {run(first, last):>{len(shown(result.horizon))}}"
        yield f"  {where}   phi {shown(phi)}" + (f" ± {shown(error)}" if error else "")
    if len(found) > PRINTED:
        yield f"  and {len(found) - PRINTED:,} more, in blame.json"
    for start, stop, phi in result.suspects[:PRINTED]:
        where = "somewhere in steps" if stop - start > 1 else "suspected: step"
        yield f"  {where} {run(start, stop - 1)}   phi {shown(phi)}"
    yield from (*result.notes, f"{result.rollouts:,} rollouts ({effort(result)}).")


def shares(result: Attribution) -> list[Share]:
    """The blamed steps and stretches, largest first."""
    errors = result.standard_errors
    alone = {step: Share(step, step, result.phi[step], errors[step]) for step in result.ranked()}
    found = []
    for start, stop, phi in result.stretches:
        members = [alone.pop(step) for step in range(start, stop) if result.phi.get(step) == result.phi[start]]
        error = errors[start]
        found.append(Share(start, stop - 1, phi, error and error * len(members)))
    return sorted([*found, *alone.values()], key=lambda share: -float(f"{abs(share.phi):.9g}"))


def effort(result: Attribution) -> str:
    """What the rollouts were."""
    words = [result.method]
    if result.draws and result.rollouts:
        words.append(f"each a mean of {result.draws:,}")
    if result.test_rollouts:
        words.append(f"after {result.test_rollouts:,} to test the gap")
    return ", ".join(words)


def run(first: int, last: int) -> str:
    return f"{first:,}" if first == last else f"{first:,} to {last:,}"


def _steps(steps: Sequence[int]) -> str:
    runs = np.split(np.array(steps), np.flatnonzero(np.diff(steps) > 1) + 1)
    if len(runs) > NAMED:
        return f"{len(steps):,} steps"
    *others, last = (run(one[0], one[-1]) for one in runs)
    return f"steps {', '.join(others)} and {last}" if others else f"step{'s' * (len(steps) > 1)} {last}"
