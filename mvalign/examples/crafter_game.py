"""Crafter as a simulator: the frame after one action. The action and the tile ahead are the causes of the inventory."""

import functools
from types import SimpleNamespace
from typing import Any

import numpy as np

from mvalign.errors import require

require("crafter", "This example", "crafter")
import crafter  # noqa: E402

ACTIONS = [name for name in crafter.constants.actions if not name.startswith(("move", "sleep"))]
SUPPLIES, TOOLS = ("drink", "sapling", "wood", "stone", "coal", "iron"), tuple(crafter.constants.make)
AMOUNTS = range(1, 10)
HERE, SIDES = np.array([4, 3]), [(1, 0), (0, 1), (-1, 0), (0, -1)]
_game = functools.cache(lambda: crafter.Env(area=(9, 7)))  # Only the part of the map that is in view.


def render(seed: int, intervention: dict[str, Any]) -> tuple[np.ndarray, dict[str, Any]]:
    random, game = np.random.default_rng(seed), _game()
    causes = {"action": random.choice(ACTIONS), "ahead": random.choice(["ground", "tree", "water"], p=[0.6, 0.2, 0.2])}
    causes = {name: intervention.get(name, value) for name, value in causes.items()}

    world = game._world
    world.reset(seed)
    world.daylight = random.uniform(0.5, 1)
    crafter.worldgen.generate_world(world, SimpleNamespace(pos=HERE + random.integers(16)))  # Near the start, or far.
    facing, table, furnace, _ = random.permutation(SIDES)
    ground = world[HERE][0] if world[HERE][0] in crafter.constants.walkable else "path"
    ahead = ground if causes["ahead"] == "ground" else causes["ahead"]
    for side, material in (0, ground), (facing, ahead), (table, "table"), (furnace, "furnace"):
        if creature := world[HERE + side][1]:
            world.remove(creature)
        world[HERE + side] = material

    player = game._player = crafter.objects.Player(world, HERE)
    world.add(player)
    player.inventory |= {name: random.choice(AMOUNTS) for name in ("health", "food", "energy", *SUPPLIES)}
    player.facing, player.action = facing, causes["action"]
    player.update()
    return game.render(), causes | {name: player.inventory[name] for name in SUPPLIES + TOOLS}
