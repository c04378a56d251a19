"""A mask that the user draws, outside which no edit reaches."""

import numpy as np
from PIL import Image

from mvalign.contrasts.pictures import Picture, Source, open_picture
from mvalign.contrasts.pictures.scaling import Mask
from mvalign.errors import InputError

PROPORTIONS = 0.02
"""By how much a mask's may differ from the picture's."""


def opened(source: Source | None, picture: Picture) -> Mask | None:
    """At the picture's size: true where the mask is nearer to white than to black, and not transparent."""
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
    white = np.asarray(Image.fromarray(mask.pixels).convert("L")) > 127
    if "A" in mask.image.getbands():
        white &= np.asarray(mask.image.getchannel("A")) > 127
    if not white.any():
        raise InputError("The mask has no white pixel, so nothing could change. Paint white where the edit may reach.")
    return np.asarray(Image.fromarray(white).resize(picture.size, Image.Resampling.NEAREST))


def confined(picture: Picture, edited: Image.Image, allowed: Mask) -> Image.Image:
    """The edit where it is allowed, and elsewhere the original bit for bit."""
    values = np.array(picture.image)
    values[allowed] = np.asarray(edited)[allowed]
    result = Image.frombytes(edited.mode, edited.size, values.tobytes())
    result.info = dict(edited.info)
    return result
