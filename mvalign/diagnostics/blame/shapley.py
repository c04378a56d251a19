"""Shapley values of a game of `n` players, whose `worth` takes one boolean for each. The empty set is worth zero."""

import math
from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any

import numpy as np

from mvalign.diagnostics.blame.game import Attribution, Floats, Game, Mask, Steps, Stretch

Worth = Callable[[Mask], Any]
"""It gives a number, or one for each draw of the model's noise."""


def share(game: Game, result: Attribution, players: Sequence[Steps], *, tabled: bool = False) -> None:
    """Enter the Shapley values of sets of steps, with reality driving all others.

    They are exact if every coalition is `tabled` already or can be paid for, and else come from random orders.
    """

    def worths(coalition: Mask) -> Floats:
        mask = game.mask(())
        for steps in compress(players, coalition):
            mask[steps] = True
        return game.worths(mask)

    game.repair = None  # From here on it is the smallest among these players.
    n = len(players)
    result.exact = tabled or 2**n <= min(game.samples, game.left + 1)
    if result.exact:
        by_draw, variances = exact(worths, n), np.zeros(n)
    else:
        added = in_random_orders(worths, n, int(min(game.left, max(game.samples, 4 * n))), game.tolerance, game.rng)
        by_draw, by_order = added.mean(axis=0), added.mean(axis=2)
        variances = _variance_of_mean((by_order[0:-1:2] + by_order[1::2]) / 2)
    if game.is_random:
        variances += _variance_of_mean(by_draw.T)
    result.phi, result.stretches = {}, ()
    for steps, phi, variance in zip(players, by_draw.mean(axis=1).tolist(), variances.tolist(), strict=True):
        error = math.sqrt(variance) / len(steps)
        error = 0.0 if error <= game.rounding else error
        result.phi |= dict.fromkeys(steps.tolist(), phi / len(steps))
        result.standard_errors |= dict.fromkeys(steps.tolist(), None if math.isnan(error) else error)
        if len(steps) > 1:
            result.stretches += (Stretch(int(steps[0]), int(steps[-1]) + 1, phi),)


def _variance_of_mean(rows: Floats) -> Floats:
    return rows.var(axis=0, ddof=1) / len(rows) if len(rows) > 1 else np.full(rows.shape[1], np.nan)


def coalitions(n: int) -> Mask:
    """Every coalition, `(2 ** n, n)`. Player `i` is bit `i` of the row's index."""
    return (np.arange(2**n)[:, None] >> np.arange(n)) & 1 == 1


def marginals(table: Floats, player: int) -> Floats:
    """What the player adds to each coalition of the others, given the worth of every row of `coalitions`."""
    halves = table.reshape(-1, 2, 2**player, *table.shape[1:])
    return (halves[:, 1] - halves[:, 0]).reshape(-1, *table.shape[1:])


def exact(worth: Worth, n: int) -> Floats:
    """Eq. 1, summed as differences so that a player who never matters gets exactly zero."""
    table = np.array([worth(coalition) for coalition in coalitions(n)])
    orders = np.array([float(math.factorial(size) * math.factorial(n - 1 - size)) for size in range(n)])
    weights = orders[np.bitwise_count(np.arange(2 ** (n - 1)))]
    return np.array([weights @ marginals(table, player) for player in range(n)]) / float(math.factorial(n))


def in_random_orders(worth: Worth, n: int, calls: int, tolerance: float, rng: np.random.Generator) -> Floats:
    """What each player adds on joining, shaped (order, player, draw). An order takes `n` calls.

    The means sum to the whole worth, and a player who never matters gets zero. Each order is followed by its reverse,
    which makes the mean exact when players interact in pairs at most. Four orders that agree end the sampling.
    """
    count = max(calls // n, 1)
    added: list[Floats] = []
    order = np.arange(n)
    for index in range(count - count % 2 or 1):
        order = order[::-1] if index % 2 else rng.permutation(n)
        place = np.argsort(order)
        worths = np.vstack([worth(place <= last) for last in range(n)])
        added.append(np.diff(worths, axis=0, prepend=0.0)[place])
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
