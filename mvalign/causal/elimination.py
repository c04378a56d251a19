"""The likeliest joint states of a product of tables, by max-product variable elimination."""

import heapq
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from mvalign.causal.node import Floats
from mvalign.errors import InputError

MAX_CELLS = 1_000_000


class TooWideError(InputError):
    def __init__(self, name: str, limit: int = MAX_CELLS) -> None:
        super().__init__(
            f"The likeliest counterfactual needs over {limit:,} joint states around {name}, which is the limit. "
            "Set more of its causes, or give the variables fewer parents."
        )


class Factor(NamedTuple):
    names: tuple[str, ...]
    logs: Floats
    """An axis for each name."""


def likeliest_first(sizes: Mapping[str, int], factors: Sequence[Factor]) -> Iterator[tuple[dict[str, int], float]]:
    """Each joint state that is possible, as places on the axes, with its probability."""
    order, pending, losses = _order(sizes, factors), list(factors), []
    for name in order:
        joint = _product([factor for factor in pending if name in factor.names], name, sizes)
        best = joint.logs.max(-1)
        with np.errstate(invalid="ignore"):  # Where nothing is possible.
            losses.append(Factor(joint.names, best[..., None] - joint.logs))
        pending = [factor for factor in pending if name not in factor.names] + [Factor(joint.names[:-1], best)]
    return _search(losses[::-1], math.fsum(float(factor.logs) for factor in pending))


def _search(losses: Sequence[Factor], best: float) -> Iterator[tuple[dict[str, int], float]]:
    """Each table says what a choice of its last variable loses against the best. So no step is wasted."""
    ties = itertools.count()
    queue: list[tuple[float, int, int, dict[str, int]]] = [(0.0, 0, next(ties), {})]
    while queue:
        lost, _, _, state = heapq.heappop(queue)
        if len(state) == len(losses):
            yield state, math.exp(best - lost)
            continue
        (*known, name), table = losses[len(state)]
        for place, loss in enumerate(table[tuple(state[other] for other in known)].tolist()):
            if loss < math.inf:
                heapq.heappush(queue, (lost + loss, -len(state) - 1, next(ties), state | {name: place}))


def _order(sizes: Mapping[str, int], factors: Sequence[Factor]) -> list[str]:
    """The variable with the smallest table goes next. A table past the limit is found before any is made."""
    neighbours = {name: {name} for name in sizes}
    for factor in factors:
        for name in factor.names:
            neighbours[name].update(factor.names)
    cells = {name: math.prod(map(sizes.__getitem__, near)) for name, near in neighbours.items()}
    order = []
    while cells:
        name = min(cells, key=cells.__getitem__)
        if cells.pop(name) > MAX_CELLS:
            raise TooWideError(name)
        order.append(name)
        near = neighbours.pop(name) - {name}
        for other in near:
            neighbours[other] = (neighbours[other] | near) - {name}
            cells[other] = math.prod(map(sizes.__getitem__, neighbours[other]))
    return order


def _product(factors: Sequence[Factor], last: str, sizes: Mapping[str, int]) -> Factor:
    names = (*sorted({name for factor in factors for name in factor.names} - {last}), last)
    total = np.zeros([sizes[name] for name in names])
    for factor in factors:
        ordered = factor.logs.transpose(np.argsort([names.index(name) for name in factor.names]))
        total += ordered.reshape([sizes[name] if name in factor.names else 1 for name in names])
    return Factor(names, total)
