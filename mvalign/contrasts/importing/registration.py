"""Bringing the pictures of a pair to one size, so that what the edit left alone lies in the same place in both."""

from typing import NamedTuple

import numpy as np
from PIL import Image, ImageChops, ImageOps

KERNELS = [Image.Resampling[name] for name in ("LANCZOS", "BICUBIC", "BILINEAR", "BOX", "NEAREST")]
EXACT_SHARE = 0.25
"""Two pictures went through the same scaling if this share of their pixels is equal."""
VISIBLE = 24


class Registered(NamedTuple):
    pictures: list[Image.Image]
    how: str
    """What the edited picture was taken for: a `scaled` or a `cropped` copy."""
    exact: bool
    """False where they still differ a little everywhere."""


def registered(pictures: list[Image.Image]) -> Registered:
    """Editors scale or crop what they are given. The original is put through whichever explains the edit best."""
    if len(pictures) > 2:
        return Registered([picture.resize(pictures[0].size, KERNELS[0]) for picture in pictures], "scaled", False)
    before, after = pictures
    guesses = [("scaled", before.resize(after.size, kernel)) for kernel in KERNELS]
    if abs(before.width * after.height / before.height - after.width) > 1:
        guesses += [("cropped", ImageOps.fit(before, after.size, kernel)) for kernel in KERNELS]
    how, guess = min(guesses, key=lambda guess: _differences(guess[1], after).clip(max=VISIBLE).mean())
    exact = bool((_differences(guess, after) == 0).mean() >= EXACT_SHARE)
    if how == "cropped":
        return Registered([guess, after], how, exact)
    return Registered([picture.resize(before.size, KERNELS[0]) for picture in (guess, after)], how, exact)


def loses_the_edit(whole: list[Image.Image], size: tuple[int, int]) -> bool:
    """Whether most of what changes in a pair lies outside its central crop to the proportions of `size`."""
    changed = _differences(whole[0], whole[-1]) > VISIBLE
    height, width = changed.shape
    scale = min(width / size[0], height / size[1])
    left, top = round((width - scale * size[0]) / 2), round((height - scale * size[1]) / 2)
    return bool(2 * changed[top : height - top, left : width - left].sum() < changed.sum())


def _differences(first: Image.Image, second: Image.Image) -> np.ndarray:
    """Each pixel's largest, in any channel."""
    red, green, blue = ImageChops.difference(first, second).split()
    return np.asarray(ImageChops.lighter(ImageChops.lighter(red, green), blue))
