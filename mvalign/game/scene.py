"""All that a seed fixes and no variable names: the skyline, props, daylight, home spots and colours.

All of it can be read from any one frame. What is small and random lies in the top sky and the near verge, where no
sprite reaches. What sprites can cover is bands, symmetric peaks, one smooth hill and a tree line that repeats.
"""

import hashlib
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np
import pygame
from numpy.typing import NDArray

from mvalign.game.art import palette, props
from mvalign.game.art.palette import Dye
from mvalign.game.art.sprite import CLEAR, Sprite, colour_table

SIZE = 64
_HORIZON = 42
_ROWS, _COLUMNS = np.ogrid[:_HORIZON, :SIZE]
_BANDS = np.frombuffer(
    b"a" * 8 + b"b" * 6 + b"c" * 5 + b"d" * 23 + b"9" * 3 + b"898" + b"8" * 10 + b"9" + b"_" * 5, np.uint8
)
_SWELL = np.array([0] * 6 + [1] * 4 + [2] * 3 + [3] * 3 + [4] * 4 + [5] * 4)
_HILL = np.concatenate([_SWELL, _SWELL[::-1]])

Letters = NDArray[np.uint8]


@dataclass(frozen=True)
class Home:
    """Where a fighter stands between moves, the way he faces (1 is right), and his colours."""

    x: int
    y: int
    facing: int
    colours: Dye


@dataclass(frozen=True)
class Scene:
    daylight: str
    peak: tuple[int, int]
    foothills: tuple[int, int]
    """How far to each side of the peak its two neighbours stand, and how much lower."""
    hill: int
    trees: int
    sun: int
    clouds: tuple[tuple[int, int], ...]
    plants: tuple[tuple[int, int, int], ...]
    homes: tuple[Home, Home]


@lru_cache(maxsize=64)
def scene_of(seed: int) -> Scene:
    """The scene of a seed. It comes from a hash, so no library's version can change it."""
    dice = iter(hashlib.blake2b(f"scene {seed}".encode()).digest())

    def roll(sides: int) -> int:
        return next(dice) % sides

    def home(edge: int, facing: int) -> Home:
        ramps = palette.CLOTHS, palette.TRIMS, palette.SKINS
        colours = tuple(ink for options in ramps for ink in options[roll(len(options))])
        return Home(edge + facing * (11 + 2 * roll(3)), 51 + 2 * roll(2), facing, colours)

    return Scene(
        daylight=("day", "day", "dusk", "night")[roll(4)],
        peak=(26 + roll(12), 9 + roll(5)),
        foothills=(18 + roll(7), 4 + roll(4)),
        hill=roll(len(_HILL)),
        trees=2 * roll(8),
        sun=4 + roll(56),
        clouds=tuple((7 + 20 * third + roll(10), 2 + roll(4)) for third in range(3)),
        plants=tuple((x + roll(3), 62 + roll(2), roll(3)) for x in (1, 23, 31, 38, 60)),
        homes=(home(0, 1), home(SIZE - 1, -1)),
    )


@cache
def _colours(land: str, daylight: str) -> NDArray[np.uint8]:
    table = colour_table(palette.dye(palette.LAND_INKS, *palette.LANDS[land]))
    lit = (table * np.array(palette.LIGHTS[daylight])).astype(np.uint8)
    return lit + colour_table(palette.dye(palette.SKY_INKS, *palette.SKIES[daylight]))


@cache
def shade(land: str, daylight: str) -> Dye:
    """The colour of a shadow on this ground."""
    return palette.dye("*", int.from_bytes(bytes(int(value) * 5 // 8 for value in _colours(land, daylight)[ord("9")])))


def _stamp(canvas: Letters, art: Sprite, x: int, y: int) -> None:
    left, top = x - art.x, y - art.y
    letters = art.letters[max(-top, 0) : len(canvas) - top, max(-left, 0) : SIZE - left]
    top, left = max(top, 0), max(left, 0)
    np.copyto(canvas[top : top + letters.shape[0], left : left + letters.shape[1]], letters, where=letters != CLEAR)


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


@cache
def _tree_line(land: str) -> Sprite:
    tile = props.TREES[land]
    return Sprite(np.tile(tile.letters, 5), 0, tile.y)


@lru_cache(maxsize=16)
def backdrop(seed: int, land: str) -> pygame.Surface:
    """The scenery, shared between frames: copy it to draw on it. Landscapes differ in colours and motifs only."""
    scene = scene_of(seed)
    canvas = np.repeat(_BANDS[:, None], SIZE, axis=1)
    night = scene.daylight == "night"
    _stamp(canvas, props.MOON if night else props.SUN, scene.sun, 4)
    for art, (x, y) in zip(props.STARS if night else props.CLOUDS, scene.clouds, strict=True):
        _stamp(canvas, art, x, y)
    (x, y), (aside, lower) = scene.peak, scene.foothills
    for place in (x, y), (x - aside, y + lower), (x + aside, y + lower):
        _stamp(canvas[:_HORIZON], _mountain(), *place)
    _stamp(canvas, _hill(scene.hill), 0, 0)
    _stamp(canvas, _tree_line(land), -scene.trees, _HORIZON - 1)
    for home in scene.homes:
        _stamp(canvas, props.HOME, home.x, home.y + 1)
    for x, y, kind in scene.plants:
        _stamp(canvas, props.PLANTS[land][kind], x, y)
    return pygame.image.frombytes(_colours(land, scene.daylight).take(canvas, axis=0).tobytes(), (SIZE, SIZE), "RGB")
