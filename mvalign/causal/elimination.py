"""The likeliest joint states of a product of tables, by max-product variable elimination."""

import heapq
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from mvalign.causal.node import Floats, Worlds
from mvalign.errors import InputError

MAX_CELLS = 1_000_000
Found = tuple[Worlds, float]
"""Some variables' values, and their chance."""


class Factor(NamedTuple):
    names: tuple[str, ...]
    logs: Floats
    """An axis for each name."""


def check_size(name: str, cells: int) -> None:
    if cells > MAX_CELLS:
        raise InputError(
            f"The likeliest counterfactual needs over {MAX_CELLS:,} joint states around {name}, which is the limit. "
            "Set more of its causes, or give the variables fewer parents."
        )


def best_first(start: Worlds, steps: Sequence[Callable[[Worlds], Iterable[Found]]], patience: float) -> Iterator[Found]:
    """The worlds that taking one option of each step leads to. It times out after `patience` steps to no avail."""
    ties, taken = itertools.count(), 0
    queue = [(-1.0, 0, next(ties), start)]  # Among equals the deepest goes first, so that a world gets finished.
    while queue:
        negative, height, _, world = heapq.heappop(queue)
        if -height == len(steps):
            yield world, -negative
            taken = 0
            continue
        taken += 1
        if taken > patience + len(steps):
            raise TimeoutError
        for values, chance in steps[-height](world):
            heapq.heappush(queue, (negative * chance, height - 1, next(ties), {**world, **values}))


def likeliest_first(sizes: Mapping[str, int], factors: Sequence[Factor]) -> Iterator[Found]:
    """Each joint state that is possible, as places on the axes, with its probability."""
    pending, steps = list(factors), []
    for name in _order(sizes, factors):
        joint = _product([factor for factor in pending if name in factor.names], name, sizes)
        best = joint.logs.max(-1)
        with np.errstate(invalid="ignore"):  # Where nothing is possible.
            steps.append(partial(_options, Factor(joint.names, joint.logs - best[..., None])))
        pending = [factor for factor in pending if name not in factor.names] + [Factor(joint.names[:-1], best)]
    likeliest = math.exp(math.fsum(float(factor.logs) for factor in pending))
    return ((state, share * likeliest) for state, share in best_first({}, steps[::-1], math.inf))


def _options(losses: Factor, state: Worlds) -> list[Found]:
    """The table says what a choice of its last variable loses against the best. So no step is wasted."""
    *known, name = losses.names
    logs = losses.logs[tuple(state[other] for other in known)].tolist()
    return [({name: place}, math.exp(log)) for place, log in enumerate(logs) if log > -math.inf]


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
        check_size(name, cells.pop(name))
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
