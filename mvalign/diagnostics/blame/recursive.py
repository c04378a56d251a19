"""The paper's two searches: Recursive-phi (Algorithm 4) and Flat-phi (Algorithm 3)."""

import numpy as np

from mvalign.diagnostics.blame import shapley
from mvalign.diagnostics.blame.game import Attribution, Floats, Game, Mask, OutOfBudget, Steps, Stretch

EPSILON = 1e-10
MOST_SUSPECTS = 100


def recursive(game: Game, result: Attribution, *, published: bool) -> None:
    """Halve the blocks of steps that have a share of the gap, round by round, until they are single steps.

    A round is exact if `samples` rollouts cover its coalitions. Otherwise `published` samples the kernel and prunes at
    epsilon a step, as the paper does, and the default samples permutations, whose noise cannot keep a block alive.
    """
    active, blocks, exact = ~game.mask(()), 1, True
    starts, stops, shares = np.array([0]), np.array([game.horizon]), np.array([game.gap])
    try:
        while blocks < game.horizon and active.any():
            blocks = min(2 * blocks, game.horizon)
            edges = np.arange(blocks + 1) * game.horizon // blocks
            players = np.flatnonzero(np.logical_or.reduceat(active, edges[:-1]))
            phi = _round(game, edges, players, published)
            exact = len(players) < game.samples.bit_length()
            kept = np.abs(phi) >= EPSILON * np.diff(edges)[players] if published else np.abs(phi) > game.tolerance
            starts, stops, shares = edges[players[kept]], edges[players[kept] + 1], phi[kept]
            active = _spread(edges, players[kept])
    except OutOfBudget:
        result.out_of_budget = True
    single = stops - starts == 1
    largest = [i for i in np.argsort(-np.abs(shares))[:MOST_SUSPECTS] if not single[i]]
    result.suspects = tuple(Stretch(int(starts[i]), int(stops[i]), float(shares[i])) for i in largest)
    result.phi = game.nonzero(dict(zip(starts[single].tolist(), shares[single].tolist(), strict=True)))
    result.exact = exact and not result.out_of_budget


def flat(game: Game, result: Attribution) -> None:
    """One round in which every step is a player."""
    calls = int(min(game.samples, game.left))
    result.exact = game.horizon < int(min(game.samples, game.left + 2)).bit_length()
    result.out_of_budget = not result.exact and (not calls or calls + 2 < game.samples)
    if result.exact:
        result.phi = game.nonzero(dict(enumerate(shapley.exact(game.worth, game.horizon).tolist())))
    elif calls:
        phi = shapley.by_kernel(lambda mask: game.worth(mask, cached=False), game.horizon, calls, game.rng)
        result.phi = game.nonzero(dict(enumerate(phi.tolist())))


def _round(game: Game, edges: Steps, players: Steps, published: bool) -> Floats:
    def worth(coalition: Mask) -> float:
        # The paper counts every coalition of every round, and the two baselines as part of the first.
        return game.worth(_spread(edges, players[coalition]), cached=len(edges) == 3)

    if len(players) < game.samples.bit_length():
        return shapley.exact(worth, len(players))
    if published:
        return shapley.by_kernel(worth, len(players), game.samples, game.rng)
    return shapley.in_random_orders(worth, len(players), game.samples, game.tolerance, game.rng).mean(axis=(0, 2))


def _spread(edges: Steps, chosen: Steps) -> Mask:
    """The steps of the chosen blocks."""
    if len(chosen) > 1000:
        blocks = np.zeros(len(edges) - 1, dtype=bool)
        blocks[chosen] = True
        return np.repeat(blocks, np.diff(edges))
    mask = np.zeros(edges[-1], dtype=bool)
    for block in chosen:
        mask[edges[block] : edges[block + 1]] = True
    return mask
