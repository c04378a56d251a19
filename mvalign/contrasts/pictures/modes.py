"""Between Pillow's modes (grey, deep, with alpha, CMYK) and the 8-bit RGB that a model sees."""

import io

import numpy as np
from PIL import Image, ImageCms

from mvalign.contrasts.contrast import Pixels
from mvalign.contrasts.pictures.scaling import Mask
from mvalign.errors import InputError

BACKDROP = 128
"""The grey that a model sees where a picture is transparent."""

DEEP = ("I;16", "I", "F")
"""The modes of grey with more than 8 bits."""


def from_array(array: np.ndarray) -> Image.Image:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if not (array.size and (array.ndim == 2 or (array.ndim == 3 and array.shape[2] <= 4))):
        raise InputError(
            f"A picture array has the shape (height, width) or (height, width, 3 or 4), not {array.shape}."
        )
    if array.dtype == np.uint8 or (array.dtype == np.uint16 and array.ndim == 2):
        return Image.fromarray(array)
    white = 255
    if array.dtype == np.uint16:
        white = 65535
    elif array.dtype.kind in "fb":
        white = 1
    if array.dtype.kind not in "fbiu" or not (array.min() >= 0 and array.max() <= white):
        raise InputError(f"A picture array of {array.dtype} holds values from 0 to {white}. Convert it to uint8.")
    return Image.fromarray(np.rint(array * (255 / white)).astype(np.uint8))


def in_working_mode(image: Image.Image) -> Image.Image:
    """The picture in a mode that holds both its own pixels and new colours: L, LA, RGB, RGBA, CMYK, I;16, I or F."""
    if image.mode.startswith("I;16") or (image.mode == "I" and image.format == "PPM"):
        deep = Image.fromarray(np.asarray(image).astype(np.uint16))
        deep.info = image.info
        return deep
    if image.mode == "CMYK" and image.info.get("icc_profile"):
        return in_profile(image, image.info["icc_profile"])  # Inks mean colours only through their profile.
    if image.mode in ("CMYK", "I", "F"):
        return image
    mode = "L" if image.mode in ("1", "L", "LA", "La") else "RGB"
    if image.has_transparency_data:
        mode += "A"
    return image if image.mode == mode else image.convert(mode)


def in_profile(image: Image.Image, own: bytes | None, other: bytes | None = None) -> Image.Image:
    """As RGB in another colour profile. None stands for sRGB, and a profile that cannot be used changes nothing."""
    source, target = (io.BytesIO(profile) if profile else ImageCms.createProfile("sRGB") for profile in (own, other))
    try:
        return ImageCms.profileToProfile(image, source, target, outputMode="RGB") or image
    except ImageCms.PyCMSError:
        return image


def _white(image: Image.Image) -> int:
    """The value of white in a deep grey picture. 32 bits are seldom all used, so the brightest pixel tells."""
    values = np.nan_to_num(np.asarray(image), posinf=0, neginf=0)
    for white in {"I;16": [65535], "I": [255, 65535], "F": [1, 255, 65535]}[image.mode]:
        if np.abs(values).max() <= white:
            return white
    raise ValueError("its values pass 65535, so that white is unknown. Scale them to 16 bits, or from 0 to 1")


def eight_bit(image: Image.Image) -> Image.Image:
    if image.mode not in DEEP:
        return image
    values = np.nan_to_num(np.asarray(image, dtype=np.float32)) * (255 / _white(image))
    return Image.fromarray(np.rint(values.clip(0, 255)).astype(np.uint8))


def flattened(image: Image.Image) -> Pixels:
    if image.mode in ("LA", "RGBA"):
        image = Image.alpha_composite(Image.new("RGBA", image.size, (BACKDROP,) * 3), image.convert("RGBA"))
    if image.mode != "RGB":
        image = eight_bit(image).convert("RGB")
    return np.array(image)


def in_mode_of(original: Image.Image, drawn: Pixels, reached: Mask) -> Image.Image:
    """A flattened 8-bit edit in the original's mode."""
    if original.mode in ("LA", "RGBA"):
        alpha = _outline(np.asarray(original.getchannel("A")), drawn, reached)
        lifted = drawn.copy()
        opacity = np.maximum(alpha[reached], 1)[:, None] / 255
        lifted[reached] = np.rint(BACKDROP + (drawn[reached].astype(float) - BACKDROP) / opacity).clip(0, 255)
        return Image.fromarray(np.dstack([lifted, alpha])).convert(original.mode)
    if original.mode in DEEP:
        grey = np.asarray(Image.fromarray(drawn).convert("L"), dtype=np.float32) * (_white(original) / 255)
        return Image.fromarray(grey.astype(np.asarray(original).dtype))
    return Image.fromarray(drawn).convert(original.mode)


def _outline(alpha: np.ndarray, drawn: Pixels, reached: Mask) -> np.ndarray:
    """The alpha after an edit. It changes only along a cut-out: what is drawn on nothing shows, what is erased goes."""
    clear = alpha == 0
    if not clear.any():
        return alpha
    from scipy.ndimage import binary_propagation

    rows, columns = np.flatnonzero(reached.any(axis=1)), np.flatnonzero(reached.any(axis=0))
    box = np.s_[max(rows[0] - 1, 0) : rows[-1] + 2, max(columns[0] - 1, 0) : columns[-1] + 2]
    blank = (np.abs(drawn[box].astype(np.int16) - BACKDROP) <= 12).all(axis=-1)
    alpha = alpha.copy()
    alpha[box][reached[box] & clear[box] & ~blank] = 255
    erased = binary_propagation(alpha[box] == 0, mask=reached[box] & blank)
    alpha[box][erased] = 0
    return alpha
