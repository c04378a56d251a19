"""Saving a clip as an animation or a video."""

import io
import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import Image

from mvalign import files
from mvalign.contrasts.clips import video
from mvalign.contrasts.clips.reading import CLIP_SUFFIXES
from mvalign.contrasts.clips.timing import Durations
from mvalign.contrasts.pictures.formats import check_file_path, kept_metadata
from mvalign.contrasts.pictures.modes import flattened
from mvalign.errors import InputError, require

log = logging.getLogger(__name__)

Frames = Sequence[Image.Image] | np.ndarray


def check_clip_path(path: Path) -> None:
    """Refuse a path that `save_clip` could not write to."""
    check_file_path(path)
    if path.suffix.lower() not in CLIP_SUFFIXES:
        raise InputError(f"{path} cannot hold a clip. End it in .png, .webp, .gif, .mp4, .mov, .webm or .mkv.")
    if path.suffix.lower() in video.FORMATS:
        require("clips", "A video", "av")


def save_clip(frames: Frames, durations: Durations, path: str | os.PathLike[str], sound: Path | None = None) -> None:
    """Whole or not at all, in the format that the suffix names. A video gets the sound of the video `sound`."""
    path = Path(path)
    check_clip_path(path)
    suffix = path.suffix.lower()
    images = [Image.fromarray(frame) if isinstance(frame, np.ndarray) else frame for frame in frames]
    try:
        with files.atomic(path, suffix=False) as scratch:
            if suffix in video.FORMATS:
                video.write([flattened(image) for image in images], durations, scratch, suffix, sound)
            else:
                write_animation(images, durations, scratch, suffix)
    except InputError:
        raise
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot write {path}: {getattr(error, 'strerror', None) or error}.") from None
    if sound and suffix not in video.FORMATS:
        log.warning("%s cannot hold sound. Write a video to keep any.", path)


def animated_png(images: Sequence[Image.Image], durations: Durations) -> bytes:
    file = io.BytesIO()
    write_animation(images, durations, file, ".png")
    return file.getvalue()


def write_animation(images: Sequence[Image.Image], durations: Durations, file: Path | IO[bytes], suffix: str) -> None:
    """PNG and WebP are lossless. So is a GIF of at most 256 colours."""
    mode = "RGBA" if any(image.has_transparency_data for image in images) else "RGB"
    options: dict[str, Any] = {"format": "PNG", **kept_metadata(images[0])}
    images = [image.convert(mode) if mode == "RGBA" else Image.fromarray(flattened(image)) for image in images]
    step = 1
    if suffix == ".webp":
        options |= {"format": "WEBP", "lossless": True, "exact": True}
    elif suffix == ".gif":
        options, step = {"format": "GIF", "disposal": 2 if mode == "RGBA" else 1}, 10
        images = images if mode == "RGBA" else _in_one_palette(images)
    # The ends are rounded, and not the durations, so that the errors do not add up.
    milliseconds = np.diff(step * np.rint(np.cumsum([0, *durations]) * 1000 / step)).astype(int).tolist()
    images[0].save(file, save_all=True, append_images=images[1:], duration=milliseconds, loop=0, **options)


def _in_one_palette(images: Sequence[Image.Image]) -> list[Image.Image]:
    """With a palette for each frame, what stands still would flicker."""
    tall = Image.fromarray(np.concatenate([np.asarray(image) for image in images])).quantize()
    width, height = images[0].size
    return [tall.crop((0, top, width, top + height)) for top in range(0, tall.height, height)]
