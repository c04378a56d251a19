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
from mvalign.contrasts.augmentation import Floats, blotted, borrowed, cluttered, exposure, lit, shifted, texture
from mvalign.contrasts.contrast import ContrastSource, Pixels
from mvalign.contrasts.pictures.scaling import Mask, Size, size_of
from mvalign.networks.retoucher import CELL, SCALE

SHARES = 0.5, 0.42, 0.08
"""Of the pixels that are scored: changed ones, those in or beside a changed cell, and any."""
SHIFT = 8
"""Pixels of the thumbnail."""
TEXTURED = 0.5
"""The share of the pairs. A texture also lies on what an edit paints, where it cannot be foreseen."""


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
            other = borrowed(self.clutter, random)
            pictures = blotted(cluttered(pictures, near, other, self.tolerance, random), near, random)
            shift = random.integers(-SHIFT, SHIFT + 1, 2) * min(self.thumbnail) // 128

        rows, columns, weights = _chosen([changed, near, np.ones_like(near)], self.pixels, random)
        seen = thumbnails(pictures, self.thumbnail)
        colours = pictures[:, rows, columns]
        places = places_of(rows, columns, size, self.thumbnail) + (shift / SCALE).astype(np.float32)
        if self.clutter:
            gains = exposure(random) * texture(thumbnails(other, self.thumbnail), TEXTURED, random)
            seen = shifted(lit(seen, gains), shift, 1)
            colours = lit(colours, gains[rows * len(gains) // size[1], columns * gains.shape[1] // size[0]])
            small = shifted(small, shift, 0)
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


def _any_within(mask: Mask, size: Size) -> Mask:
    return np.asarray(Image.fromarray(mask.astype(np.float32)).resize(size, Image.Resampling.BOX)) > 0


def _cells(small: Mask) -> Mask:
    padded = np.pad(small, [(0, -side % CELL) for side in small.shape])
    return np.asarray(padded.reshape(len(padded) // CELL, CELL, -1, CELL).any((1, 3)))


def _enlarged(cells: Mask, size: Size, thumbnail: Size) -> Mask:
    across, down = (np.arange(side) * seen // (side * CELL) for side, seen in zip(size, thumbnail, strict=True))
    return cells[:, across][down]
