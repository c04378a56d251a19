"""Do parallel worlds differ only where an intervention reaches? And if not, which edges would explain it?"""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from mvalign.causal import CausalModel
from mvalign.causal.fit import Edge
from mvalign.contrasts.problems import Problems
from mvalign.contrasts.tables.columns import Column

_Names = frozenset[str]


class Difference(NamedTuple):
    """Between a world and the first of its contrast: what either one set, and what is not equal."""

    set: _Names
    changed: _Names


def differences(
    columns: Mapping[str, Column], members: list[tuple[int, ...]], intervened: list[tuple[str, ...] | None]
) -> dict[Difference, list[tuple[int, int]]]:
    """The pairs of rows that show each difference. There are few kinds, however long the table is."""
    pairs = [(first, row) for first, *others in members for row in others]
    if not (pairs and columns):
        return {}
    before, after = np.stack([column.codes for column in columns.values()], 1)[np.array(pairs).T]
    changed = (before != after) & (before >= 0) & (after >= 0)
    kinds = defaultdict(list)
    for (first, row), mask in zip(pairs, changed, strict=True):
        kinds[intervened[first], intervened[row], mask.tobytes()].append((first, row))
    found: dict[Difference, list[tuple[int, int]]] = defaultdict(list)
    for (one, other, flags), rows in kinds.items():
        if one is not None and other is not None:
            names = frozenset(name for name, flag in zip(columns, flags, strict=True) if flag)
            found[Difference(frozenset(one + other), names)] += rows
    return found


def unexplained(difference: Difference, model: CausalModel) -> list[str]:
    """The variables that changed although they were not set and none of their parents changed."""
    moved = difference.changed | difference.set
    effects = difference.changed - difference.set
    return [name for name in model.names if name in effects and moved.isdisjoint(model.variables[name].parents)]


def check_causes(
    found: dict[Difference, list[tuple[int, int]]],
    model: CausalModel,
    graph: str | None,
    lines: list[int],
    problems: Problems,
) -> list[Edge]:
    """Report what differs with no cause, and return the edges that the table suggests.

    Without a graph, effects that recur are a reason to write one, and only a warning. Stray ones are typing errors.
    """
    counts = Counter({difference: len(pairs) for difference, pairs in found.items()})
    tolerated = graph is None and _shows_effects(counts)
    faults = []
    for difference, pairs in found.items():
        if names := unexplained(difference, model):
            faults += [(row, first, names, difference.set) for first, row in pairs]
    for row, first, names, causes in sorted(faults, key=lambda fault: fault[0]):
        fact = f"{', '.join(names)} differ{'s' * (len(names) == 1)} from row {lines[first]}"
        if causes:
            cause = f"with no cause: only {' and '.join(sorted(causes))} {'were' if len(causes) > 1 else 'was'} set"
            advice = f"Correct the cell, add it to intervened, or add an edge to {graph or 'a graph.json'}"
        else:
            cause, advice = "with no cause: nothing was set", "Name what was set in the column intervened"
        report = problems.warn if tolerated and causes else problems.error
        report("no cause", f"{fact} {cause}. {advice}.", lines[row])
    return _suggestions(counts, model) if faults else []


def _shows_effects(counts: Counter[Difference]) -> bool:
    """Whether some variable follows another in at least two, and a tenth, of the contrasts that set it."""
    tried, followed = Counter[str](), Counter[Edge]()
    for difference, count in counts.items():
        for cause in difference.set:
            tried[cause] += count
            followed.update({(cause, effect): count for effect in difference.changed - difference.set})
    return any(count >= max(2, tried[cause] / 10) for (cause, _), count in followed.items())


def _suggestions(counts: Counter[Difference], model: CausalModel) -> list[Edge]:
    """An edge wherever setting one variable moved another and none of its parents, the nearest causes first."""
    moved = defaultdict(list)
    for difference in counts:
        if len(causes := difference.set & difference.changed) == 1:
            moved[min(causes)].append(difference)
    reach = {cause: frozenset[str]().union(*(d.changed - d.set for d in shown)) for cause, shown in moved.items()}
    parents = {name: set(variable.parents) for name, variable in model.variables.items()}
    edges = []
    for cause in sorted(reach, key=lambda cause: (len(reach[cause]), cause)):
        for effect in sorted(reach[cause]):
            alone = any(effect in d.changed - d.set and d.changed.isdisjoint(parents[effect]) for d in moved[cause])
            if alone and effect not in _ancestors(cause, parents):
                parents[effect].add(cause)
                edges.append((cause, effect))
    return sorted(edges)


def _ancestors(name: str, parents: Mapping[str, set[str]]) -> set[str]:
    found, pending = set[str](), [name]
    while pending:
        fresh = parents[pending.pop()] - found
        found |= fresh
        pending += fresh
    return found
