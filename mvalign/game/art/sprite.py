"""Sprites: grids of letters around an origin, outlined by rule and dyed on demand."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pygame
from numpy.typing import NDArray

from mvalign.game.art.palette import INKS, Dye

CLEAR = ord(".")
_KEY = 0xFF00FF


@dataclass(frozen=True, eq=False)
class Sprite:
    """`letters` is (height, width). The pixel at column `x` and row `y` lands where the sprite is placed."""

    letters: NDArray[np.uint8]
    x: int
    y: int

    def mirrored(self) -> "Sprite":
        return Sprite(self.letters[:, ::-1], self.letters.shape[1] - 1 - self.x, self.y)

    def turned(self) -> "Sprite":
        """A quarter turn clockwise: what pointed up points forward."""
        return Sprite(np.rot90(self.letters, -1), self.letters.shape[0] - 1 - self.y, self.x)

    def outlined(self, ink: str = "#") -> "Sprite":
        """With a line around it, which takes the weapon's element beside a blade."""
        letters = np.pad(self.letters, 1, constant_values=CLEAR)
        clear, blade = letters == CLEAR, (letters == ord("B")) | (letters == ord("b"))
        letters[clear & _beside(~clear)] = ord(ink)
        letters[clear & _beside(blade)] = ord("e")
        return Sprite(letters, self.x + 1, self.y + 1)


def _beside(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    return np.logical_or.reduce([np.roll(mask, step, axis) for step in (-1, 1) for axis in (0, 1)])


def sprite(text: str, x: int | None = None, y: int | None = None) -> Sprite:
    """Rows of letters, parted by white space. The origin is the centre unless given; row -1 is the last."""
    letters = np.array([list(row.encode()) for row in text.split()], np.uint8)
    height, width = letters.shape
    return Sprite(letters, width // 2 if x is None else x, height // 2 if y is None else y + height * (y < 0))


def ellipse(width: int, height: int) -> NDArray[np.bool_]:
    rows, columns = np.ogrid[:height, :width]
    return ((2 * columns + 1 - width) / width) ** 2 + ((2 * rows + 1 - height) / height) ** 2 <= 1


def colour_table(dye: Dye) -> NDArray[np.uint8]:
    """(128, 3): the colour of each letter."""
    table = np.zeros(128, np.uint32)
    for letter, colour in dye:
        table[ord(letter)] = colour
    return (table[:, None] >> np.array([16, 8, 0], np.uint32)).astype(np.uint8)


@lru_cache(maxsize=512)
def _inks(dye: Dye) -> NDArray[np.uint8]:
    return colour_table((*INKS, (".", _KEY), *dye))


@lru_cache(maxsize=16384)
def dyed(art: Sprite, dye: Dye, facing: int) -> tuple[pygame.Surface, int, int]:
    """A surface to blit, facing right (1) or left (-1), and its origin."""
    art = art if facing > 0 else art.mirrored()
    height, width = art.letters.shape
    surface = pygame.image.frombytes(_inks(dye)[art.letters].tobytes(), (width, height), "RGB")
    surface.set_colorkey(tuple(_KEY.to_bytes(3)))
    return surface, art.x, art.y


def paint(canvas: pygame.Surface, art: Sprite, x: int, y: int, dye: Dye, facing: int = 1) -> None:
    surface, left, top = dyed(art, dye, facing)
    canvas.blit(surface, (x - left, y - top))
