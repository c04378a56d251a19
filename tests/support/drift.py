"""True counterfactuals on photographs, and what other people's editors do to them."""

import functools
import io
from typing import NamedTuple

import cv2
import numpy as np
import skimage.data
from PIL import Image


class Scene(NamedTuple):
    factual: np.ndarray
    truth: np.ndarray
    shadow: np.ndarray | None = None
    """The pixels that only a faint shadow changes."""


@functools.cache
def photograph(name):
    pixels = getattr(skimage.data, name)()
    return Image.fromarray(pixels[0] if isinstance(pixels, tuple) else pixels).convert("RGB")


def patch(name, random, size):
    whole = photograph(name)
    scale = random.uniform(0.55, 1) * min(np.divide(whole.size, size))
    extent = np.multiply(size, scale)
    corner = random.uniform(0, 1, 2) * (whole.size - extent)
    return np.asarray(whole.resize(size, Image.Resampling.LANCZOS, (*corner, *(corner + extent))))


def pasted(seed, photographs=("astronaut", "rocket"), size=(256, 256)):
    """A piece of one photograph on another, with a soft shadow that takes 10% to 25% of the light."""
    random = np.random.default_rng([seed, 0])
    factual, thing = (patch(name, random, size) for name in random.choice(photographs, 2, replace=False))
    side = min(size)
    centre = random.uniform(0.35, 0.65, 2) * size
    radius = random.uniform(0.06, 0.13) * side
    lobes, turn, sun = random.integers(2, 6), *random.uniform(0, 2 * np.pi, 2)

    def depth(centre):
        """How far inside the outline each pixel is."""
        x, y = np.arange(size[0]) - centre[0], np.arange(size[1])[:, None] - centre[1]
        return radius * (1 + 0.2 * np.sin(lobes * np.arctan2(y, x) + turn)) - np.hypot(x, y)

    cover = np.clip(depth(centre) + 0.5, 0, 1)[..., None]
    shade = np.clip(depth(centre + 1.3 * radius * np.array([np.cos(sun), np.sin(sun)])) / (0.03 * side) + 0.5, 0, 1)
    light = 1 - random.uniform(0.1, 0.25) * shade[..., None]
    truth = np.rint(cover * thing + (1 - cover) * light * factual).astype(np.uint8)
    return Scene(factual, truth, (cover[..., 0] == 0) & (truth != factual).any(-1))


def moved(pixels, shift=(0, 0), scale=(1, 1)):
    """Scaled about the centre and shifted, with mirrored borders."""
    size = pixels.shape[1::-1]
    centre = np.subtract(size, 1) / 2
    matrix = np.column_stack([np.diag(scale), centre * np.subtract(1, scale) + shift])
    return cv2.warpAffine(pixels, matrix, size, flags=cv2.INTER_LANCZOS4, borderMode=cv2.BORDER_REFLECT)


def tinted(pixels, random):
    """Gamma and saturation within 5%, and for each channel a gain within 6% and an offset within 6 levels."""
    colours = 255 * (pixels / 255) ** random.uniform(0.95, 1.05)
    grey = colours.mean(-1, keepdims=True)
    colours = grey + random.uniform(0.95, 1.05) * (colours - grey)
    return np.rint(colours * random.uniform(0.94, 1.06, 3) + random.uniform(-6, 6, 3)).clip(0, 255).astype(np.uint8)


def compressed(pixels, quality):
    """With chroma at half the resolution, as most JPEGs have."""
    Image.fromarray(pixels).save(content := io.BytesIO(), "JPEG", quality=int(quality))
    return np.asarray(Image.open(content))


def spoilt(pixels, seed, faults=("shift", "scale", "tint"), vae=None):
    """A seed gives each fault the same strength, whichever others there are."""
    random = np.random.default_rng([seed, 1])
    shift, scale, quality = random.uniform(-8, 8, 2), random.uniform(0.97, 1.03, 2), random.integers(75, 96)
    pixels = moved(pixels, shift if "shift" in faults else (0, 0), scale if "scale" in faults else (1, 1))
    if "VAE" in faults:
        pixels = vae(pixels)
    if "tint" in faults:
        pixels = tinted(pixels, random)
    if "JPEG" in faults:
        pixels = compressed(pixels, quality)
    return pixels
