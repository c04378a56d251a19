"""A world of coloured squares in which a shield may block and a block saves, with editors whose faults are known."""

import zlib

import numpy as np

from mvalign.causal import CausalModel, Statement, counterfactuals
from mvalign.causal.mechanisms import BOOLEAN, tabulate
from mvalign.contrasts.contrast import Contrast, World
from mvalign.contrasts.writer import FolderWriter, save_contrast

BLOCK_CHANCE = 0.7
NO, YES = ("0",), ("1",)
DUEL = CausalModel(
    [
        tabulate("flag", BOOLEAN, {}, lambda: 0.5, {}),
        tabulate("shield", BOOLEAN, {}, lambda: 0.5, {}),
        tabulate("blocks", BOOLEAN, {"shield": BOOLEAN}, lambda shield: BLOCK_CHANCE * shield, {}),
        tabulate("hurt", BOOLEAN, {"blocks": BOOLEAN}, lambda blocks: not blocks, {}),
        tabulate("mood", BOOLEAN, {}, lambda: 0.5, {}),
    ],
    {"armed": "shield"},
    [
        Statement("may", "shield", "It may block.", {"shield": NO}, {"shield": "1"}, {"blocks": YES}, "possibly"),
        Statement("bare", "shield", "No shield, no block.", {"blocks": YES}, {"shield": "0"}, {"blocks": YES}, "never"),
        Statement("saves", "harm", "A block saves.", {"hurt": YES}, {"blocks": "1"}, {"hurt": NO}, "always"),
    ],
)
SQUARES = {"flag": (2, 2), "shield": (2, 10), "blocks": (10, 2), "hurt": (10, 10)}
"""The mood never shows."""
COLOURS = {"0": (20, 30, 200), "1": (230, 210, 40)}
OTHER = {"0": "1", "1": "0"}
SIDE = 16


def paint(picture, state):
    painted = np.array(picture)
    for name in SQUARES.keys() & state.keys():
        top, left = SQUARES[name]
        painted[top : top + 4, left : left + 4] = COLOURS[state[name]]
    return painted


def contrast(number, caption=None):
    """Each variable is flipped in turn."""
    random = np.random.default_rng(number)
    ground = (random.integers(70, 150, 3) + random.integers(-9, 10, (SIDE, SIDE, 3))).astype(np.uint8)
    noise, name = DUEL.noise(1, random), DUEL.names[number % len(DUEL.names)]
    factual = DUEL.decode(DUEL.solve(noise)[0])
    other = DUEL.decode(DUEL.solve(noise, {name: OTHER[factual[name]]})[0])
    worlds = World(paint(ground, factual), factual, (), caption), World(paint(ground, other), other, (name,), caption)
    return Contrast(f"c{number}", worlds)


class Duels(list):
    """A source of the contrasts with these numbers."""

    causal, size = DUEL, (SIDE, SIDE)

    def __init__(self, numbers):
        super().__init__(map(contrast, numbers))
        self.fingerprint = f"duels {numbers}"


def write(folder, contrasts, split=lambda index: None, causal=DUEL):
    with FolderWriter(folder, causal) as writer:
        for index, one in enumerate(contrasts):
            writer.add(save_contrast(folder, index, one, split(index)))
    return folder


def dice(picture):
    return np.random.default_rng(zlib.crc32(np.asarray(picture).tobytes()))


def cause(factual, target):
    """The first variable that changes, as an intervention."""
    return dict([(name, target[name]) for name in DUEL.order if target.get(name, factual[name]) != factual[name]][:1])


def copies(picture, factual, target):
    return picture


def perfect(picture, factual, target):
    """It draws what it is told, and throws the rules' dice for effects that it is not told."""
    worlds = list(counterfactuals(DUEL, factual, cause(factual, target)))
    chosen = dice(picture).choice(len(worlds), p=[world.probability for world in worlds])
    return paint(picture, worlds[chosen].state | target)


def noisy(picture, factual, target):
    """Every channel of every pixel is off by 5."""
    edit = perfect(picture, factual, target)
    return (edit + dice(picture).choice([-5, 5], edit.shape)).astype(np.uint8)


def wrong_variable(picture, factual, target):
    name = "shield" if "flag" in cause(factual, target) else "flag"
    return paint(picture, {name: OTHER[factual[name]]})


def ignores_effects(picture, factual, target):
    return paint(picture, cause(factual, target))
