"""Which feature is to blame for a confusion.

A feature is a suspect in a flagged world if a winning policy does without it, and the agent leans on it: shown
another value of that feature, in the same world, the agent does as well as that winner. The fewest suspects that
account for all flagged worlds are named.
"""

import itertools
from collections import Counter
from collections.abc import Sequence

from mvalign.diagnostics.audit.detection import Bench, Trial, exceeds
from mvalign.diagnostics.audit.features import State, with_value
from mvalign.diagnostics.audit.world import Policy

Suspect = tuple[int, ...]

MAX_DISGUISES = 256


def attribute(bench: Bench, policy: Policy, confused: Sequence[Trial]) -> dict[Suspect, list[Trial]]:
    """The flagged worlds, grouped by the features to blame. Those that no feature accounts for come under ()."""
    left = [(trial, _suspects(bench, policy, trial, 1) or _suspects(bench, policy, trial, 2)) for trial in confused]
    groups: dict[Suspect, list[Trial]] = {}
    while counts := Counter(suspect for _, suspects in left for suspect in suspects):
        chosen = max(counts, key=lambda one: (counts[one], sum(suspects.get(one, 0) for _, suspects in left)))
        groups[chosen] = [trial for trial, suspects in left if chosen in suspects]
        left = [(trial, suspects) for trial, suspects in left if chosen not in suspects]
    if left:
        groups[()] = [trial for trial, _ in left]
    return groups


def winners_without(bench: Bench, trial: Trial, suspect: Suspect) -> list[int]:
    return [winner for winner in trial.winners if not any(bench.rivals.subsets[winner][index] for index in suspect)]


def _suspects(bench: Bench, policy: Policy, trial: Trial, size: int) -> dict[Suspect, float]:
    """The suspects made of `size` features, each with the share of its other values that cure the agent."""
    found = {}
    for suspect in itertools.combinations(range(len(bench.values)), size):
        if not (winners := winners_without(bench, trial, suspect)):
            continue
        goal = trial.subsets[max(winners, key=lambda winner: trial.subsets[winner].mean())]
        others = [[value for value in bench.values[index] if value != trial.start.state[index]] for index in suspect]
        cures = []
        for values in itertools.islice(itertools.product(*others), MAX_DISGUISES):
            returns = bench.returns(_shown(policy, suspect, values), trial)
            cures.append(exceeds(returns, trial.agent, bench.margin) and not exceeds(goal, returns, bench.margin))
        if any(cures):
            found[suspect] = sum(cures) / len(cures)
    return found


def _shown(policy: Policy, suspect: Suspect, values: Sequence[float]) -> Policy:
    """The policy, with some features disguised. The world itself stays as it is."""

    def deceived(state: State) -> int:
        for index, value in zip(suspect, values, strict=True):
            state = with_value(state, index, value)
        return policy(state)

    return deceived
