"""Blame over many episodes: whether the model is off on average, and in which states and actions.

Each episode's gap is shared among its logged steps by one order of handing over. Reality takes the steps from the
model, left to right, and a step's blame is what that does to the model's forecast of the return. So blame falls only
on states that really occurred, adds up to the gap, and is zero in expectation wherever the model is right.
"""

import dataclasses
import heapq
import itertools
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mvalign import terminal
from mvalign.diagnostics.blame import luck, noise, regions
from mvalign.diagnostics.blame.attribution import MOST_REPEATS, check_options
from mvalign.diagnostics.blame.game import Floats
from mvalign.diagnostics.blame.hybrid import Hybrid
from mvalign.diagnostics.blame.regions import Region
from mvalign.errors import InputError

EPISODES, DRAWS, BUDGET = 20, 4, 256
MOST_STEPS = 2_000_000


@dataclass(frozen=True)
class Pooled:
    """The mean gap over episodes, and the regions that it comes from, worst first."""

    real: float
    model: float
    gap_error: float
    """The standard error of the gap, over the episodes."""
    p_value: float | None
    """The chance that a random model that is right leaves such a gap."""
    significant: bool
    tolerance: float
    episodes: int
    horizon: int
    rollouts: int
    """Single episodes played, beside the logs."""
    regions: tuple[Region, ...]
    notes: tuple[str, ...]
    blame: Floats = field(repr=False, compare=False)
    """Of each logged step, one episode after another. Empty if the gap is not significant."""
    features: dict[str, Floats] = field(repr=False, compare=False)
    """Each feature's value before those steps."""

    @property
    def gap(self) -> float:
        """The mean real return less the model's."""
        return self.real - self.model

    def to_dict(self) -> dict[str, Any]:
        """Plain data, for JSON, without the single steps."""
        data = {name: value for name, value in vars(self).items() if name not in ("blame", "features")}
        return {**data, "gap": self.gap, "regions": [dataclasses.asdict(region) for region in self.regions]}


def pool(
    hybrids: Hybrid | Iterable[Hybrid],
    episodes: int | None = None,
    *,
    draws: int | None = None,
    budget: int | None = None,
    tolerance: float | None = None,
    progress: bool = True,
) -> Pooled:
    """Test the mean gap over episodes, and say in which regions of state and action the model needs data.

    Args:
        hybrids: a `Hybrid` for each episode, or the first, whose seed then counts up for `episodes` of them.
        draws: of a random model's noise, for each forecast.
        budget: the most forecasts in an episode. Steps that it cannot tell apart share their blame evenly.
        tolerance: a mean gap no larger is not explained.
    """
    check_options("auto", budget, tolerance, draws=draws, episodes=episodes)
    each = _episodes(hybrids, episodes)
    # An episode in which a random model happens to retrace the log says nothing of its noise.
    is_random = any(hybrid.noise == "independent" for hybrid in each)
    forecasts = _Forecasts((draws or DRAWS) if is_random else None, budget or BUDGET)
    real = np.array([hybrid.episode.real_return for hybrid in each])
    returns = [forecasts.of_model(hybrid, len(each)) for hybrid in each]
    model = np.array([one.mean() for one in returns])
    p_value = luck.p_value(real.tolist(), returns) if is_random else None
    if tolerance is None:
        is_rough = is_random or any(noise.errs_everywhere(hybrid.episode) for hybrid in each)
        tolerance = float(np.mean([luck.negligible(hybrid.episode) for hybrid in each])) if is_rough else 0.0
    # Without luck to average out, gaps of both signs are faults.
    size = float(abs(np.mean(real - model)) if is_random else np.mean(abs(real - model)))
    significant = size > max(tolerance, 1e-12 * np.abs(real).max()) and (p_value is None or p_value <= luck.LEVEL)

    blame, features, found = np.zeros(0), {}, []
    notes = _findings(real - model, p_value, size, significant, tolerance)
    if significant:
        try:
            names, values = regions.table(each)
        except regions.NoFeatures as reason:
            notes.append(f"Regions were not computed. {reason} Give the Hybrid a function as features=.")
        else:
            with terminal.progress(show=progress) as bar:
                shares = [forecasts.share(hybrid) for hybrid in bar.track(each, description="Episodes")]
            blame, features = np.concatenate(shares), dict(zip(names, values.T, strict=True))
            numbers = np.repeat(np.arange(len(each)), [len(one) for one in shares])
            found = regions.find(names, values, blame, numbers, is_random=is_random)
            if not found:
                notes.append("No region stands out from the noise. More episodes may show one.")
    return Pooled(
        real=float(real.mean()),
        model=float(model.mean()),
        gap_error=float(np.std(real - model, ddof=1) / np.sqrt(len(each))),
        p_value=p_value,
        significant=bool(significant),
        tolerance=tolerance,
        episodes=len(each),
        horizon=max(hybrid.horizon for hybrid in each),
        rollouts=forecasts.rollouts,
        regions=tuple(found),
        notes=tuple(notes),
        blame=blame,
        features=features,
    )


def _episodes(hybrids: Hybrid | Iterable[Hybrid], episodes: int | None) -> list[Hybrid]:
    if isinstance(hybrids, Hybrid):
        count, length = episodes or EPISODES, len(hybrids.episode.actions)
        if count * length > MOST_STEPS:
            raise InputError(f"Pooling holds {MOST_STEPS:,} steps at most, not {count:,} episodes of {length:,}.")
        return [hybrids, *(hybrids.with_seed(hybrids.seed + offset) for offset in range(1, count))]
    if episodes is not None:
        raise InputError("Give a number of episodes with one Hybrid, or a list of them without.")
    each = list(itertools.islice(hybrids, MOST_REPEATS + 1)) if isinstance(hybrids, Iterable) else []
    if not 2 <= len(each) <= MOST_REPEATS or not all(isinstance(hybrid, Hybrid) for hybrid in each):
        raise InputError(f"Pooling takes a Hybrid, or a list of 2 to {MOST_REPEATS:,} of them.")
    return each


def _findings(gaps: Floats, p_value: float | None, size: float, significant: bool, tolerance: float) -> list[str]:
    if p_value is not None and p_value > luck.LEVEL:
        return [f"The model is random, and the mean gap is within its luck (p = {p_value:.2g})."]
    if not significant:
        return [f"The gap is {size:.4g} on average, within the tolerance of {tolerance:.4g}."]
    if p_value is not None:
        return [f"The model is random, and the mean gap is more than its luck (p = {p_value:.2g})."]
    if gaps.min() < 0 < gaps.max():
        return [f"Gaps of both signs cancel in the mean. Their size is {size:.4g} on average."]
    return []


class _Forecasts:
    """The model's forecasts of the return, from some step of a log on."""

    def __init__(self, draws: int | None, budget: int) -> None:
        self.draws, self.budget, self.rollouts = draws, budget, 0

    def of_model(self, hybrid: Hybrid, episodes: int) -> Floats:
        """From the start, under each draw."""
        if self.draws is None:
            return np.array([self._from(hybrid, 0)])
        draws = max(self.draws, -(-luck.TEST_DRAWS // episodes))
        self.rollouts += draws
        return hybrid.episode.expected(np.ones(hybrid.horizon, dtype=bool), draws).draws

    def share(self, hybrid: Hybrid) -> Floats:
        """Each logged step's blame. Stretches are halved while the budget lasts, the one that matters most first."""
        episode = hybrid.episode
        blame = np.zeros(len(episode.actions))
        steps = hybrid.disagreements if self.draws is None else np.arange(len(blame))
        if not len(steps):
            return blame
        first, last = self._from(hybrid, 0), episode.real_return
        stretches, left = [(0.0, 0, len(steps), first, last)], self.budget - 1
        while stretches:
            _, start, stop, before, after = heapq.heappop(stretches)
            # A random model's forecasts agree by chance, and stopping there would bias its blame.
            if stop - start == 1 or not left or (before == after and self.draws is None):
                blame[steps[start:stop]] = (after - before) / (stop - start)
                continue
            middle, left = (start + stop) // 2, left - 1
            between = self._from(hybrid, steps[middle])
            heapq.heappush(stretches, (-abs(between - before), start, middle, before, between))
            heapq.heappush(stretches, (-abs(after - between), middle, stop, between, after))
        return blame

    def _from(self, hybrid: Hybrid, step: int) -> float:
        mask = np.arange(hybrid.horizon) >= step
        self.rollouts += self.draws or 1
        if self.draws is not None:
            return float(hybrid.episode.expected(mask, self.draws))
        if noise.errs_everywhere(hybrid.episode):
            return hybrid.episode.total(mask)
        return hybrid(mask)
