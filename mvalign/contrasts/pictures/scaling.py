"""Moving pixels between a picture's size and a model's, with pixel art kept crisp."""

import math
from functools import partial

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from mvalign.contrasts.contrast import Pixels

Size = tuple[int, int]
"""Width and height."""
Mask = NDArray[np.bool_]

_SMALLEST_ART = 16
_CELL_SAMPLES = 4


def size_of(pixels: Pixels) -> Size:
    return pixels.shape[-2], pixels.shape[-3]


def size_within(size: Size, side: int) -> Size:
    """The size itself, or less if its longer side is over this."""
    scale = min(1, side / max(size))
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def upscaling(pixels: Pixels) -> int:
    """The largest whole factor by which the picture repeats its pixels: 8 for a 512 px frame of 64 px art.

    It stops short of leaving less than 16 pixels a side, since a nearly blank picture repeats by any factor.
    """
    if pixels.ndim == 4:
        return math.gcd(*map(upscaling, pixels))
    height, width = pixels.shape[:2]
    common = math.gcd(width, height)
    for factor in range(min(common, min(width, height) // _SMALLEST_ART), 1, -1):
        if common % factor == 0 and _repeats(pixels, factor):
            return factor
    return 1


def _repeats(pixels: Pixels, factor: int) -> bool:
    height, width = pixels.shape[:2]
    # One row a band rules out most factors, before the whole picture is read.
    rows = pixels[::factor].reshape(height // factor, width // factor, factor * 3)
    if not np.array_equal(rows[..., 3:], rows[..., :-3]):
        return False
    bands = pixels.reshape(height // factor, factor, width * 3)
    return bool((bands == bands[:, :1]).all())


def enlarged(pixels: Pixels, factor: int) -> Pixels:
    """A picture or a stack, each pixel repeated."""
    return pixels if factor == 1 else pixels.repeat(factor, axis=-2).repeat(factor, axis=-3)


def fit(pixels: Pixels, size: Size) -> Pixels:
    """A picture, or a stack of parallel ones, at `size`.

    Pixel art on that grid comes back exactly, and a blurred or recompressed copy of it is read at the centres of its
    cells. Anything else is averaged by area, or enlarged smoothly. A stack is treated as its first picture is, so
    that what is equal in two worlds stays equal.
    """
    if size_of(pixels) == tuple(size):
        return pixels
    stack = np.asarray(pixels).reshape(-1, *pixels.shape[-3:])
    (width, height), (own_width, own_height) = size, size_of(pixels)
    if width <= own_width and height <= own_height:
        scale = _centres if is_blocky(stack[0], size) else partial(_resize, kernel="BOX")
    else:
        scale = _sharp if is_flat(stack[0]) else partial(_resize, kernel="LANCZOS")
    fitted = np.stack([scale(picture, size) for picture in stack])
    return fitted.reshape(*pixels.shape[:-3], height, width, 3)


def paste(pixels: Pixels, edited: Pixels, mask: Mask) -> tuple[Pixels, Mask]:
    """`pixels` with the masked part of an edit of another size laid over it, and the mask at the picture's size."""
    size, grid = size_of(pixels), size_of(edited)
    if size == grid:
        result = pixels.copy()
        result[mask] = edited[mask]
        return result, mask
    edited = np.where(mask[..., None], edited, fit(pixels, grid))
    cover = mask.astype(np.float32)
    if grid[0] >= size[0] and grid[1] >= size[1]:
        drawn, weight = fit(edited, size), np.ceil(_resize(cover, size, "BOX"))
    elif is_blocky(pixels, grid):
        drawn, weight = _sharp(edited, size), np.ceil(_sharp(cover, size))
    else:
        # Whole inside the mask, and fading over the half cell around it.
        drawn, weight = _resize(edited, size, "BICUBIC"), 2 * _resize(cover, size, "BILINEAR")
    reached = weight > 0
    share = np.minimum(weight[reached], 1)[:, None]
    result = pixels.copy()
    result[reached] = np.rint(share * drawn[reached] + (1 - share) * pixels[reached])
    return result, reached


def is_blocky(pixels: Pixels, grid: Size) -> bool:
    """Whether the picture is art on this grid, perhaps blurred: it changes between the cells far more than in them."""
    green = pixels[..., 1]
    (across, inside_across), (down, inside_down) = _steps(green, grid[0]), _steps(green.T, grid[1])
    return across + down >= 4 * (inside_across + inside_down)


def _steps(channel: NDArray[np.uint8], cells: int) -> tuple[float, float]:
    """The mean squared step from column to column, at the borders of the cells and at their centres."""
    lines = channel[:: max(1, len(channel) // 128)].astype(np.float32)
    steps = np.square(np.diff(lines, axis=1)).mean(axis=0)
    cell = channel.shape[1] / cells
    if cell < 2 or cells < 2:
        return 0.0, float(steps.mean()) if len(steps) else 0.0
    borders = np.rint(np.arange(1, cells) * cell).astype(int) - 1
    centres = np.rint((np.arange(cells) + 0.5) * cell).astype(int) - 1
    return float(steps[borders].mean()), float(steps[centres].mean())


def is_flat(pixels: Pixels) -> bool:
    """Whether the picture is drawn in flat colours: few of them, or most pixels equal to a neighbour."""
    colours = Image.fromarray(pixels).getcolors(256)
    if colours is not None and (len(colours) <= 32 or any(len(set(colour)) > 1 for _, colour in colours)):  # type: ignore[arg-type]
        return True
    return bool((pixels[:, 1:] == pixels[:, :-1]).all(axis=-1).mean() > 0.5)


def _resize(array: np.ndarray, size: Size, kernel: str) -> np.ndarray:
    return np.asarray(Image.fromarray(array).resize(size, Image.Resampling[kernel]))


def _centres(pixels: Pixels, size: Size) -> Pixels:
    """The mean of the middle half of each cell, which blur and ringing reach last."""
    within = 0.25 + (np.arange(_CELL_SAMPLES) + 0.5) / (2 * _CELL_SAMPLES)
    for axis, cells in ((0, size[1]), (1, size[0])):
        places = (np.arange(cells)[:, None] + within).ravel() * pixels.shape[axis] / cells
        pixels = pixels.take(places.astype(int), axis=axis)
    return np.asarray(Image.fromarray(pixels).reduce(_CELL_SAMPLES))


def _sharp(pixels: np.ndarray, size: Size) -> np.ndarray:
    """Enlarged as blocks, with soft borders only where a block does not end on a pixel."""
    height, width = pixels.shape[:2]
    whole = width * math.ceil(size[0] / width), height * math.ceil(size[1] / height)
    return _resize(_resize(pixels, whole, "NEAREST"), size, "BILINEAR")
