"""Shapley values of a game of `n` players, whose `worth` takes one boolean for each. The empty set is worth zero."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from mvalign.diagnostics.blame.game import Floats, Game, Mask, Steps

Worth = Callable[[Mask], float]


class Shares(NamedTuple):
    """Each player's phi and its standard error, which is NaN where the sample was too small to tell."""

    phi: Floats
    errors: Floats


def among(game: Game, players: Sequence[Steps], calls: int | None, rng: np.random.Generator) -> Shares:
    """Shapley values of sets of steps, with reality driving all others: exact, or from `calls` sampled rollouts."""

    def worths(coalition: Mask) -> Floats:
        mask = game.mask(())
        for member in np.flatnonzero(coalition).tolist():
            mask[players[member]] = True
        return game.worths(mask)

    game.repair = None  # From here on it is the smallest among these players.
    if calls is None:
        table = np.array([worths(coalition) for coalition in coalitions(len(players))])
        by_draw = np.array([_from_table(column, len(players)) for column in table.T])
        variance = np.zeros(len(players))
    else:
        added = _in_random_orders(worths, len(players), calls, game.tolerance, rng)
        by_draw, by_order = added.mean(axis=0).T, added.mean(axis=2)
        pairs = len(by_order) // 2
        variance = _variance_of_mean((by_order[0::2][:pairs] + by_order[1::2]) / 2)
    if game.is_random:
        variance = variance + _variance_of_mean(by_draw)
    return Shares(by_draw.mean(axis=0), np.sqrt(variance))


def _variance_of_mean(rows: Floats) -> Floats:
    if len(rows) < 2:
        return np.full(rows.shape[1], np.nan)
    return rows.var(axis=0, ddof=1) / len(rows)


def coalitions(n: int) -> Mask:
    """Every coalition, `(2 ** n, n)`. Player `i` is bit `i` of the row's index."""
    return (np.arange(2**n)[:, None] >> np.arange(n)) & 1 == 1


def marginals(table: Floats, player: int) -> Floats:
    """What the player adds to each coalition of the others, given the worth of every row of `coalitions`."""
    halves = table.reshape(-1, 2, 2**player)
    return (halves[:, 1] - halves[:, 0]).ravel()


def exact(worth: Worth, n: int) -> Floats:
    """Eq. 1, summed as differences so that a player who never matters gets exactly zero."""
    return _from_table(np.array([worth(coalition) for coalition in coalitions(n)]), n)


def _from_table(table: Floats, n: int) -> Floats:
    orders = np.array([float(math.factorial(size) * math.factorial(n - 1 - size)) for size in range(n)])
    weights = orders[np.bitwise_count(np.arange(2 ** (n - 1)))]
    return np.array([weights @ marginals(table, player) for player in range(n)]) / float(math.factorial(n))


def by_permutations(worth: Worth, n: int, calls: int, tolerance: float, rng: np.random.Generator) -> Floats:
    """The mean of what each player adds on joining, over random orders. An order takes `n` calls.

    The values sum to the whole worth, and a player who never matters gets zero. Each order is followed by its reverse,
    which makes the mean exact when players interact in pairs at most. Four orders that agree end the sampling.
    """
    added = _in_random_orders(lambda coalition: np.array([worth(coalition)]), n, calls, tolerance, rng)
    return added.mean(axis=(0, 2))


def _in_random_orders(
    worths: Callable[[Mask], Floats], n: int, calls: int, tolerance: float, rng: np.random.Generator
) -> Floats:
    """What each player adds on joining, shaped (order, player, draw)."""
    count = max(calls // n, 1)
    added: list[Floats] = []
    order = np.arange(n)
    for index in range(count - count % 2 or 1):
        order = order[::-1] if index % 2 else rng.permutation(n)
        place = np.argsort(order)
        added.append(np.diff([worths(place <= last) for last in range(n)], axis=0, prepend=0.0)[place])
        if index == 3 and np.ptp(np.mean(added, axis=2), axis=0).max() <= tolerance:
            break
    return np.array(added)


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
