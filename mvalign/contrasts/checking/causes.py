"""Do parallel worlds differ only where an intervention reaches? And if not, which edges would explain it?"""

from collections import Counter, defaultdict
from collections.abc import Mapping
from itertools import compress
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

    @property
    def effects(self) -> _Names:
        return self.changed - self.set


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
            names = frozenset(compress(columns, flags))
            found[Difference(frozenset(one + other), names)] += rows
    return found


def unexplained(difference: Difference, model: CausalModel) -> list[str]:
    """The variables that changed although they were not set and none of their parents changed."""
    moved = difference.changed | difference.set
    effects = difference.effects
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
        names = unexplained(difference, model)
        if names:
            faults += [(row, first, names, difference.set) for first, row in pairs]
    for row, first, names, causes in sorted(faults, key=lambda fault: fault[0]):
        fact = f"{', '.join(names)} differ{'s' * (len(names) == 1)} from row {lines[first]} with no cause"
        if causes:
            cause = f"only {' and '.join(sorted(causes))} {'were' if len(causes) > 1 else 'was'} set"
            advice = f"Correct the cell, add it to intervened, or add an edge to {graph or 'a graph.json'}"
        else:
            cause, advice = "nothing was set", "Name what was set in the column intervened"
        report = problems.warn if tolerated and causes else problems.error
        report("no cause", f"{fact}: {cause}. {advice}.", lines[row])
    if not faults:
        return []
    return _suggestions(counts, model)


def _shows_effects(counts: Counter[Difference]) -> bool:
    """Whether some variable follows another in at least two, and a tenth, of the contrasts that set it."""
    tried, followed = Counter[str](), Counter[Edge]()
    for difference, count in counts.items():
        for cause in difference.set:
            tried[cause] += count
            for effect in difference.effects:
                followed[cause, effect] += count
    return any(count >= max(2, tried[cause] / 10) for (cause, _), count in followed.items())


def _suggestions(counts: Counter[Difference], model: CausalModel) -> list[Edge]:
    """An edge wherever setting one variable moved another and none of its parents, the nearest causes first."""
    import networkx as nx

    from mvalign.causal.graphs import causal_graph

    shown, reach = defaultdict(list), defaultdict[str, set[str]](set)
    for difference in counts:
        causes = difference.set & difference.changed
        if len(causes) == 1:
            (cause,) = causes
            shown[cause].append(difference)
            reach[cause] |= difference.effects
    graph, edges = causal_graph(model), []
    for cause in sorted(reach, key=lambda cause: (len(reach[cause]), cause)):
        for effect in sorted(reach[cause]):
            alone = any(effect in one.effects and one.changed.isdisjoint(graph.pred[effect]) for one in shown[cause])
            if alone and not nx.has_path(graph, effect, cause):
                graph.add_edge(cause, effect)
                edges.append((cause, effect))
    return sorted(edges)
