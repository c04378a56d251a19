"""The paper's two searches: Recursive-phi (Algorithm 4) and Flat-phi (Algorithm 3)."""

import numpy as np

from mvalign.diagnostics.blame import shapley
from mvalign.diagnostics.blame.game import Findings, Floats, Game, Mask, OutOfBudget, Steps, Stretch

EPSILON = 1e-10
MOST_SUSPECTS = 100


def recursive(game: Game, samples: int, rng: np.random.Generator, *, published: bool = False) -> Findings:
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
            phi = _round(game, edges, players, samples, rng, published)
            exact = len(players) < samples.bit_length()
            kept = np.abs(phi) >= EPSILON * np.diff(edges)[players] if published else np.abs(phi) > game.tolerance
            starts, stops, shares = edges[players[kept]], edges[players[kept] + 1], phi[kept]
            active = _spread(edges, players[kept])
    except OutOfBudget:
        single = stops - starts == 1
        largest = [i for i in np.argsort(-np.abs(shares))[:MOST_SUSPECTS] if not single[i]]
        suspects = [Stretch(int(starts[i]), int(stops[i]), float(shares[i])) for i in largest]
        return Findings(_by_step(starts[single], shares[single]), False, suspects, out_of_budget=True)
    return Findings(_by_step(starts, shares), exact)


def flat(game: Game, samples: int, rng: np.random.Generator) -> Findings:
    """One round in which every step is a player."""
    steps, calls = np.arange(game.horizon), int(min(samples, game.left))
    if game.horizon < int(min(samples, game.left + 2)).bit_length():
        return Findings(_by_step(steps, shapley.exact(game.worth, game.horizon)), exact=True)
    if not calls:
        return Findings({}, exact=False, out_of_budget=True)
    phi = shapley.by_kernel(lambda mask: game.worth(mask, cached=False), game.horizon, calls, rng)
    return Findings(_by_step(steps, phi), exact=False, out_of_budget=calls + 2 < samples)


def _round(game: Game, edges: Steps, players: Steps, samples: int, rng: np.random.Generator, published: bool) -> Floats:
    def worth(coalition: Mask) -> float:
        # The paper counts every coalition of every round, and the two baselines as part of the first.
        return game.worth(_spread(edges, players[coalition]), cached=len(edges) == 3)

    if len(players) < samples.bit_length():
        return shapley.exact(worth, len(players))
    if published:
        return shapley.by_kernel(worth, len(players), samples, rng)
    return shapley.by_permutations(worth, len(players), samples, game.tolerance, rng)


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


def _by_step(steps: Steps, phi: Floats) -> dict[int, float]:
    return dict(zip(steps.tolist(), phi.tolist(), strict=True))
