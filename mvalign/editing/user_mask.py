"""A mask that the user draws, outside which no edit reaches."""

import numpy as np
from PIL import Image

from mvalign.contrasts.contrast import Pixels
from mvalign.contrasts.pictures import Picture, Source, open_picture
from mvalign.contrasts.pictures.scaling import Mask
from mvalign.errors import InputError

PROPORTIONS = 0.02
"""By how much a mask's may differ from the picture's."""
ALIKE = 16
"""Colours this close, of 255, count as the same."""


def opened(source: Source | None, picture: Picture) -> Mask | None:
    """At the picture's size: true where the edit may reach."""
    if source is None:
        return None
    if isinstance(source, np.ndarray) and source.dtype == bool:
        source = source.astype(np.uint8) * 255
    mask = open_picture(source)
    (width, height), (own_width, own_height) = picture.size, mask.size
    if abs(own_width * height / (own_height * width) - 1) > PROPORTIONS:
        raise InputError(
            f"The mask is {own_width} x {own_height}, and {picture.name} is {width} x {height}. "
            "Give one of the picture's proportions."
        )
    if "A" in mask.image.getbands() and np.asarray(mask.image.getchannel("A")).min() < 255 - ALIKE:
        marked = _marked_with_alpha(mask, picture)
    else:
        marked = _white(mask.pixels)
    if not marked.any():
        raise InputError("The mask has no white pixel, so nothing could change. Paint white where the edit may reach.")
    return np.asarray(Image.fromarray(marked).resize(picture.size, Image.Resampling.NEAREST))


def _white(colours: Pixels) -> Mask:
    return np.asarray(Image.fromarray(colours).convert("L")) > 127


def _marked_with_alpha(mask: Picture, picture: Picture) -> Mask:
    """ComfyUI and an eraser mark the region by a hole in the picture. A brush marks it by paint on an empty layer."""
    layer = np.asarray(mask.image.convert("RGBA"))
    colours = layer[..., :3]
    alpha = layer[..., 3].astype(int)
    opaque = alpha > (alpha.min() + alpha.max()) / 2
    if not opaque.any():
        raise InputError("The mask is transparent all over, so it marks nothing. Paint where the edit may reach.")
    paint = colours[opaque].astype(int)
    edge = np.concatenate([opaque[0], opaque[-1], opaque[:, 0], opaque[:, -1]]).mean()
    is_sheet = edge > 0.75
    is_plain = paint.std(axis=0).max() < ALIKE

    under = np.asarray(picture.image.convert("RGB").resize(mask.size))[opaque]
    if np.abs(paint - under).mean() < ALIKE / 2 and (is_sheet or not is_plain):
        return ~opaque
    black = paint.max(axis=1) < ALIKE
    white = paint.min(axis=1) > 255 - ALIKE
    if white.any() and (black | white).mean() > 0.75:
        return opaque & _white(colours)
    if black.all() and is_sheet:
        return ~opaque
    if edge < 0.25 or (is_plain and not black.all() and not is_sheet):
        return opaque
    raise InputError(
        f"Either the transparent or the opaque part of the mask could be meant for {picture.name}. "
        "Save it white where the edit may reach, and black elsewhere."
    )


def confined(picture: Picture, edited: Image.Image, allowed: Mask) -> Image.Image:
    """The edit where it is allowed, and elsewhere the original bit for bit."""
    values = np.array(picture.image)
    values[allowed] = np.asarray(edited)[allowed]
    result = Image.frombytes(edited.mode, edited.size, values.tobytes())
    result.info = dict(edited.info)
    return result
