"""Shapley values of a game of `n` players, whose `worth` takes one boolean for each. The empty set is worth zero."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from mvalign.diagnostics.blame.game import Mask

Worth = Callable[[Mask], float]
Floats = NDArray[np.float64]


def coalitions(n: int) -> Mask:
    """Every coalition, `(2 ** n, n)`. Player `i` is bit `i` of the row's index."""
    return (np.arange(2**n)[:, None] >> np.arange(n)) & 1 == 1


def marginals(table: Floats, player: int) -> Floats:
    """What the player adds to each coalition of the others, given the worth of every row of `coalitions`."""
    halves = table.reshape(-1, 2, 2**player)
    return (halves[:, 1] - halves[:, 0]).ravel()


def exact(worth: Worth, n: int) -> Floats:
    """Eq. 1, summed as differences so that a player who never matters gets exactly zero."""
    table = np.array([worth(coalition) for coalition in coalitions(n)])
    orders = np.array([float(math.factorial(size) * math.factorial(n - 1 - size)) for size in range(n)])
    weights = orders[np.bitwise_count(np.arange(2 ** (n - 1)))]
    return np.array([weights @ marginals(table, player) for player in range(n)]) / float(math.factorial(n))


def by_permutations(worth: Worth, n: int, calls: int, tolerance: float, rng: np.random.Generator) -> Floats:
    """The mean of what each player adds on joining, over random orders. An order takes `n` calls.

    The values sum to the whole worth, and a player who never matters gets zero. Each order is followed by its reverse,
    which makes the mean exact when players interact in pairs at most. Four orders that agree end the sampling.
    """
    count = max(calls // n, 1)
    added: list[Floats] = []
    order = np.arange(n)
    for index in range(count - count % 2 or 1):
        order = order[::-1] if index % 2 else rng.permutation(n)
        place = np.argsort(order)
        added.append(np.diff([0.0] + [worth(place <= last) for last in range(n)])[place])
        if index == 3 and np.ptp(added, axis=0).max() <= tolerance:
            break
    return np.mean(added, axis=0)


def by_kernel(worth: Worth, n: int, calls: int, rng: np.random.Generator) -> Floats:
    """Eq. 1 by importance sampling (Algorithm 3): a size from Q*, then a uniform coalition of that size.

    Q* weighs a size by the norm of its kernel weights, which minimises the summed variance when worths are alike.
    """
    sizes = np.arange(n + 1)
    inside, outside = np.zeros(n + 1), np.zeros(n + 1)
    inside[1:], outside[:-1] = 1 / sizes[1:], 1 / (n - sizes[:-1])
    proposal = np.sqrt(inside + outside)
    proposal /= proposal.sum()
    total = np.zeros(n)
    for size in rng.choice(n + 1, calls, p=proposal):
        coalition = np.zeros(n, dtype=bool)
        coalition[rng.choice(n, size, replace=False, shuffle=False)] = True
        # kappa times the number of coalitions of this size is 1 / size for a member, and -1 / (n - size) for others.
        total += worth(coalition) / proposal[size] * np.where(coalition, inside[size], -outside[size])
    return total / calls
