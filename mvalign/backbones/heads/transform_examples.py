"""What a transform of pixels trains on: thumbnails of both worlds, and some of their pixels at full size."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from mvalign.backbones.heads.plain import Labelled
from mvalign.backbones.heads.thumbnails import places_of, thumbnails
from mvalign.contrasts.contrast import ContrastSource, Pixels
from mvalign.contrasts.noise import changed_pixels
from mvalign.contrasts.pictures.scaling import Mask, Size, size_of
from mvalign.networks.retoucher import CELL, SCALE

SHARES = 0.5, 0.42, 0.08
"""Of the pixels that are scored: changed ones, those in or beside a changed cell, and any."""
SHIFT = 8
"""Pixels of the thumbnail."""
EXPOSURE, TINT = 0.1, 0.04
CLUTTER_CONTRASTS = 10_000
Floats = NDArray[np.float32]


class PixelLabels(NamedTuple):
    """Each leads with (world, pixel), and the centre with the world."""

    before: Pixels
    after: Pixels
    places: Floats
    changed: Mask
    weights: Floats
    """How many pixels each stands for, as a share of the picture."""
    centre: Floats


@dataclass(frozen=True)
class PixelLabeller:
    """With a source of `clutter`, both worlds are augmented alike, in ways that change no variable."""

    thumbnail: Size
    pixels: int
    clutter: ContrastSource | None
    tolerance: int

    def __call__(self, pair: Sequence[Pixels], random: np.random.Generator) -> Labelled:
        pictures, changed, _ = Labelled.of(pair, self.tolerance)
        size = size_of(pictures)
        small = _any_within(changed, self.thumbnail)
        near = _enlarged(ndimage.maximum_filter(_cells(small), 3), size, self.thumbnail)
        shift = np.zeros(2, int)
        if self.clutter:
            worlds = self.clutter[int(random.integers(min(len(self.clutter), CLUTTER_CONTRASTS)))].worlds
            pictures = _cluttered(pictures, near, (worlds[0].picture, worlds[-1].picture), self.tolerance, random)
            shift = random.integers(-SHIFT, SHIFT + 1, 2) * min(self.thumbnail) // 128

        rows, columns, weights = _chosen([changed, near, np.ones_like(near)], self.pixels, random)
        seen = thumbnails(pictures, self.thumbnail)
        colours = pictures[:, rows, columns]
        places = places_of(rows, columns, size, self.thumbnail) + (shift / SCALE).astype(np.float32)
        if self.clutter:
            gains = np.exp(random.uniform(-EXPOSURE, EXPOSURE) + random.uniform(-TINT, TINT, 3)).astype(np.float32)
            seen, colours = (np.minimum(part * gains + 0.5, 255).astype(np.uint8) for part in (seen, colours))
            seen = _shifted(seen, shift, 1)
            small = _shifted(small, shift, 0)
            weights *= ((places > 0) & (places < np.divide(self.thumbnail, SCALE))).all(1)

        centre = ((np.divide(self.thumbnail, 2) + shift) / SCALE).astype(np.float32)
        shared = (np.stack([part, part]) for part in (places, changed[rows, columns], weights, centre))
        return Labelled(seen, small, PixelLabels(colours[::-1].copy(), colours, *shared))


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


def _enlarged(cells: Mask, size: Size, thumbnail: Size) -> Mask:
    across, down = (np.arange(side) * seen // (side * CELL) for side, seen in zip(size, thumbnail, strict=True))
    return cells[:, across][down]


def _shifted(array: NDArray, shift: NDArray, rows_axis: int) -> NDArray:
    """What comes into view repeats the edge."""
    for axis, step in (rows_axis + 1, shift[0]), (rows_axis, shift[1]):
        array = array.take(np.arange(array.shape[axis]) - step, axis, mode="clip")
    return array
