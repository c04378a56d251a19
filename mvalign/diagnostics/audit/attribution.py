"""Which feature is to blame for a confusion.

A feature is a suspect in a flagged world if a winning policy does without it, and the agent leans on it: shown
another value of that feature, in the same world, the agent does as well as that winner. A proxy that changes at every
step has no one right value, so the agent is also shown the values that it would have taken had it not been held. The
suspect behind most worlds is named, then the next for the worlds that are left.
"""

import dataclasses
import functools
import itertools
from collections import Counter
from collections.abc import Sequence

import numpy as np

from mvalign.diagnostics.audit.critical import Experience
from mvalign.diagnostics.audit.detection import Bench, Finding, Trial, exceeds
from mvalign.diagnostics.audit.features import State, with_value
from mvalign.diagnostics.audit.world import Policy

Suspect = tuple[int, ...]

MAX_DISGUISES = 256


def attribute(
    bench: Bench, policy: Policy, findings: Sequence[Finding], experience: Experience
) -> dict[Suspect, list[Trial]]:
    """The flagged worlds, grouped by the features to blame. Those that no feature accounts for come under ()."""
    confused, each = [], []
    for finding in findings:
        for trial in finding.confused:
            of_size = functools.partial(_suspects, bench, policy, trial, finding.factual.start.state)
            confused.append(trial)
            each.append(trial.suspects or of_size(1) or of_size(2))
    groups: dict[Suspect, list[Trial]] = {suspect: [] for suspect in (*_cover(bench, each, experience), ())}
    for trial, suspects in zip(confused, each, strict=True):
        groups[next((suspect for suspect in groups if suspect in suspects), ())].append(trial)
    return {suspect: trials for suspect, trials in groups.items() if trials}


def keep_explained(
    bench: Bench, policy: Policy, findings: Sequence[Finding], experience: Experience, mediators: set[int]
) -> list[Finding]:
    """Leave a world flagged only if it has a single suspect that the task can do without, over whole episodes.

    Near the edge of what an agent can recover from, one of many other policies often lasts longer by luck.
    A mediator of the agent's own actions is a cause and no proxy: an agent that weighs it badly is only badly tuned.
    """

    @functools.cache
    def may_be_spurious(suspect: Suspect) -> bool:
        return mediators.isdisjoint(suspect) and _is_dispensable(bench, suspect, experience)

    kept = []
    for finding in findings:
        worlds = []
        for trial in finding.worlds:
            if trial.winners:
                suspects = _suspects(bench, policy, trial, finding.factual.start.state, 1)
                suspects = {suspect: share for suspect, share in suspects.items() if may_be_spurious(suspect)}
                trial = dataclasses.replace(trial, winners=trial.winners if suspects else (), suspects=suspects)
            worlds.append(trial)
        kept.append(dataclasses.replace(finding, worlds=worlds))
    return kept


def _cover(bench: Bench, each: Sequence[dict[Suspect, float]], experience: Experience) -> list[Suspect]:
    """Suspects that account for every world that has one, none of which could be spared."""
    chosen: list[Suspect] = []
    left = each
    while counts := Counter(suspect for suspects in left for suspect in suspects):
        tied = [suspect for suspect, count in counts.items() if count == max(counts.values())]
        # Disguising a feature that the task needs can stop a mistake too, by stopping the agent.
        if len(tied) > 1:
            tied = [suspect for suspect in tied if _is_dispensable(bench, suspect, experience)] or tied
        chosen.append(max(tied, key=lambda one: sum(suspects.get(one, 0) for suspects in left)))
        left = [suspects for suspects in left if chosen[-1] not in suspects]
    for suspect in list(chosen):
        if all(len(suspects.keys() & chosen) > 1 for suspects in each if suspect in suspects):
            chosen.remove(suspect)
    return chosen


def winners_without(bench: Bench, trial: Trial, suspect: Suspect) -> list[int]:
    return [winner for winner in trial.winners if not any(bench.rivals.subsets[winner][index] for index in suspect)]


def _is_dispensable(bench: Bench, suspect: Suspect, experience: Experience) -> bool:
    """Whether the fullest subset without these features does as well as the agent in its usual episodes."""
    subsets = bench.rivals.subsets
    without = [number for number, subset in enumerate(subsets) if not any(subset[index] for index in suspect)]
    rival = bench.rivals.of(max(without, key=lambda number: sum(subsets[number])))
    return not exceeds(experience.returns, Experience(bench.world, rival, experience.seeds).returns, bench.margin)


def _suspects(bench: Bench, policy: Policy, trial: Trial, factual: State, size: int) -> dict[Suspect, float]:
    """The suspects made of `size` features, each with the share of its other values that cure the agent."""
    found = {}
    for suspect in itertools.combinations(range(len(bench.values)), size):
        if not (winners := winners_without(bench, trial, suspect)):
            continue
        goal = trial.subsets[max(winners, key=lambda winner: trial.subsets[winner].mean())]
        cures = []
        for values in _disguises(bench, trial.start.state, suspect):
            cures.append(_is_cured(bench, trial, goal, bench.returns(_shown(policy, suspect, values), trial)))
        if not any(cures) and suspect == (trial.start.held,):
            cures = [_is_cured(bench, trial, goal, bench.returns(policy, trial, unheld=factual[suspect[0]]))]
        if any(cures):
            found[suspect] = sum(cures) / len(cures)
    return found


def _is_cured(bench: Bench, trial: Trial, goal: np.ndarray, returns: np.ndarray) -> bool:
    slack = bench.margin
    if bench.is_continuous:  # No two policies earn quite the same there.
        slack = max(slack, float(np.mean(goal - trial.agent)) / 4)
    return bool(exceeds(returns, trial.agent, bench.margin) and not exceeds(goal, returns, slack))


def _disguises(bench: Bench, state: State, suspect: Suspect) -> list[State]:
    """Other values of these features, with which the state would still be a possible one."""
    others = [[value for value in bench.values[index] if value != state[index]] for index in suspect]
    bench.world.reset(bench.seeds[0])
    choices = itertools.islice(itertools.product(*others), MAX_DISGUISES)
    return [values for values in choices if bench.world.set(_disguised(state, suspect, values)) is not None]


def _shown(policy: Policy, suspect: Suspect, values: State) -> Policy:
    """The policy, with some features disguised. The world itself stays as it is."""
    return lambda state: policy(_disguised(state, suspect, values))


def _disguised(state: State, suspect: Suspect, values: State) -> State:
    for index, value in zip(suspect, values, strict=True):
        state = with_value(state, index, value)
    return state
