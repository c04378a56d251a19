"""Small pictures of grid worlds, for reports."""

import numpy as np
from PIL import Image, ImageDraw

CELL = 16
BLUE, GREEN, GREY, RED, YELLOW = "#3d7fe0", "#2fa378", "#b4b9c4", "#dd4b5f", "#f5c542"
_INK, _PAPER, _LINE = "#1d2129", "#eef0f4", "#d9dce3"


class Grid:
    def __init__(self, columns: int, rows: int) -> None:
        self._picture = Image.new("RGB", (columns * CELL, rows * CELL))
        self._pen = ImageDraw.Draw(self._picture)
        for x, y in np.ndindex(columns, rows):
            self.tile(x, y, _PAPER)

    def tile(self, x: int, y: int, colour: str) -> None:
        self._pen.rectangle(_box(x, y, 0, 0, 15, 15), colour, _LINE)

    def car(self, x: int, y: int, colour: str) -> None:
        for left in (3, 10):
            self._pen.rectangle(_box(x, y, left, 2, left + 2, 13), _INK)
        self._pen.rounded_rectangle(_box(x, y, 1, 3, 14, 12), 2, colour, _INK)

    def dot(self, x: int, y: int, colour: str) -> None:
        self._pen.ellipse(_box(x, y, 4, 4, 11, 11), colour, _INK)

    def pixels(self) -> np.ndarray:
        return np.array(self._picture)


def _box(x: int, y: int, left: int, top: int, right: int, bottom: int) -> tuple[int, int, int, int]:
    return x * CELL + left, y * CELL + top, x * CELL + right, y * CELL + bottom
