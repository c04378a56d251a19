"""All that a seed fixes and no variable names: the skyline, props, daylight, home spots and colours.

All of it can be read from any one frame. What is small and random lies in the top sky and the near verge, where no
sprite reaches. What sprites can cover is bands, symmetric peaks, one smooth hill and a tree line that repeats.
"""

import hashlib
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
import pygame

from mvalign.game.art import palette, props
from mvalign.game.art.palette import Dye
from mvalign.game.art.sprite import CLEAR, Sprite, dyed, paint, sprite

SIZE = 64
_HORIZON = 42
_ROWS, _COLUMNS = np.ogrid[:_HORIZON, :SIZE]
_BANDS = "a" * 8 + "b" * 6 + "c" * 5 + "d" * 23 + "9" * 3 + "898" + "8" * 10 + "9" + "_" * 5
_SKY_AND_GROUND = sprite(" ".join(letter * SIZE for letter in _BANDS))
_SWELL = np.array([0] * 6 + [1] * 4 + [2] * 3 + [3] * 3 + [4] * 4 + [5] * 4)
_HILL = np.concatenate([_SWELL, _SWELL[::-1]])


class Home(NamedTuple):
    """Where a fighter stands between moves, the way he faces (1 is right), and his colours."""

    x: int
    y: int
    facing: int
    colours: Dye


class Scene:
    """The scene of a seed. It comes from a hash, so no library's version can change it."""

    def __init__(self, seed: int) -> None:
        dice = iter(hashlib.blake2b(f"scene {seed}".encode()).digest())

        def roll(sides: int) -> int:
            return next(dice) % sides

        def home(edge: int, facing: int) -> Home:
            ramps = palette.CLOTHS, palette.TRIMS, palette.SKINS
            colours = tuple(ink for options in ramps for ink in options[roll(len(options))])
            return Home(edge + facing * (11 + 2 * roll(3)), 51 + 2 * roll(2), facing, colours)

        self.daylight = ("day", "day", "dusk", "night")[roll(4)]
        x, y = 26 + roll(12), 9 + roll(5)
        aside, lower = 18 + roll(7), 4 + roll(4)
        self.peaks = (x, y), (x - aside, y + lower), (x + aside, y + lower)
        self.hill = roll(len(_HILL))
        self.trees = 2 * roll(8)
        self.sun = 4 + roll(56)
        self.clouds = [(7 + 20 * third + roll(10), 2 + roll(4)) for third in range(3)]
        self.plants = [(x + roll(3), 62 + roll(2), roll(3)) for x in (1, 23, 31, 38, 60)]
        self.homes = home(0, 1), home(SIZE - 1, -1)


scene_of = lru_cache(maxsize=64)(Scene)


@cache
def colours(land: str, daylight: str) -> Dye:
    """Those of the land in this light, of the sky, and under * of a shadow on the ground."""
    channels = np.array([list(colour.to_bytes(3)) for colour in palette.LANDS[land]])
    lit = (channels * palette.LIGHTS[daylight]).astype(int)
    inks = np.vstack([lit, lit[9] * 5 // 8]) @ (1 << 16, 1 << 8, 1)
    return palette.dye(f"{palette.LAND_INKS}*{palette.SKY_INKS}", *inks.tolist(), *palette.SKIES[daylight])


@cache
def _mountain() -> Sprite:
    """A peak, lit from the left, whose cap ends in a zigzag."""
    depth, aside = np.ogrid[:26, -36:37]
    shaded = aside > np.abs(depth % 6 - 3) - 2 + depth // 4
    letters = ord("0") + shaded + 2 * (depth > 3 + np.abs(aside % 4 - 2))
    return Sprite(np.where(3 * np.abs(aside) <= 4 * depth + 2, letters, CLEAR).astype(np.uint8), 36, 0)


@cache
def _hill(shift: int) -> Sprite:
    crest = 27 + _HILL[(_COLUMNS + shift) % len(_HILL)]
    return Sprite(np.select([crest > _ROWS, crest + 2 > _ROWS], [CLEAR, ord("4")], ord("5")).astype(np.uint8), 0, 0)


@lru_cache(maxsize=16)
def backdrop(seed: int, land: str) -> pygame.Surface:
    """The scenery, shared between frames: copy it to draw on it. Landscapes differ in colours and motifs only."""
    scene = scene_of(seed)
    dye, night = colours(land, scene.daylight), scene.daylight == "night"
    canvas = dyed(_SKY_AND_GROUND, dye, 1)[0].copy()
    paint(canvas, props.MOON if night else props.SUN, scene.sun, 4, dye)
    for art, (x, y) in zip(props.STARS if night else props.CLOUDS, scene.clouds, strict=True):
        paint(canvas, art, x, y, dye)
    for x, y in scene.peaks:
        paint(canvas.subsurface(0, 0, SIZE, _HORIZON), _mountain(), x, y, dye)
    paint(canvas, _hill(scene.hill), 0, 0, dye)
    for x in range(-scene.trees, SIZE, 16):
        paint(canvas, props.TREES[land], x, _HORIZON - 1, dye)
    for home in scene.homes:
        paint(canvas, props.HOME, home.x, home.y + 1, dye)
    for x, y, kind in scene.plants:
        paint(canvas, props.PLANTS[land][kind], x, y, dye)
    return canvas
