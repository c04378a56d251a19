"""Opening a picture for a model, and putting an edit back into it."""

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
from PIL.TiffImagePlugin import TiffImageFile
from pillow_heif import register_heif_opener

from mvalign.contrasts.contrast import Pixels
from mvalign.contrasts.pictures.formats import MODES, kept_metadata
from mvalign.contrasts.pictures.modes import flattened, from_array, in_mode_of, in_working_mode
from mvalign.contrasts.pictures.scaling import Mask, Size, paste
from mvalign.errors import InputError

logger = logging.getLogger(__name__)
register_heif_opener()

MAX_PIXELS = 64_000_000
_READ = (*MODES, "JPEG2000", "QOI", "ICO", "HEIF")
DAMAGE = (OSError, SyntaxError, ValueError, EOFError, IndexError, RuntimeError, TypeError, struct.error)
_SUBFILE_TYPE = 254
_THUMBNAIL_OR_MASK = 0b101
_WARNING_FILTERS = threading.Lock()
Source = str | os.PathLike[str] | Image.Image | np.ndarray


@dataclass(frozen=True, eq=False)
class Picture:
    """`pixels` is what a model sees, in 8-bit RGB. `image` is the upright original, in its own depth and channels."""

    pixels: Pixels
    image: Image.Image
    name: str
    lossy: bool = False
    _lost_depth: bool = False
    format: str | None = None
    """Pillow's name for the format of its file."""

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
        values[reached] = np.asarray(in_mode_of(self.image, drawn, reached))[reached]
        result = Image.frombytes(self.image.mode, self.size, values.tobytes())
        result.info = dict(self.image.info)
        return result, reached


def open_picture(source: Source) -> Picture:
    """Read a file, a PIL image or an array (uint8, uint16, or floats from 0 to 1; channels last)."""
    if isinstance(source, np.ndarray):
        source = from_array(source)
    if isinstance(source, Image.Image):
        return _decode(source, str(getattr(source, "filename", "") or "The picture"))
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"A picture is a path, a PIL image or an array, not {type(source).__name__}.")
    path = Path(source)
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if not path.is_file():
        raise InputError(f"{path} is not a picture file.")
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
            # Pillow does not tell which of WebP's two codings a file has.
            return _decode(image, name, lossless_webp=b"VP8L" in head)
    except InputError:
        raise
    except Image.DecompressionBombError:
        raise _too_large(name) from None
    except UnidentifiedImageError:
        fault = "is not a picture in a known format" if head else "is empty"
        raise InputError(f"{name} {fault}. Use PNG, JPEG, WebP, TIFF, BMP, GIF, AVIF or HEIC.") from None
    except DAMAGE as error:
        if isinstance(content, Path) and content.is_symlink() and not content.exists():
            raise InputError(f"{content} is a symbolic link to {content.readlink()}, which does not exist.") from None
        raise InputError(f"{name} cannot be read as a picture: {error}.") from None


def _too_large(name: str) -> InputError:
    return InputError(f"{name} is too large: the limit is {MAX_PIXELS // 10**6} megapixels. Scale it down.")


def _has_several_frames(image: Image.Image) -> bool:
    """Not counting what comes with one picture: a phone's depth or gain map (MPO), and a TIFF's thumbnails."""
    if image.format == "MPO" or not getattr(image, "is_animated", False):
        return False
    if not isinstance(image, TiffImageFile):
        return True
    shown = image.tell()
    kinds = []
    for page in range(image.n_frames):
        image.seek(page)
        kinds.append(image.tag_v2.get(_SUBFILE_TYPE, 0))
    image.seek(shown)
    return sum(not kind & _THUMBNAIL_OR_MASK for kind in kinds) > 1


def _decode(image: Image.Image, name: str, *, lossless_webp: bool = False) -> Picture:
    if image.width * image.height > MAX_PIXELS:
        raise _too_large(name)
    if not (image.width and image.height):
        raise InputError(f"{name} has no pixels.")
    lossy = image.format in ("JPEG", "MPO", "AVIF", "HEIF", "JPEG2000") or (
        image.format == "WEBP" and not lossless_webp
    )
    # Pillow has no mode for 16-bit colour. Only its plan for decoding the file shows that it drops the lower bits.
    deep = len(image.getbands()) > 1 and bool(re.search(";16[BLN]", str(getattr(image, "tile", ""))))
    try:
        several = _has_several_frames(image)
        image.load()
        upright = ImageOps.exif_transpose(image)
    except DAMAGE as error:
        raise InputError(f"{name} is damaged: {error}.") from None
    try:
        upright.format = image.format
        upright = in_working_mode(upright)
        pixels = flattened(upright)
    except DAMAGE as error:
        raise InputError(f"{name} cannot be read as a picture: {error}.") from None
    if several:
        raise InputError(
            f"{name} is an animation, or has several pages, and all but one frame would be lost. "
            "Save the frames that you want as pictures of their own."
        )
    upright.info = kept_metadata(upright)
    return Picture(pixels, upright, name, lossy, deep, image.format)
