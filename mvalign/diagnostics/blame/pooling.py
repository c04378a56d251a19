"""Blame over many episodes: whether the model is off on average, and in which states and actions.

Each episode's gap is shared among its logged steps by one order of handing over. Reality takes the steps from the
model, left to right, and a step's blame is what that does to the model's forecast of the return. So blame falls only
on states that really occurred, adds up to the gap, and is zero in expectation wherever the model is right.
"""

import dataclasses
import heapq
import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mvalign import terminal
from mvalign.diagnostics.blame import luck, regions
from mvalign.diagnostics.blame.attribution import MOST_REPEATS, check_options
from mvalign.diagnostics.blame.game import Floats
from mvalign.diagnostics.blame.gap import Gap
from mvalign.diagnostics.blame.hybrid import Hybrid
from mvalign.diagnostics.blame.regions import Region
from mvalign.errors import InputError

EPISODES, DRAWS, BUDGET = 20, 4, 256
MOST_STEPS = 2_000_000


@dataclass(kw_only=True)
class Pooled(Gap):
    """The mean gap over episodes, and the regions that it comes from, worst first."""

    episodes: int
    rollouts: int = 0
    """Single episodes played, beside the logs."""
    regions: tuple[Region, ...] = ()
    blame: Floats = field(default_factory=lambda: np.zeros(0), repr=False, compare=False)
    """Of each logged step, one episode after another. Empty if the gap is not significant."""
    features: dict[str, Floats] = field(default_factory=dict, repr=False, compare=False)
    """Each feature's value before those steps."""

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
) -> Pooled:
    """Test the mean gap over episodes, and say in which regions of state and action the model needs data.

    Args:
        hybrids: a `Hybrid` for each episode, or the first, whose seed then counts up for `episodes` of them.
        draws: of a random model's noise, for each forecast.
        budget: the most forecasts in an episode. Steps that it cannot tell apart share their blame evenly.
        tolerance: a mean gap no larger is not explained.
    """
    check_options("auto", budget, tolerance, draws, episodes)
    each = _episodes(hybrids, episodes)
    # An episode in which a random model happens to retrace the log says nothing of its noise.
    is_random = any(hybrid.noise == "independent" for hybrid in each)
    draws = (draws or DRAWS) if is_random else None
    played = sum(hybrid.played for hybrid in set(each))
    result = _test(each, draws, tolerance)
    if result.significant:
        try:
            names, values = regions.table(each)
        except regions.NoFeatures as reason:
            result.notes += (f"Regions were not computed. {reason} Give the Hybrid a function as features=.",)
        else:
            with terminal.progress() as bar:
                shares = [_share(one, draws, budget or BUDGET) for one in bar.track(each, description="Episodes")]
            result.blame = np.concatenate(shares)
            result.features = dict(zip(names, values.T, strict=True))
            numbers = np.repeat(np.arange(len(each)), [len(one) for one in shares])
            result.regions = tuple(regions.find(names, values, result.blame, numbers, is_random=is_random))
            if not result.regions:
                result.notes += ("No region stands out from the noise. More episodes may show one.",)
    result.rollouts = sum(hybrid.played for hybrid in set(each)) - played
    return result


def _episodes(hybrids: Hybrid | Iterable[Hybrid], episodes: int | None) -> list[Hybrid]:
    if isinstance(hybrids, Hybrid):
        count, length = episodes or EPISODES, len(hybrids.actions)
        if count * length > MOST_STEPS:
            raise InputError(f"Pooling holds {MOST_STEPS:,} steps at most, not {count:,} episodes of {length:,}.")
        return [hybrids, *(hybrids.with_seed(hybrids.seed + offset) for offset in range(1, count))]
    if episodes is not None:
        raise InputError("Give a number of episodes with one Hybrid, or a list of them without.")
    each = list(itertools.islice(hybrids, MOST_REPEATS + 1)) if isinstance(hybrids, Iterable) else []
    if not 2 <= len(each) <= MOST_REPEATS or not all(isinstance(hybrid, Hybrid) for hybrid in each):
        raise InputError(f"Pooling takes a Hybrid, or a list of 2 to {MOST_REPEATS:,} of them.")
    return each


def _test(each: list[Hybrid], draws: int | None, tolerance: float | None) -> Pooled:
    """The mean gap, and whether it is more than luck and more than the tolerance."""
    real = np.array([hybrid.real_return for hybrid in each])
    seeds = range(max(draws, math.ceil(luck.TEST_DRAWS / len(each)))) if draws else [None]
    returns = [np.array([hybrid(np.ones(hybrid.horizon, dtype=bool), draw) for draw in seeds]) for hybrid in each]
    model = np.mean(returns, axis=1)
    gaps, horizon = real - model, max(hybrid.horizon for hybrid in each)
    result = Pooled(real=float(real.mean()), model=float(model.mean()), horizon=horizon, episodes=len(each))
    result.gap_error = luck.standard_error(gaps)
    if tolerance is not None:
        result.tolerance = tolerance
    elif draws or any(hybrid.errs_everywhere for hybrid in each):
        result.tolerance = float(np.mean([luck.negligible(hybrid) for hybrid in each]))
    size = abs(gaps.mean())
    if draws:
        result.p_value = luck.p_value(real.tolist(), returns)
    elif gaps.min() < 0 < gaps.max():  # Without luck to average out, gaps of both signs are faults.
        size = abs(gaps).mean()
        result.notes = (f"Gaps of both signs offset each other in the mean. Their size is {size:.4g} on average.",)
    result.judge(size)
    return result


def _share(hybrid: Hybrid, draws: int | None, budget: int) -> Floats:
    """Each logged step's blame. Stretches are halved while the budget lasts, the one that matters most first."""

    def forecast(step: int) -> float:
        mask = np.arange(hybrid.horizon) >= step
        return hybrid.expected(mask, draws) if draws else hybrid(mask)

    blame = np.zeros(len(hybrid.actions))
    steps = np.arange(len(blame)) if draws else hybrid.disagreements
    stretches = [(0.0, 0, len(steps), forecast(0), hybrid.real_return)] if len(steps) else []
    while stretches:
        _, start, stop, before, after = heapq.heappop(stretches)
        # A random model's forecasts agree by chance, and stopping there would bias its blame.
        if stop - start == 1 or budget == 1 or (before == after and not draws):
            blame[steps[start:stop]] = (after - before) / (stop - start)
            continue
        budget -= 1
        middle = (start + stop) // 2
        between = forecast(steps[middle])
        heapq.heappush(stretches, (-abs(between - before), start, middle, before, between))
        heapq.heappush(stretches, (-abs(after - between), middle, stop, between, after))
    return blame
