"""Where in a picture the frame lies that a model knows: inside a border, under a title bar, or cropped a little."""

import itertools
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from mvalign.contrasts.contrast import Pixels
from mvalign.contrasts.pictures import Picture
from mvalign.contrasts.pictures.scaling import Mask, Size, size_of

PLAIN_SHARE, PLAIN_TOLERANCE = 0.8, 24
"""A line belongs to a border if this share of it is this near to the border's colour."""
LARGEST_FRAME = 1.25
"""Times the part of it that shows. A little may have been cropped off, but a frame is not made up."""
GRID_SHARE = 0.4
"""A picture is pixel art if this share of the steps between its pixels keeps to a grid."""
STRIDES = (1.5, 1.5, 0.75, 0.75, 0.4)
"""How far an edge moves in each round of the search, in pixels of the model."""
MOVES = ((1, 0, 1, 0), (0, 1, 0, 1), (-1, -1, 1, 1), (-1, -1, 0, 0), (0, -1, 1, 0), (-1, 0, 0, 1), (0, 0, 1, 1))
"""Of the four edges."""


class Box(NamedTuple):
    """In a picture's pixels. It reaches outside a picture that was cropped."""

    left: int
    top: int
    right: int
    bottom: int

    @property
    def size(self) -> Size:
        return self.right - self.left, self.bottom - self.top


class Grid(NamedTuple):
    cell: float
    """Its side, in pixels."""
    across: float
    down: float
    """Where its first lines lie, in cells."""


def whole(pixels: Pixels) -> Box:
    return Box(0, 0, *size_of(pixels))


def cut(pixels: Pixels, box: Box) -> Pixels:
    """What lies outside the picture repeats its edge."""
    if box == whole(pixels):
        return pixels
    return _at(pixels, np.arange(box.left, box.right), np.arange(box.top, box.bottom))


def restored(picture: Picture, box: Box, edited: Pixels, mask: Mask) -> tuple[Image.Image, Mask]:
    """An edit of the box, put back into the picture, with its mask at the picture's size."""
    if box == whole(picture.pixels):
        return picture.restored(edited, mask)
    frame = replace(picture, pixels=cut(picture.pixels, box), image=picture.image.crop(box))
    drawn, reached = frame.restored(edited, mask)
    image, everywhere = picture.image.copy(), Image.new("1", picture.size)
    image.paste(drawn, box[:2])
    everywhere.paste(Image.fromarray(reached), box[:2])
    return image, np.array(everywhere)


def in_proportion(box: Box, size: Size) -> bool:
    """Whether the box has the proportions of this size, to a pixel."""
    width, height = box.size
    return abs(height - width * size[1] / size[0]) <= 1


def windows(pixels: Pixels, size: Size, count: int = 5) -> list[Box]:
    """Boxes of this size, from the picture's top left corner to its bottom right one."""
    corners = np.linspace(0, np.subtract(size_of(pixels), size), count).round().astype(int).tolist()
    return list(dict.fromkeys(Box(left, top, left + size[0], top + size[1]) for left, top in corners))


def trimmed(pixels: Pixels, size: Size) -> list[Box]:
    """The boxes of the proportions of `size` that remain when plain strips are taken off some sides, largest first."""
    layers = _layers(pixels)
    boxes = dict.fromkeys(Box(*edges) for edges in itertools.product(*zip(*layers, strict=True)))
    found = [box for box in boxes if box != whole(pixels) and in_proportion(box, size)]
    return sorted(found, key=lambda box: box.size, reverse=True)


def find_frame(pixels: Pixels, size: Size, doubts: Callable[[Pixels], NDArray[np.float64]], gain: float) -> Box:
    """The box of the proportions of `size` that is read with the least doubt. `doubts` takes a batch of that size.

    Boxes on the grid of pixel art are favoured by `gain`. Any other is then refined, and moves only where that lowers
    the doubt by `gain`, so that chance does not move it.
    """

    def best(favoured: list[Box], others: list[Box]) -> Box:
        boxes = list(dict.fromkeys(favoured + others))
        found = doubts(np.stack([_glimpse(pixels, box, size) for box in boxes]))
        found[: len(favoured)] -= gain
        return boxes[found.argmin()]

    starts = _layers(pixels)
    on_grid = list(dict.fromkeys(box for start in starts for box in _on_grid(pixels, start, size)))
    box = best(on_grid, [box for start in starts for box in _proportioned(start, size)])
    if box in on_grid:
        return box
    for stride in STRIDES:
        box = best([box], _neighbours(box, stride, size))
    return box


def _layers(pixels: Pixels) -> list[Box]:
    """Inside one border, inside two, and the whole."""
    inner = _inside_border(pixels, whole(pixels))
    return list(dict.fromkeys([inner, _inside_border(pixels, inner), whole(pixels)]))


def _inside_border(pixels: Pixels, box: Box) -> Box:
    """Without the plain lines along each side, unless too little would be left."""
    inside = pixels[box.top : box.bottom, box.left : box.right]
    width, height = box.size
    rows, columns = inside[:, :: 1 + width // 256], inside[:: 1 + height // 256].swapaxes(0, 1)
    left, top, right, bottom = map(_plain_lines, (columns, rows, columns[::-1], rows[::-1]))
    if min(width - left - right, height - top - bottom) < 8:
        return box
    return Box(box.left + left, box.top + top, box.right - right, box.bottom - bottom)


def _plain_lines(lines: Pixels) -> int:
    """How many of the first lines have the colour of the very first."""
    near = np.abs(lines - np.median(lines[0], 0)).max(-1) <= PLAIN_TOLERANCE
    return int(np.cumprod(near.mean(1) >= PLAIN_SHARE).sum())


def _proportioned(box: Box, size: Size) -> list[Box]:
    """With the model's proportions, by moving one edge or two opposite ones."""
    width, height = box.size
    wider = max(1, round(height * size[0] / size[1])) - width
    taller = max(1, round(width * size[1] / size[0])) - height
    boxes = []
    for share in 0, 0.5, 1:
        left, top = box.left - round(share * wider), box.top - round(share * taller)
        boxes.append(box._replace(left=left, right=left + width + wider))
        boxes.append(box._replace(top=top, bottom=top + height + taller))
    return [other for other in boxes if max(other.size[0] / width, other.size[1] / height) <= LARGEST_FRAME]


def _on_grid(pixels: Pixels, box: Box, size: Size) -> list[Box]:
    """The frames of `size` cells of the picture's own grid that cover the box, or that the box covers."""
    least_cell = max(box.size[0] / size[0], box.size[1] / size[1])
    grid = _grid(pixels[box.top : box.bottom, box.left : box.right, 1], least_cell)
    if not grid:
        return []
    width, height = (round(count * grid.cell) for count in size)
    if max(width / box.size[0], height / box.size[1]) > LARGEST_FRAME:
        return []
    lefts = _grid_lines(grid.across, grid.cell, box.size[0] - width)
    tops = _grid_lines(grid.down, grid.cell, box.size[1] - height)
    corners = [(box.left + left, box.top + top) for left in lefts for top in tops]
    return [Box(left, top, left + width, top + height) for left, top in corners]


def _grid(channel: NDArray[np.uint8], least_cell: float) -> Grid | None:
    """That of enlarged pixel art; or the pixels themselves, where the picture is no larger than the model's."""
    if least_cell <= 1:
        return Grid(1, 0, 0)
    cells = least_cell * np.linspace(0.9, LARGEST_FRAME, 400)
    across, down = _beats(channel, cells), _beats(channel.T, cells)
    shares = (np.abs(across) + np.abs(down)) / 2 * (cells >= 2)  # A finer grid cannot be told from its aliases.
    peak = shares.argmax()
    if shares[peak] < GRID_SHARE:
        return None
    return Grid(cells[peak], *np.angle([across[peak], down[peak]]) / (2 * np.pi))


def _beats(channel: NDArray[np.uint8], cells: NDArray[np.float64]) -> NDArray[np.complex128]:
    """For each width of a cell, the Fourier coefficient of the steps from column to column, as a share of them all."""
    lines = channel[:: 1 + len(channel) // 128].astype(np.float32)
    steps = np.square(np.diff(lines, axis=1)).mean(0)
    places = np.arange(1, len(steps) + 1)
    return np.exp(2j * np.pi * places / cells[:, None]) @ steps / max(steps.sum(), 1)


def _grid_lines(phase: float, cell: float, room: int) -> list[int]:
    """Those from 0 to `room`, which is negative where a part of the frame is missing."""
    first, last = min(room, 0) / cell - phase, max(room, 0) / cell - phase
    return [round((line + phase) * cell) for line in range(round(first), round(last) + 1)]


def _neighbours(box: Box, stride: float, size: Size) -> list[Box]:
    """Shifted, or scaled about its centre or a corner."""
    step = stride * max(box.size) / max(size)
    across, down = (step * side / max(size) for side in size)
    boxes = []
    for sign in 1, -1:
        for move in MOVES:
            shifts = (round(sign * way * far) for way, far in zip(move, (across, down) * 2, strict=True))
            boxes.append(Box(*(edge + shift for edge, shift in zip(box, shifts, strict=True))))
    return [other for other in boxes if other != box and min(other.size) > 0]


def _glimpse(pixels: Pixels, box: Box, size: Size) -> Pixels:
    """The box at `size`, from four samples a pixel, which is as quick for any size of picture."""
    places = []
    for start, length, cells in zip(box[:2], box.size, size, strict=True):
        within = (np.arange(cells)[:, None] + [0.375, 0.625]).ravel()
        places.append(start + (within * length / cells).astype(int))
    return np.asarray(Image.fromarray(_at(pixels, *places)).reduce(2))


def _at(pixels: Pixels, columns: NDArray[np.int64], rows: NDArray[np.int64]) -> Pixels:
    return pixels.take(rows, 0, mode="clip").take(columns, 1, mode="clip")
