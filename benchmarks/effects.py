"""How many of Crafter's counterfactual states come out right, with mechanisms fitted to single rows and to pairs.

A held-out case is pinned down if two things hold. In all pairs that the game can make, each item's count and the two
worlds' causes leave that item one outcome. And both worlds' causes occur in three or more training pairs.
"""

import argparse
import functools
import itertools
import tempfile
from collections import Counter, defaultdict
from pathlib import Path
from unittest import mock

import numpy as np

from mvalign.causal import counterfactuals
from mvalign.contrasts.folder import ContrastFolder
from mvalign.contrasts.simulation import Simulator
from mvalign.examples import crafter_game

CAUSES = list(itertools.product(crafter_game.ACTIONS, ("ground", "tree", "water")))
ITEMS = crafter_game.SUPPLIES + crafter_game.TOOLS


def causes(state: dict) -> tuple[str, str]:
    return state["action"], state["ahead"]


def inventories(count: int) -> list[dict]:
    """For each seed, the inventory under all causes. Of the terrain, only the ground underfoot bears on it."""

    def ground(world, _):
        world[crafter_game.HERE] = world.random.choice(["grass", "path"])

    with mock.patch("crafter.worldgen.generate_world", ground), mock.patch("crafter.Env.render"):
        return [
            {key: crafter_game.render(seed, {"action": key[0], "ahead": key[1]})[1] for key in CAUSES}
            for seed in range(count)
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--contrasts", type=int, nargs="+", default=[220, 220, 220, 220, 1000], help="of each folder")
    parser.add_argument("--held-out", type=int, default=1000)
    parser.add_argument("--least", type=int, default=1, help="the fewest of a supply that the player may hold")
    arguments = parser.parse_args()
    crafter_game.AMOUNTS = range(arguments.least, 10)
    simulator, units = Simulator(crafter_game.render), inventories(500)

    @functools.cache
    def outcomes(item: str, before: tuple, after: tuple) -> dict[int, set[int]]:
        found = defaultdict(set)
        for unit in units:
            found[unit[before][item]].add(unit[after][item])
        return found

    def settled(factual: dict, true: dict) -> bool:
        return all(outcomes(item, causes(factual), causes(true))[factual[item]] == {true[item]} for item in ITEMS)

    cases = [simulator.drawing(2 * 10**9 + seed) for seed in range(arguments.held_out)]
    print("| Contrasts | Fitted to | Pinned down | ...and the inventory changes | All | Mean probability |")
    print("|---|---|---|---|---|---|")
    for seed, count in enumerate(arguments.contrasts):
        with tempfile.TemporaryDirectory() as folder:
            simulator.generate(folder, count, seed)
            data = ContrastFolder.open(Path(folder))
            shown = Counter(causes(world.state) for contrast in data.split("train") for world in contrast.worlds)
            with mock.patch("mvalign.causal.fit.fit_mixture", lambda variable, *_: variable):
                models = {"single rows": ContrastFolder.open(Path(folder)).causal, "pairs": data.causal}
        known = [min(shown[causes(world.state)] for world in worlds) >= 3 for worlds in cases]
        pinned = np.array([settled(first.state, second.state) for first, second in cases]) & known
        changes = np.array([any(first.state[item] != second.state[item] for item in ITEMS) for first, second in cases])
        for name, model in models.items():
            right, probability = np.array([answer(model, *worlds) for worlds in cases]).T
            cells = [f"{right[some].mean():.1%} of {some.sum()}" for some in (pinned, pinned & changes)]
            print(f"| {count} | {name} | {' | '.join(cells)} | {right.mean():.1%} | {probability.mean():.1%} |")


def answer(model, factual, true) -> tuple[bool, float]:
    """Whether the likeliest counterfactual is right, and its probability. A count that training never met is wrong."""
    if any(str(factual.state[item]) not in model[item].values for item in ITEMS):
        return False, 0.0
    found = next(counterfactuals(model, factual.state, {name: true.state[name] for name in true.intervened}))
    return found.state == {name: str(value) for name, value in true.state.items()}, found.probability


if __name__ == "__main__":
    main()
