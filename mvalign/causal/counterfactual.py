"""Exact counterfactuals of a world whose whole state is known."""

import heapq
import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from mvalign.causal.model import CausalModel
from mvalign.causal.variable import State
from mvalign.errors import InputError


@dataclass(frozen=True)
class Counterfactual:
    state: State
    probability: float


def counterfactuals(
    model: CausalModel, factual: Mapping[str, object], do: Mapping[str, object]
) -> Iterator[Counterfactual]:
    """Every world that `do` could have made of the factual one, the most probable first.

    A factual value that its mechanism could not have produced counts as set earlier, and stays set.
    """
    fact, settings = model.resolve(factual), model.resolve(do)
    if missing := [name for name in model.names if name not in fact]:
        raise InputError(f"The factual state lacks {', '.join(missing)}.")
    reached = model.descendants(name for name in settings if settings[name] != fact[name]) - set(settings)
    return _best_first(model, fact, fact | settings, [name for name in model.order if name in reached])


def _best_first(model: CausalModel, fact: State, start: State, pending: list[str]) -> Iterator[Counterfactual]:
    ties = itertools.count()
    queue = [(-1.0, 0, next(ties), start)]  # Among equals the deepest goes first, so that a world gets finished.
    while queue:
        negative, height, _, state = heapq.heappop(queue)
        if -height == len(pending):
            yield Counterfactual(state, -negative)
            continue
        name = pending[-height]
        for value, chance in _outcomes(model, name, fact, state).items():
            heapq.heappush(queue, (negative * chance, height - 1, next(ties), state | {name: value}))


def _outcomes(model: CausalModel, name: str, fact: State, state: State) -> dict[str, float]:
    """Abduction leaves the noise uniform on the factual value's interval; prediction shares that out anew."""
    variable = model.variables[name]
    before, after = (
        variable.bounds[tuple(model.variables[parent].codes[world[parent]] for parent in variable.parents)].tolist()
        for world in (fact, state)
    )
    code = variable.codes[fact[name]]
    low, high = before[code], before[code + 1]
    if low == high:
        return {fact[name]: 1.0}
    overlaps = [min(high, end) - max(low, start) for start, end in itertools.pairwise(after)]
    return {value: part / (high - low) for value, part in zip(variable.values, overlaps, strict=True) if part > 0}
