"""The file formats of pictures, and saving in them."""

import logging
import os
from pathlib import Path

import numpy as np
from PIL import Image

from mvalign import files
from mvalign.contrasts.pictures.modes import DEEP, eight_bit, flattened, from_array, in_working_mode
from mvalign.errors import InputError

logger = logging.getLogger(__name__)

# The modes that each format holds. Any other is brought to the nearest of them.
_COLOUR, _ALPHA = ("L", "RGB"), ("L", "RGB", "LA", "RGBA")
MODES = {
    "PNG": (*_ALPHA, "I;16"),
    "JPEG": (*_COLOUR, "CMYK"),
    "WEBP": ("RGB", "RGBA"),
    "TIFF": (*_ALPHA, *DEEP, "CMYK"),
    "BMP": _COLOUR,
    "GIF": ("L", "RGB", "RGBA"),
    "AVIF": ("RGB", "RGBA"),
    "PPM": (*_COLOUR, "I;16"),
    "TGA": _ALPHA,
}
_FORMATS = {f".{name.lower()}": name for name in MODES} | {".jpg": "JPEG", ".tif": "TIFF", ".pgm": "PPM"}
_OPTIONS: dict[str, dict] = {
    "JPEG": {"quality": 95, "subsampling": 0},
    "WEBP": {"lossless": True, "exact": True},
    "AVIF": {"quality": 95, "subsampling": "4:4:4"},
}
PICTURE_SUFFIXES = frozenset(_FORMATS) | {".jfif", ".jp2", ".qoi", ".heic", ".heif"}


def kept_metadata(image: Image.Image) -> dict:
    """Other metadata would describe the original, and wrongly an edit."""
    return {key: image.info[key] for key in ("icc_profile", "dpi") if image.info.get(key)}


def check_file_path(path: Path) -> None:
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file, such as {path / 'edited.png'}.")
    for parent in path.parents:
        if parent.is_file():
            raise InputError(f"Cannot write {path}: {parent} is a file, not a folder.")


def check_picture_path(path: str | os.PathLike[str]) -> None:
    """Refuse a path that `save_picture` could not write to."""
    check_file_path(Path(path))
    if Path(path).suffix.lower() not in _FORMATS:
        raise InputError(f"Cannot tell a picture format from the name {path}. End it in .png, .jpg, .webp or .tif.")


def save_picture(image: Image.Image | np.ndarray, path: str | os.PathLike[str]) -> None:
    """Write a picture whole or not at all, as faithfully as the format that its suffix names allows."""
    path = Path(path)
    check_picture_path(path)
    format_ = _FORMATS[path.suffix.lower()]
    if isinstance(image, np.ndarray):
        image = from_array(image)
    image = in_working_mode(image)
    kept = kept_metadata(image)
    if image.mode not in MODES[format_]:
        kept.pop("icc_profile", None)
        image = _nearest_mode(image, MODES[format_], path)
    try:
        with files.atomic(path) as scratch:
            image.save(scratch, format_, **kept, **_OPTIONS.get(format_, {}))
    except (OSError, ValueError, KeyError) as error:
        raise InputError(f"Cannot write {path}: {getattr(error, 'strerror', None) or error}.") from None


def _nearest_mode(image: Image.Image, modes: tuple[str, ...], path: Path) -> Image.Image:
    if image.mode in ("LA", "RGBA"):
        if "RGBA" in modes:
            return image.convert("RGBA")
        logger.warning("%s cannot hold transparency. Write a .png to keep it.", path)
        return Image.fromarray(flattened(image))
    if image.mode in DEEP:
        logger.warning("%s holds 8 bits a pixel. Write a .tif to keep the depth.", path)
        image = eight_bit(image)
    return image if image.mode in modes else image.convert("RGB")
