"""Short hashes of what pictures show, whatever their names, formats and whole-factor upscaling."""

import hashlib
from collections.abc import Iterable

import numpy as np

from mvalign.contrasts.contrast import Contrast, Pixels
from mvalign.contrasts.pictures.scaling import upscaling


def picture_digest(pixels: Pixels, factor: int | None = None) -> str:
    """`factor` is the picture's `upscaling`, if that is known already."""
    factor = factor or upscaling(pixels)
    native = np.asarray(pixels)[..., ::factor, ::factor, :]
    if native.ndim == 4:  # A file may have merged the frames that repeat.
        native = native[np.append(True, (native[1:] != native[:-1]).any((1, 2, 3)))]
        native = native[0] if len(native) == 1 else native
    return hashlib.sha256(repr(native.shape).encode() + native.tobytes()).hexdigest()[:16]


def combined(digests: Iterable[str]) -> str:
    """The digest of a contrast from those of its pictures, in any order."""
    return hashlib.sha256("".join(sorted(digests)).encode()).hexdigest()[:16]


def contrast_digest(contrast: Contrast) -> str:
    """What `ContrastFolder.digests` gives for this contrast in any folder that holds it without loss."""
    return combined(picture_digest(world.picture) for world in contrast.worlds)
