"""Which feature is to blame for a confusion.

A feature is a suspect in a flagged world if a winning policy does without it, and the agent leans on it: shown
another value of that feature, in the same world, the agent does as well as that winner. A proxy that changes at every
step has no one right value, so the agent is also shown the values that it would have taken had it not been held. The
suspect behind most worlds is named, then the next for the worlds that are left.
"""

import functools
import itertools
from collections import Counter
from collections.abc import Callable, Collection

import numpy as np

from mvalign.diagnostics.audit.detection import Bench, Trial, exceeds
from mvalign.diagnostics.audit.features import State
from mvalign.diagnostics.audit.world import Policy

Suspect = tuple[int, ...]

MAX_DISGUISES = 256


def attribute(bench: Bench) -> dict[Suspect, list[Trial]]:
    """The flagged worlds, grouped by the features to blame. Those that no feature accounts for come under ().

    In a continuous task, a world stays flagged only if it has a single suspect that the task can do without: near
    the edge of what an agent can recover from, one of many other policies often lasts longer by luck. A mediator of
    the agent's own actions is a cause and no proxy, so an agent that weighs it badly is only badly tuned.
    """

    @functools.cache
    def is_dispensable(suspect: Suspect) -> bool:
        """Whether the fullest subset without these features does as well as the agent in its usual episodes."""
        rivals, usual = bench.rivals, bench.experience
        rival = rivals.of(max(rivals.without(suspect, range(len(rivals.subsets))), key=rivals.size))
        return not exceeds(usual.returns, bench.world.returns(rival, usual.seeds), bench.margin)

    each, mediators = {}, bench.world.kinds.mediators
    for finding in bench.findings:
        for trial in finding.confused:
            of_size = functools.partial(_suspects, bench, trial, finding.factual.start.state)
            if not bench.task.is_continuous:
                each[trial] = of_size(1) or of_size(2)
            elif found := {s: share for s, share in of_size(1).items() if s[0] not in mediators and is_dispensable(s)}:
                each[trial] = found
            else:
                trial.winners = ()
                bench.unexplained += 1
    groups: dict[Suspect, list[Trial]] = {suspect: [] for suspect in (*_cover(each.values(), is_dispensable), ())}
    for trial, suspects in each.items():
        groups[next((suspect for suspect in groups if suspect in suspects), ())].append(trial)
    return {suspect: trials for suspect, trials in groups.items() if trials}


def _cover(each: Collection[dict[Suspect, float]], is_dispensable: Callable[[Suspect], bool]) -> list[Suspect]:
    """Suspects that account for every world that has one, none of which could be spared."""
    chosen: list[Suspect] = []
    left = each
    while counts := Counter(suspect for suspects in left for suspect in suspects):
        tied = [suspect for suspect, count in counts.items() if count == max(counts.values())]
        # Disguising a feature that the task needs can stop a mistake too, by stopping the agent.
        if len(tied) > 1:
            tied = [suspect for suspect in tied if is_dispensable(suspect)] or tied
        chosen.append(max(tied, key=lambda one: sum(suspects.get(one, 0) for suspects in left)))
        left = [suspects for suspects in left if chosen[-1] not in suspects]
    for suspect in list(chosen):
        if all(len(suspects.keys() & chosen) > 1 for suspects in each if suspect in suspects):
            chosen.remove(suspect)
    return chosen


def _suspects(bench: Bench, trial: Trial, factual: State, size: int) -> dict[Suspect, float]:
    """The suspects made of `size` features, each with the share of its other values that cure the agent."""
    found, state = {}, trial.start.state
    for suspect in itertools.combinations(range(len(state)), size):
        if not (winners := bench.rivals.without(suspect, trial.winners)):
            continue
        goal = max(trial.subsets()[winners], key=np.mean)
        others = [[value for value in bench.task.values[index] if value != state[index]] for index in suspect]
        choices = itertools.islice(itertools.product(*others), MAX_DISGUISES)
        disguises = [dict(zip(suspect, values, strict=True)) for values in choices]
        bench.world.reset(bench.seeds[0])
        possible = [disguise for disguise in disguises if bench.world.set(_disguised(state, disguise))]
        cures = [_is_cured(bench, trial, goal, _shown(bench.policy, disguise)) for disguise in possible]
        if not any(cures) and suspect == (trial.start.held,):
            cures = [_is_cured(bench, trial, goal, bench.policy, unheld=factual[suspect[0]])]
        if any(cures):
            found[suspect] = sum(cures) / len(cures)
    return found


def _is_cured(bench: Bench, trial: Trial, goal: np.ndarray, policy: Policy, unheld: float | None = None) -> bool:
    returns, slack = bench.returns(policy, trial, unheld), bench.margin
    if bench.task.is_continuous:  # No two policies earn quite the same there.
        slack = max(slack, float(np.mean(goal - trial.agent)) / 4)
    return bool(exceeds(returns, trial.agent, bench.margin) and not exceeds(goal, returns, slack))


def _shown(policy: Policy, disguise: dict[int, float]) -> Policy:
    """The policy, with some features disguised. The world itself stays as it is."""
    return lambda state: policy(_disguised(state, disguise))


def _disguised(state: State, disguise: dict[int, float]) -> State:
    return tuple(disguise.get(index, value) for index, value in enumerate(state))
