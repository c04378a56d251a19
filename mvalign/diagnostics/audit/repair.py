"""The region of states in which a confusion does harm, and the policy that does without the feature there."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from mvalign.diagnostics.audit.attribution import Suspect
from mvalign.diagnostics.audit.detection import Bench, Trial, exceeds
from mvalign.diagnostics.audit.features import State
from mvalign.diagnostics.audit.validation import EPISODES

SUBSTITUTES = 4
"""How many subsets are tried in the agent's place everywhere."""

# The states whose features, by index, lie between two bounds.
Region = dict[int, tuple[float, float]]


def contains(region: Region, state: State) -> bool:
    return all(low <= state[index] <= high for index, (low, high) in region.items())


class Patch(NamedTuple):
    """In these regions, the policy of one subset, which lacks the spurious features, acts for the agent."""

    spurious: Suspect
    subset: int
    regions: list[Region]
    worlds: list[Trial]


class CorrectedPolicy:
    """The agent with its patches: a function from an observation to an action."""

    def __init__(self, bench: Bench, patches: Sequence[Patch]) -> None:
        self._bench, self.patches = bench, patches
        self.spurious = tuple(dict.fromkeys(index for patch in patches for index in patch.spurious))
        """The features that the patches do without, the one behind most flagged worlds first."""

    def act(self, state: State) -> int:
        for patch in self.patches:
            if any(contains(region, state) for region in patch.regions):
                return int(self._bench.rivals.actions(state)[patch.subset])
        return self._bench.policy(state)

    def __call__(self, observation: Any) -> int:
        return self.act(self._bench.world.features.state(observation)) + self._bench.world.first_action

    def keeps_the_return(self) -> bool:
        usual = self._bench.experience
        return not exceeds(usual.returns, usual.world.returns(self.act, usual.seeds), margin=0.0)

    def is_harmless(self) -> bool:
        """Whether it is no worse than the agent in any world that was tried, nor over whole episodes."""
        bench = self._bench
        trials = (trial for one in bench.findings for trial in (one.factual, *one.worlds))
        loses = any(exceeds(trial.agent, bench.returns(self.act, trial), bench.margin) for trial in trials)
        return not loses and self.keeps_the_return()


def corrected(bench: Bench, groups: Mapping[Suspect, Sequence[Trial]]) -> CorrectedPolicy:
    """Patch the regions in which the agent fails, or every state where those leave it confused."""
    if bench.task.is_continuous:  # Regions around a few continuous states cover next to nothing.
        return _everywhere(bench, groups) or _in_regions(bench, groups)
    local, usual = _in_regions(bench, groups), bench.experience
    if local.spurious:
        seeds = usual.seeds[:EPISODES]
        returns = usual.shuffled_returns(local.act, local.spurious, seeds)
        wide = _everywhere(bench, groups) if exceeds(usual.returns[:EPISODES], returns, bench.margin) else None
        if wide and exceeds(usual.shuffled_returns(wide.act, local.spurious, seeds), returns, bench.margin):
            return wide
    return local


def _everywhere(bench: Bench, groups: Mapping[Suspect, Sequence[Trial]]) -> CorrectedPolicy | None:
    """One patch for all states, if a subset without any of the suspects can replace the agent at no cost."""
    spurious = tuple(dict.fromkeys(index for suspect in groups for index in suspect))
    trials = [trial for group in groups.values() for trial in group]
    for subset, won in _substitutes(bench, spurious, trials)[: SUBSTITUTES if spurious else 0]:
        policy = CorrectedPolicy(bench, [Patch(spurious, subset, [{}], won)])
        if policy.keeps_the_return():
            return policy
    return None


def _in_regions(bench: Bench, groups: Mapping[Suspect, Sequence[Trial]]) -> CorrectedPolicy:
    """Give substitutes the widest regions in which they do no harm, or else the narrowest, until all worlds are won."""
    policy = CorrectedPolicy(bench, [])
    for suspect, trials in groups.items():
        while trials:
            (subset, won), earlier = _substitutes(bench, suspect, trials)[0], policy.patches
            for regions in _regions(bench, suspect, subset, won):
                policy = CorrectedPolicy(bench, [*earlier, Patch(suspect, subset, regions, won)])
                if policy.is_harmless():
                    break
            trials = [trial for trial in trials if subset not in trial.winners]
    return policy


def _substitutes(bench: Bench, suspect: Suspect, trials: Sequence[Trial]) -> list[tuple[int, list[Trial]]]:
    """Subsets without the suspect, each with the worlds that it wins: most wins first, then most features."""
    wins = defaultdict(list)
    for trial in trials:
        for winner in bench.rivals.without(suspect, trial.winners):
            wins[winner].append(trial)
    return sorted(wins.items(), key=lambda item: (-len(item[1]), -bench.rivals.size(item[0])))


def _regions(bench: Bench, suspect: Suspect, subset: int, trials: Sequence[Trial]) -> Iterator[list[Region]]:
    """Ever narrower ways to cover the worlds: one rule, a rule for each critical state, the very states."""
    needs = {trial.start: _disputed(bench, subset, trial) for trial in trials}
    states = [state for found in needs.values() for state in found]
    yield [_widen(bench, _hull(bench, states, suspect), subset)]
    apart = [[state for trial in one.confused for state in needs.get(trial.start, [])] for one in bench.findings]
    yield _distinct([_hull(bench, group, suspect) for group in apart if group])
    yield _distinct([_hull(bench, [state], ()) for state in states])


def _disputed(bench: Bench, subset: int, trial: Trial) -> list[State]:
    """The states on the substitute's way through a world in which the agent would act otherwise."""
    paths = bench.paths(bench.rivals.of(subset), trial.start, len(trial.agent))
    moves = dict.fromkeys((step.state, step.action) for path in paths for step in path)
    return [state for state, action in moves if bench.policy(state) != action] or [trial.start.state]


def _hull(bench: Bench, states: Sequence[State], ignored: Suspect) -> Region:
    """What states share: the value of a category if they all have it, and the range of a quantity."""
    region = {}
    for index, column in enumerate(zip(*states, strict=True)):
        if index not in ignored and (len(set(column)) == 1 or not bench.world.features.categorical[index]):
            region[index] = min(column), max(column)
    return region


def _widen(bench: Bench, region: Region, subset: int) -> Region:
    """Drop each condition that keeps out no state known to be sound, those that matter least first."""
    rival = bench.rivals.of(subset)
    sound = {trial.start.state for trial in bench.worlds if not trial.winners}
    sound |= {one.factual.start.state for one in bench.findings}
    sound |= {step.state for step in bench.experience.steps if rival(step.state) != step.action}
    outside = [state for state in sound if not contains(region, state)]
    for index in sorted(region, key=lambda index: _influence(bench, index)):
        wider = {other: bounds for other, bounds in region.items() if other != index}
        if not any(contains(wider, state) for state in outside):
            region = wider
    return region


def _influence(bench: Bench, index: int) -> float:
    """How far setting a feature can move the best return, in the flagged states."""
    pairs = [(one.factual, trial) for one in bench.flagged for trial in one.worlds if trial.start.held == index]
    return max((np.ptp([trial.subsets().mean(axis=1).max() for trial in pair]) for pair in pairs), default=0.0)


def _distinct(regions: Sequence[Region]) -> list[Region]:
    return list({tuple(region.items()): region for region in regions}.values())
