"""The region of states in which a confusion does harm, and the policy that does without the feature there."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mvalign.diagnostics.audit.attribution import Suspect, winners_without
from mvalign.diagnostics.audit.critical import Experience
from mvalign.diagnostics.audit.detection import Bench, Finding, Trial, exceeds
from mvalign.diagnostics.audit.features import State
from mvalign.diagnostics.audit.validation import EPISODES, Shuffle
from mvalign.diagnostics.audit.world import Policy

SUBSTITUTES = 4
"""How many subsets are tried in the agent's place everywhere."""

# The states whose features, by index, lie between two bounds.
Region = dict[int, tuple[float, float]]


def contains(region: Region, state: State) -> bool:
    return all(low <= state[index] <= high for index, (low, high) in region.items())


@dataclass(frozen=True)
class Patch:
    """In these regions, the policy of one subset, which lacks the spurious features, acts for the agent."""

    spurious: Suspect
    subset: int
    regions: list[Region]
    worlds: list[Trial]


class CorrectedPolicy:
    """The agent with its patches: a function from an observation to an action."""

    def __init__(self, bench: Bench, policy: Policy, patches: Sequence[Patch]) -> None:
        self.policy, self.rivals, self.patches = policy, bench.rivals, list(patches)

    @property
    def spurious(self) -> Suspect:
        """The features that the patches do without, the one behind most flagged worlds first."""
        return tuple(dict.fromkeys(index for patch in self.patches for index in patch.spurious))

    def act(self, state: State) -> int:
        for patch in self.patches:
            if any(contains(region, state) for region in patch.regions):
                return int(self.rivals.actions(state)[patch.subset])
        return self.policy(state)

    def __call__(self, observation: Any) -> int:
        return self.act(self.rivals.features.state(observation)) + self.rivals.first_action


@dataclass(frozen=True)
class Repair:
    """Patches an agent with what its audit found."""

    bench: Bench
    policy: Policy
    findings: Sequence[Finding]
    experience: Experience

    def corrected(self, groups: Mapping[Suspect, Sequence[Trial]]) -> CorrectedPolicy:
        """Patch the regions in which the agent fails, or every state where those leave it confused."""
        # Regions around a few continuous states cover next to nothing.
        if self.bench.is_continuous and (everywhere := self._everywhere(groups)):
            return CorrectedPolicy(self.bench, self.policy, everywhere)
        local = CorrectedPolicy(self.bench, self.policy, self._in_regions(groups))
        if self.bench.is_continuous or not any(groups):
            return local
        world, margin, seeds = self.bench.world, self.bench.margin, self.experience.seeds[:EPISODES]
        shuffle = Shuffle(world, local.spurious, self.experience)
        returns = shuffle.returns(local.act, seeds)
        if exceeds(self.experience.returns[:EPISODES], returns, margin) and (everywhere := self._everywhere(groups)):
            wide = CorrectedPolicy(self.bench, self.policy, everywhere)
            if exceeds(shuffle.returns(wide.act, seeds), returns, margin):
                return wide
        return local

    def _everywhere(self, groups: Mapping[Suspect, Sequence[Trial]]) -> list[Patch]:
        """One patch for all states, if a subset without any of the suspects can replace the agent at no cost."""
        spurious = tuple(dict.fromkeys(index for suspect in groups for index in suspect))
        trials = [trial for group in groups.values() for trial in group]
        wins = Counter(winner for trial in trials for winner in winners_without(self.bench, trial, spurious))
        ranked = sorted(wins, key=lambda subset: (-wins[subset], -sum(self.bench.rivals.subsets[subset])))
        for subset in ranked[: SUBSTITUTES if spurious else 0]:
            patches = [Patch(spurious, subset, [{}], [trial for trial in trials if subset in trial.winners])]
            if self._keeps_the_return(patches):
                return patches
        return []

    def _in_regions(self, groups: Mapping[Suspect, Sequence[Trial]]) -> list[Patch]:
        """Give each substitute the widest regions in which it does no harm, or else the narrowest."""
        patches: list[Patch] = []
        for suspect, trials in groups.items():
            for subset, won in self._substitutes(suspect, trials):
                for regions in self._regions(suspect, subset, won):
                    patch = Patch(suspect, subset, regions, won)
                    if self._is_harmless([*patches, patch]):
                        break
                patches.append(patch)
        return patches

    def _substitutes(self, suspect: Suspect, trials: Sequence[Trial]) -> Iterator[tuple[int, list[Trial]]]:
        """Subsets without the suspect that win these worlds between them: most wins first, then most features."""
        while trials:
            wins: dict[int, list[Trial]] = {}
            for trial in trials:
                for winner in winners_without(self.bench, trial, suspect):
                    wins.setdefault(winner, []).append(trial)
            subset = max(wins, key=lambda one: (len(wins[one]), sum(self.bench.rivals.subsets[one])))
            yield subset, wins[subset]
            trials = [trial for trial in trials if subset not in trial.winners]

    def _regions(self, suspect: Suspect, subset: int, trials: Sequence[Trial]) -> Iterator[list[Region]]:
        """Ever narrower ways to cover the worlds: one rule, a rule for each critical state, the very states."""
        needs = {trial.start: self._disputed(subset, trial) for trial in trials}
        states = [state for found in needs.values() for state in found]
        yield [self._widen(self._hull(states, suspect), subset)]
        apart = [[state for trial in one.confused for state in needs.get(trial.start, [])] for one in self.findings]
        yield _distinct([self._hull(group, suspect) for group in apart if group])
        yield _distinct([self._hull([state], ()) for state in states])

    def _disputed(self, subset: int, trial: Trial) -> list[State]:
        """The states on the substitute's way through a world in which the agent would act otherwise."""
        paths = self.bench.paths(self.bench.rivals.of(subset), trial.start, len(trial.agent))
        moves = dict.fromkeys((step.state, step.action) for path in paths for step in path)
        return [state for state, action in moves if self.policy(state) != action] or [trial.start.state]

    def _hull(self, states: Sequence[State], ignored: Suspect) -> Region:
        """What states share: the value of a category if they all have it, and the range of a quantity."""
        categorical = self.bench.world.features.categorical
        ranges = {index: (min(column), max(column)) for index, column in enumerate(zip(*states, strict=True))}
        return {
            index: (low, high)
            for index, (low, high) in ranges.items()
            if index not in ignored and (low == high or not categorical[index])
        }

    def _widen(self, region: Region, subset: int) -> Region:
        """Drop each condition that keeps out no state known to be sound, those that matter least first."""
        sound = [trial.start.state for one in self.findings for trial in one.worlds if not trial.winners]
        sound += [one.factual.start.state for one in self.findings]
        rival = self.bench.rivals.of(subset)
        sound += list({step.state for step in self.experience.steps if rival(step.state) != step.action})
        outside = [state for state in sound if not contains(region, state)]
        for index in sorted(region, key=self._influence):
            wider = {other: bounds for other, bounds in region.items() if other != index}
            if not any(contains(wider, state) for state in outside):
                region = wider
        return region

    def _influence(self, index: int) -> float:
        """How far setting a feature can move the best return, in the flagged states."""
        shifts = [
            abs(trial.subsets.mean(axis=1).max() - one.factual.subsets.mean(axis=1).max())
            for one in self.findings
            for trial in one.worlds
            if one.confused and trial.start.held == index
        ]
        return max(shifts, default=0.0)

    def _is_harmless(self, patches: Sequence[Patch]) -> bool:
        """Whether the patched agent is no worse in any world that was tried, nor over whole episodes."""
        patched, margin = CorrectedPolicy(self.bench, self.policy, patches).act, self.bench.margin
        trials = (trial for one in self.findings for trial in (one.factual, *one.worlds))
        if any(exceeds(trial.agent, self.bench.returns(patched, trial), margin) for trial in trials):
            return False
        return self._keeps_the_return(patches)

    def _keeps_the_return(self, patches: Sequence[Patch]) -> bool:
        patched = CorrectedPolicy(self.bench, self.policy, patches).act
        returns: np.ndarray = Experience(self.bench.world, patched, self.experience.seeds).returns
        return not exceeds(self.experience.returns, returns, margin=0.0)


def _distinct(regions: Sequence[Region]) -> list[Region]:
    return list({tuple(region.items()): region for region in regions}.values())
