"""Pictures as people have them, into a model and back: any size, mode, orientation and common format."""

import io
import logging
import os
import re
import struct
import threading
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from mvalign import files
from mvalign.contrasts.contrast import Pixels
from mvalign.contrasts.scaling import Mask, Size, fit, paste
from mvalign.errors import InputError

__all__ = ["PICTURE_SUFFIXES", "Picture", "check_picture_path", "fit", "open_picture", "save_picture"]

logger = logging.getLogger(__name__)

MAX_PIXELS = 64_000_000
BACKDROP = 128
"""The grey that a model sees where a picture is transparent."""

# The modes that each format holds. Any other is brought to the nearest of them.
_COLOUR, _ALPHA = ("L", "RGB"), ("L", "RGB", "LA", "RGBA")
_MODES = {
    "PNG": (*_ALPHA, "I;16"),
    "JPEG": (*_COLOUR, "CMYK"),
    "WEBP": ("RGB", "RGBA"),
    "TIFF": (*_ALPHA, "I;16", "F", "CMYK"),
    "BMP": _COLOUR,
    "GIF": ("L", "RGB", "RGBA"),
    "AVIF": ("RGB", "RGBA"),
    "PPM": (*_COLOUR, "I;16"),
    "TGA": _ALPHA,
}
_FORMATS = {f".{name.lower()}": name for name in _MODES} | {".jpg": "JPEG", ".tif": "TIFF", ".pgm": "PPM"}
_OPTIONS: dict[str, dict] = {
    "JPEG": {"quality": 95, "subsampling": 0},
    "WEBP": {"lossless": True, "exact": True},
    "AVIF": {"quality": 95, "subsampling": "4:4:4"},
}
_READ = (*_MODES, "JPEG2000", "QOI", "ICO")
_DAMAGE = (OSError, SyntaxError, ValueError, EOFError, IndexError, RuntimeError, struct.error)
_WARNING_FILTERS = threading.Lock()
PICTURE_SUFFIXES = frozenset(_FORMATS) | {".jfif", ".jp2", ".qoi"}

Source = str | os.PathLike[str] | Image.Image | np.ndarray


@dataclass(frozen=True, eq=False)
class Picture:
    """`pixels` is what a model sees, in 8-bit RGB. `image` is the upright original, in its own depth and channels."""

    pixels: Pixels
    image: Image.Image
    name: str
    lossy: bool = False
    _lost_depth: bool = False

    @property
    def size(self) -> Size:
        return self.image.size

    def restored(self, edited: Pixels, mask: Mask) -> tuple[Image.Image, Mask]:
        """An edit at a model's size, put back: the original bit for bit outside the mask that is returned."""
        mask = np.asarray(mask, dtype=bool)
        if not mask.any():
            return self.image.copy(), np.zeros(self.pixels.shape[:2], dtype=bool)
        if self._lost_depth:
            logger.warning("%s has 16 bits a colour channel. The result has the upper 8 bits.", self.name)
        drawn, reached = paste(self.pixels, edited, mask)
        values = np.array(self.image)
        values[reached] = np.asarray(_like(self.image, drawn, reached))[reached]
        result = Image.frombytes(self.image.mode, self.size, values.tobytes())
        result.info = dict(self.image.info)
        return result, reached


def open_picture(source: Source) -> Picture:
    """Read a file, a PIL image or an array (uint8, uint16, or floats from 0 to 1; channels last)."""
    if isinstance(source, np.ndarray):
        source = _from_array(source)
    if isinstance(source, Image.Image):
        return _decode(source, str(getattr(source, "filename", "") or "The picture"))
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"A picture is a path, a PIL image or an array, not {type(source).__name__}.")
    path = Path(source)
    if not path.is_file():
        raise InputError(f"{path} is not a picture file." if path.exists() else f"{path} does not exist.")
    return read_picture(path, str(path))


def read_picture(content: Path | bytes, name: str) -> Picture:
    """Decode a file or its bytes. Errors call it `name`."""
    try:
        with io.BytesIO(content) if isinstance(content, bytes) else content.open("rb") as file:
            head = file.read(4096)
            with _WARNING_FILTERS, warnings.catch_warnings():
                # Pillow warns of sizes that are refused below, and of odd metadata that is not used.
                warnings.simplefilter("ignore")
                Image.preinit()
                image = Image.open(file, formats=_READ)
            return _decode(image, name, lossless_webp=b"VP8L" in head)
    except InputError:
        raise
    except Image.DecompressionBombError:
        raise _too_large(name) from None
    except UnidentifiedImageError:
        fault = "is not a picture in a known format" if head else "is empty"
        raise InputError(f"{name} {fault}. Use PNG, JPEG, WebP, TIFF, BMP, GIF or AVIF.") from None
    except _DAMAGE as error:
        raise InputError(f"{name} cannot be read as a picture: {error}.") from None


def _too_large(name: str) -> InputError:
    return InputError(f"{name} is too large: the limit is {MAX_PIXELS // 10**6} megapixels. Scale it down.")


def _decode(image: Image.Image, name: str, *, lossless_webp: bool = False) -> Picture:
    if image.width * image.height > MAX_PIXELS:
        raise _too_large(name)
    if not (image.width and image.height):
        raise InputError(f"{name} has no pixels.")
    lossy = image.format in ("JPEG", "MPO", "AVIF", "JPEG2000") or (image.format == "WEBP" and not lossless_webp)
    # Pillow has no mode for 16-bit colour. Only its plan for decoding the file shows that it drops the lower bits.
    deep = len(image.getbands()) > 1 and bool(re.search(";16[BLN]", str(getattr(image, "tile", ""))))
    try:
        image.load()
        image = _in_working_mode(ImageOps.exif_transpose(image))
    except _DAMAGE as error:
        raise InputError(f"{name} is damaged: {error}.") from None
    # Other metadata would describe the original, and wrongly the edit.
    image.info = {key: image.info[key] for key in ("icc_profile", "dpi") if image.info.get(key)}
    return Picture(_flattened(image), image, name, lossy, deep)


def _from_array(array: np.ndarray) -> Image.Image:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if not (array.size and (array.ndim == 2 or (array.ndim == 3 and array.shape[2] <= 4))):
        raise InputError(
            f"A picture array has the shape (height, width) or (height, width, 3 or 4), not {array.shape}."
        )
    if array.dtype == np.uint8 or (array.dtype == np.uint16 and array.ndim == 2):
        return Image.fromarray(array)
    white = 65535 if array.dtype == np.uint16 else 1 if array.dtype.kind in "fb" else 255
    if array.dtype.kind not in "fbiu" or not (array.min() >= 0 and array.max() <= white):
        raise InputError(f"A picture array of {array.dtype} holds values from 0 to {white}. Convert it to uint8.")
    return Image.fromarray(np.rint(array * (255 / white)).astype(np.uint8))


def _in_working_mode(image: Image.Image) -> Image.Image:
    """The picture in a mode that holds both its own pixels and new colours: L, LA, RGB, RGBA, CMYK, I;16 or F."""
    if image.mode.startswith("I"):
        deep = Image.fromarray(np.asarray(image).clip(0, 65535).astype(np.uint16))
        deep.info = image.info
        return deep
    if image.mode == "CMYK" and image.info.get("icc_profile"):
        return _in_srgb(image)
    if image.mode in ("CMYK", "F"):
        return image
    mode = ("L" if image.mode in ("1", "L", "LA", "La") else "RGB") + "A" * image.has_transparency_data
    return image if image.mode == mode else image.convert(mode)


def _in_srgb(image: Image.Image) -> Image.Image:
    """Inks mean colours only through their profile."""
    from PIL import ImageCms

    try:
        profile = io.BytesIO(image.info["icc_profile"])
        return ImageCms.profileToProfile(image, profile, ImageCms.createProfile("sRGB"), outputMode="RGB") or image
    except ImageCms.PyCMSError:
        return image


def _white(image: Image.Image) -> float:
    """The value of white in a deep grey picture."""
    if image.mode == "I;16":
        return 65535
    brightest = np.nan_to_num(np.asarray(image)).max()
    return 1 if brightest <= 1 else 255 if brightest <= 255 else 65535


def _eight_bit(image: Image.Image) -> Image.Image:
    if image.mode not in ("I;16", "F"):
        return image
    values = np.nan_to_num(np.asarray(image, dtype=np.float32)) * (255 / _white(image))
    return Image.fromarray(np.rint(values.clip(0, 255)).astype(np.uint8))


def _flattened(image: Image.Image) -> Pixels:
    if image.mode in ("LA", "RGBA"):
        image = Image.alpha_composite(Image.new("RGBA", image.size, (BACKDROP,) * 3), image.convert("RGBA"))
    return np.array(image if image.mode == "RGB" else _eight_bit(image).convert("RGB"))


def _like(original: Image.Image, drawn: Pixels, reached: Mask) -> Image.Image:
    """A flattened 8-bit edit in the original's mode."""
    if original.mode in ("LA", "RGBA"):
        alpha = _outline(np.asarray(original.getchannel("A")), drawn, reached)
        lifted = drawn.copy()
        opacity = np.maximum(alpha[reached], 1)[:, None] / 255
        lifted[reached] = np.rint(BACKDROP + (drawn[reached].astype(float) - BACKDROP) / opacity).clip(0, 255)
        return Image.fromarray(np.dstack([lifted, alpha])).convert(original.mode)
    if original.mode in ("I;16", "F"):
        grey = np.asarray(Image.fromarray(drawn).convert("L"), dtype=np.float32) * (_white(original) / 255)
        return Image.fromarray(grey.astype(np.asarray(original).dtype))
    return Image.fromarray(drawn).convert(original.mode)


def _outline(alpha: np.ndarray, drawn: Pixels, reached: Mask) -> np.ndarray:
    """The alpha after an edit. It changes only along a cut-out: what is drawn on nothing shows, what is erased goes."""
    clear = alpha == 0
    if not clear.any():
        return alpha
    rows, columns = (np.flatnonzero(reached.any(axis=axis)) for axis in (1, 0))
    box = np.s_[max(rows[0] - 1, 0) : rows[-1] + 2, max(columns[0] - 1, 0) : columns[-1] + 2]
    blank = (np.abs(drawn[box].astype(np.int16) - BACKDROP) <= 12).all(axis=-1)
    alpha = alpha.copy()
    alpha[box][reached[box] & clear[box] & ~blank] = 255
    alpha[box][_flood(alpha[box] == 0, reached[box] & blank)] = 0
    return alpha


def _flood(start: Mask, allowed: Mask) -> Mask:
    """What `start` reaches through `allowed`. Each pass fills whole runs, along the rows and then the columns."""
    allowed = allowed | start
    while True:
        before = start.sum()
        for _ in range(2):
            runs = np.cumsum(np.pad(~allowed, ((0, 0), (1, 0)), constant_values=True)).reshape(len(start), -1)[:, 1:]
            start, allowed = (allowed & np.isin(runs, runs[start])).T, allowed.T
        if start.sum() == before:
            return start


def check_picture_path(path: str | os.PathLike[str]) -> None:
    """Refuse a path that `save_picture` could not write to."""
    path = Path(path)
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file, such as {path / 'edited.png'}.")
    if path.suffix.lower() not in _FORMATS:
        raise InputError(f"Cannot tell a picture format from the name {path}. End it in .png, .jpg, .webp or .tif.")
    if obstacle := next((parent for parent in path.parents if parent.is_file()), None):
        raise InputError(f"Cannot write {path}: {obstacle} is a file, not a folder.")


def save_picture(image: Image.Image | np.ndarray, path: str | os.PathLike[str]) -> None:
    """Write a picture whole or not at all, as faithfully as the format that its suffix names allows."""
    path = Path(path)
    check_picture_path(path)
    format_ = _FORMATS[path.suffix.lower()]
    image = _in_working_mode(_from_array(image) if isinstance(image, np.ndarray) else image)
    kept = {key: image.info[key] for key in ("icc_profile", "dpi") if image.info.get(key)}
    if image.mode not in _MODES[format_]:
        kept.pop("icc_profile", None)
        image = _nearest_mode(image, _MODES[format_], path)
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
        return Image.fromarray(_flattened(image))
    if image.mode in ("I;16", "F"):
        logger.warning("%s holds 8 bits a pixel. Write a .tif to keep the depth.", path)
        image = _eight_bit(image)
    return image if image.mode in modes else image.convert("RGB")
