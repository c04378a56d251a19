"""Changes to both worlds of a pair that leave every variable as it is. Pictures lead with the world.

Nothing is flipped, turned or scaled, as that would change a direction or a size.
"""

import numpy as np
from numpy.typing import NDArray

from mvalign.contrasts.contrast import ContrastSource, Pixels
from mvalign.contrasts.noise import changed_pixels
from mvalign.contrasts.pictures.scaling import Mask

EXPOSURE, TINT = 0.1, 0.04
TEXTURE, TEXTURE_COLOUR = 0.7, 0.4
"""The most of another picture's contrast that a texture has, and how much of that its colours keep."""
BLOTS = 3
BORROWED_CONTRASTS = 10_000
Floats = NDArray[np.float32]


def borrowed(source: ContrastSource, random: np.random.Generator) -> Pixels:
    """Two worlds of any contrast."""
    worlds = source[int(random.integers(min(len(source), BORROWED_CONTRASTS)))].worlds
    return np.stack([worlds[0].picture, worlds[-1].picture])


def exposure(random: np.random.Generator) -> Floats:
    """A gain for each channel."""
    return np.exp(random.uniform(-EXPOSURE, EXPOSURE) + random.uniform(-TINT, TINT, 3)).astype(np.float32)


def texture(other: Pixels, chance: float, random: np.random.Generator) -> Floats:
    """A gain for each pixel, from another pair. Shadows and shading show through it, as through a new backdrop."""
    if random.random() >= chance:
        return np.ones((1, 1, 3), np.float32)
    brighter = np.maximum(*other)[:: random.choice([1, -1]), :: random.choice([1, -1]), random.permutation(3)]
    logs = np.log(np.roll(brighter, random.integers(brighter.shape[:2]), (0, 1)) + np.float32(25))
    grey = logs @ np.full((3, 1), 1 / 3, np.float32)
    logs = TEXTURE_COLOUR * logs + (1 - TEXTURE_COLOUR) * grey
    return np.exp(TEXTURE * random.random() * (logs - logs.mean((0, 1))))


def lit(pictures: Pixels, gains: Floats) -> Pixels:
    return np.minimum(pictures * gains + 0.5, 255).astype(np.uint8)


def blotted(pictures: Pixels, spared: Mask, random: np.random.Generator) -> Pixels:
    """With shaded ellipses of any colour: things that no variable is about."""
    pictures, shape = pictures.copy(), np.array(spared.shape)
    for _ in range(random.integers(BLOTS + 1)):
        centre = random.random(2) * shape
        radii = (0.05 + 0.35 * random.random() ** 2) * shape.min() * random.lognormal(0, 0.2, 2)
        low, high = np.clip([centre - radii, centre + radii + 1], 0, shape).astype(int)
        box = tuple(map(slice, low, high))
        y, x = ((np.ogrid[box][axis] - centre[axis]) / radii[axis] for axis in (0, 1))
        cover = ((1 - np.hypot(y, x)) * radii[0]).clip(0, 1) * ~spared[box] * random.random() ** 0.5
        shading = (1 + random.normal(0, 0.3) * y + random.normal(0, 0.3) * x).clip(0.1)
        paint = np.minimum(shading[..., None] * random.uniform(0, 255, 3), 255)
        pictures[:, *box] = pictures[:, *box] + cover[..., None] * (paint - pictures[:, *box]) + 0.5
    return pictures


def cluttered(pictures: Pixels, spared: Mask, other: Pixels, tolerance: int, random: np.random.Generator) -> Pixels:
    """With patches of what stays in another pair."""
    pictures, shape = pictures.copy(), np.array(spared.shape)
    for _ in range(random.integers(4)):
        extent = np.maximum((shape * random.uniform(0.15, 0.5, 2)).astype(int), 1)
        there, here = (tuple(map(slice, at, at + extent)) for at in random.integers(shape - extent + 1, size=(2, 2)))
        free = ~(spared[here] | changed_pixels(other[:, *there], tolerance))
        np.copyto(pictures[:, *here], other[0][there][..., random.permutation(3)], where=free[..., None])
    return pictures


def shifted(array: NDArray, shift: NDArray, rows_axis: int) -> NDArray:
    """By (x, y) pixels. What comes into view repeats the edge."""
    for axis, step in (rows_axis + 1, shift[0]), (rows_axis, shift[1]):
        array = array.take(np.arange(array.shape[axis]) - step, axis, mode="clip")
    return array
