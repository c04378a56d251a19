"""What the retoucher trains on: a glance at both worlds of a pair, and some of their pixels at full size."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from mvalign.backbones.retouching.applying import glance_at, places_of
from mvalign.contrasts.contrast import Pixels
from mvalign.contrasts.pictures.scaling import Mask, Size, size_of
from mvalign.networks.retoucher import CELL, SCALE

SHARES = 0.5, 0.42, 0.08
"""Of the pixels that are scored: changed ones, those in or beside a changed cell, and any."""
SHIFT = 8
"""Pixels of the glance."""
EXPOSURE, TINT = 0.1, 0.04
Floats = NDArray[np.float32]


class Example(NamedTuple):
    glances: Pixels
    """(world, y, x, 3)"""
    cells: Mask
    """Those in which some pixel changes."""
    places: Floats
    colours: Pixels
    """(world, pixel, 3)"""
    changed: Mask
    weights: Floats
    """Of each pixel: how many it stands for, as a share of the picture."""
    centre: Floats


def changed_pixels(pictures: Pixels | Sequence[Pixels], tolerance: int) -> Mask:
    far = np.maximum(*pictures) - np.minimum(*pictures) > tolerance
    return far[..., 0] | far[..., 1] | far[..., 2]


def example(
    pictures: Pixels,
    tolerance: int,
    glance: Size,
    count: int,
    random: np.random.Generator,
    clutter: Sequence[Pixels] | None,
) -> Example:
    """With `clutter`, another pair, both worlds are augmented alike, in ways that change no variable."""
    size, changed = size_of(pictures), changed_pixels(pictures, tolerance)
    small = _any_within(changed, glance)
    near = _enlarged(ndimage.maximum_filter(_cells(small), 3), size, glance)
    shift = np.zeros(2, int)
    if clutter is not None:
        pictures = _cluttered(pictures, near, clutter, tolerance, random)
        shift = random.integers(-SHIFT, SHIFT + 1, 2) * min(glance) // 128
    rows, columns, weights = _chosen([changed, near, np.ones_like(near)], count, random)
    glances, colours = np.stack([glance_at(picture, glance) for picture in pictures]), pictures[:, rows, columns]
    places = places_of(rows, columns, size, glance) + (shift / SCALE).astype(np.float32)
    if clutter is not None:
        gains = np.exp(random.uniform(-EXPOSURE, EXPOSURE) + random.uniform(-TINT, TINT, 3)).astype(np.float32)
        glances, colours = (np.minimum(part * gains + 0.5, 255).astype(np.uint8) for part in (glances, colours))
        glances, small = _shifted(glances, shift, 1), _shifted(small, shift, 0)
        weights *= ((places > 0) & (places < np.divide(glance, SCALE))).all(1)
    centre = ((np.divide(glance, 2) + shift) / SCALE).astype(np.float32)
    return Example(glances, _cells(small), places, colours, changed[rows, columns], weights, centre)


def _chosen(regions: list[Mask], count: int, random: np.random.Generator) -> tuple[NDArray, NDArray, Floats]:
    """Rows, columns, and the weights of importance sampling. An empty region's share goes to the last."""
    regions = [region if region.any() else regions[-1] for region in regions]
    counts = np.diff(np.round(np.cumsum([0, *SHARES]) * count)).astype(int)
    members = [np.flatnonzero(region) for region in regions]
    chosen = np.concatenate(
        [pixels[random.integers(len(pixels), size=n)] for pixels, n in zip(members, counts, strict=True)]
    )
    expected = np.sum([r.ravel()[chosen] * (n / len(m)) for r, m, n in zip(regions, members, counts, strict=True)], 0)
    return *np.divmod(chosen, regions[0].shape[1]), (1 / (expected * regions[0].size)).astype(np.float32)


def _cluttered(
    pictures: Pixels, near: Mask, clutter: Sequence[Pixels], tolerance: int, random: np.random.Generator
) -> Pixels:
    """Patches of what stays in another pair, laid over both worlds away from what changes."""
    pictures, shape = pictures.copy(), np.array(near.shape)
    for _ in range(random.integers(4)):
        extent = np.maximum((shape * random.uniform(0.15, 0.5, 2)).astype(int), 1)
        there, here = (tuple(map(slice, at, at + extent)) for at in random.integers(shape - extent + 1, size=(2, 2)))
        free = ~(near[here] | changed_pixels([one[there] for one in clutter], tolerance))
        np.copyto(pictures[:, *here], clutter[0][there][..., random.permutation(3)], where=free[..., None])
    return pictures


def _any_within(mask: Mask, size: Size) -> Mask:
    return np.asarray(Image.fromarray(mask.astype(np.float32)).resize(size, Image.Resampling.BOX)) > 0


def _cells(small: Mask) -> Mask:
    padded = np.pad(small, [(0, -side % CELL) for side in small.shape])
    return np.asarray(padded.reshape(len(padded) // CELL, CELL, -1, CELL).any((1, 3)))


def _enlarged(cells: Mask, size: Size, glance: Size) -> Mask:
    across, down = (np.arange(side) * seen // (side * CELL) for side, seen in zip(size, glance, strict=True))
    return cells[:, across][down]


def _shifted(array: NDArray, shift: NDArray, rows_axis: int) -> NDArray:
    """What comes into view repeats the edge."""
    for axis, step in (rows_axis + 1, shift[0]), (rows_axis, shift[1]):
        array = array.take(np.arange(array.shape[axis]) - step, axis, mode="clip")
    return array
