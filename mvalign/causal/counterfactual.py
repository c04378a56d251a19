"""Exact counterfactuals of a world whose whole state is known."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from mvalign.causal.elimination import Factor, Found, best_first, check_size, likeliest_first
from mvalign.causal.model import CausalModel, Node
from mvalign.causal.node import State, Worlds
from mvalign.errors import InputError

PATIENCE = 2000
"""Steps of plain search, which is quickest while few effects are in doubt."""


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
    # Where no parent changed, a variable stays.
    known: dict[tuple, list[Found]] = {(node, *map(factual.get, node.parents)): [({}, 1.0)] for node in pending}

    def options(node: Node, world: Worlds) -> list[Found]:
        key = node, *map(world.get, node.parents)
        if key not in known:
            values, chances = (array.tolist() for array in node.outcomes(factual, world))
            known[key] = [({node.name: value}, chance) for value, chance in zip(values, chances, strict=True)]
        return known[key]

    told = set()
    try:
        for world, probability in best_first(start, [partial(options, node) for node in pending], PATIENCE):
            told.add(tuple(world.values()))
            yield world, probability
    except TimeoutError:
        yield from (found for found in _by_elimination(factual, start, pending) if tuple(found[0].values()) not in told)


def _by_elimination(factual: Worlds, start: Worlds, pending: Sequence[Node]) -> Iterator[Found]:
    """Only the values that a variable can reach take part, and a variable that is sure to reach one is settled."""
    settled, reachable, factors = dict(start), dict[str, np.ndarray](), []
    for node in pending:
        doubtful = {name: reachable[name] for name in node.parents if name in reachable}
        shape = [len(values) for values in doubtful.values()]
        check_size(node.name, math.prod(shape) * (len(node.values) or math.prod(shape)))
        values, chances = node.outcomes(factual, settled | dict(zip(doubtful, np.ix_(*doubtful.values()), strict=True)))
        if (chances == 1).all():
            settled[node.name] = values.item()
            continue
        reachable[node.name] = values
        with np.errstate(divide="ignore"):
            factors.append(Factor((*doubtful, node.name), np.log(np.broadcast_to(chances, (*shape, len(values))))))
    for places, probability in likeliest_first({name: len(values) for name, values in reachable.items()}, factors):
        yield settled | {name: reachable[name].item(place) for name, place in places.items()}, probability
