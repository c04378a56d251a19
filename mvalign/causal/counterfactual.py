"""Exact counterfactuals of a world whose whole state is known."""

import heapq
import itertools
import math
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mvalign.causal.elimination import MAX_CELLS, Factor, TooWideError, likeliest_first
from mvalign.causal.model import CausalModel
from mvalign.causal.node import Node, State, Worlds
from mvalign.errors import InputError

PATIENCE = 2000
"""Steps of plain search, which is quickest while few effects are in doubt."""
MAX_ROWS = 50_000
"""States of one variable's parents that are in doubt together."""
Found = tuple[Worlds, float]


@dataclass(frozen=True)
class Counterfactual:
    state: State
    probability: float


def counterfactuals(
    model: CausalModel, factual: Mapping[str, object], do: Mapping[str, object]
) -> Iterator[Counterfactual]:
    """Every world that `do` could have made of the factual one, the most probable first.

    A factual category that its mechanism could not have produced counts as set earlier, and stays set.
    """
    state, settings = model.resolve(factual), model.resolve(do)
    if missing := [name for name in model.names if name not in state]:
        raise InputError(f"The factual state lacks {', '.join(missing)}.")
    reached = model.descendants(name for name in settings if settings[name] != state[name]) - set(settings)
    pending = [model.variables[name] for name in model.order if name in reached]
    worlds = _worlds(model.world(state), model.world(state | settings), pending)
    return (Counterfactual(model.state(world), probability) for world, probability in worlds)


def _worlds(factual: Worlds, start: Worlds, pending: Sequence[Node]) -> Iterator[Found]:
    told: set[tuple[Any, ...]] = set()
    finished = yield from _best_first(factual, start, pending, told)
    if not finished:
        for world, probability in _by_elimination(factual, start, pending):
            if tuple(world.values()) not in told:
                yield world, probability


def _best_first(
    factual: Worlds, start: Worlds, pending: Sequence[Node], told: set[tuple[Any, ...]]
) -> Generator[Found, None, bool]:
    """It notes the worlds that it has told of, and returns whether there are no more."""
    ties, patience = itertools.count(), PATIENCE + len(pending)
    queue = [(-1.0, 0, next(ties), start)]  # Among equals the deepest goes first, so that a world gets finished.
    while queue and patience:
        negative, height, _, world = heapq.heappop(queue)
        if -height == len(pending):
            told.add(tuple(world.values()))
            yield world, -negative
            patience = PATIENCE + len(pending)
            continue
        node, patience = pending[-height], patience - 1
        for value, chance in node.outcomes(factual, world).items():
            heapq.heappush(queue, (negative * chance, height - 1, next(ties), {**world, node.name: value}))
    return not queue


def _by_elimination(factual: Worlds, start: Worlds, pending: Sequence[Node]) -> Iterator[Found]:
    """Only the values that a variable can reach take part, and a variable that reaches one is settled."""
    settled, reachable, factors = dict(start), dict[str, list[Any]](), []
    for node in pending:
        values, factor = _factor(node, factual, settled, reachable)
        if len(values) == 1:
            settled[node.name] = values[0]
        else:
            reachable[node.name] = values
            factors.append(factor)
    sizes = {name: len(values) for name, values in reachable.items()}
    for places, probability in likeliest_first(sizes, factors):
        yield settled | {name: reachable[name][place] for name, place in places.items()}, probability


def _factor(node: Node, factual: Worlds, settled: Worlds, reachable: Mapping[str, list[Any]]) -> tuple[list, Factor]:
    """The values that it can reach, and their chances under each state of the parents that are in doubt."""
    doubtful = [name for name in node.parents if name in reachable]
    shape = [len(reachable[name]) for name in doubtful]
    if math.prod(shape) > MAX_ROWS:
        raise TooWideError(node.name, MAX_ROWS)
    parents, rows, places = {name: settled[name] for name in node.parents}, [], dict[Any, int]()
    for values in itertools.product(*(reachable[name] for name in doubtful)):
        outcomes = node.outcomes(factual, parents | dict(zip(doubtful, values, strict=True)))
        rows.append({places.setdefault(value, len(places)): chance for value, chance in outcomes.items()})
        if len(places) * math.prod(shape) > MAX_CELLS:
            raise TooWideError(node.name)
    logs = np.full((len(rows), len(places)), -math.inf)
    for row, chances in zip(logs, rows, strict=True):
        row[list(chances)] = np.log(list(chances.values()))
    return list(places), Factor((*doubtful, node.name), logs.reshape(*shape, -1))
