"""Opening a clip: an animation, a video, a folder of frames or an array."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import Image, ImageSequence

from mvalign.contrasts.clips import video
from mvalign.contrasts.clips.limits import check_extent
from mvalign.contrasts.clips.timing import Durations, repeats
from mvalign.contrasts.contrast import Pixels, Timing
from mvalign.contrasts.pictures import PICTURE_SUFFIXES, Picture, Source, open_picture, read_picture
from mvalign.contrasts.pictures.reading import DAMAGE
from mvalign.contrasts.pictures.scaling import Size
from mvalign.errors import InputError

ANIMATIONS = ("PNG", "GIF", "WEBP")
CLIP_SUFFIXES = frozenset({".png", ".apng", ".gif", ".webp", *video.FORMATS})
UNTIMED_MILLISECONDS = 100
"""For so long do browsers show a frame whose duration is 0."""


@dataclass(frozen=True, eq=False)
class Clip:
    frames: Sequence[Picture]
    durations: Durations
    name: str
    lossy: bool = False
    video: Path | None = None
    """The file, if it is a video. It has the sound."""

    @property
    def size(self) -> Size:
        return self.frames[0].size

    @cached_property
    def pixels(self) -> Pixels:
        """(frame, height, width, 3)"""
        return np.stack([frame.pixels for frame in self.frames])

    def on(self, timing: Timing, whose: str, slowest: int | None = None) -> "Clip":
        """With a frame for each of `timing`. A long one is repeated, and shares out its duration."""
        check_extent(self.name, timing.frames, *self.size)
        counts = repeats(self.durations, timing, self.name, whose, 1 if self.video else slowest)
        chosen = np.repeat(np.arange(len(counts)), counts)
        durations = (self.durations / counts)[chosen] if sum(self.durations) else np.full(len(chosen), 1 / timing.fps)
        return replace(self, frames=[self.frames[index] for index in chosen.tolist()], durations=durations.tolist())


ClipSource = Source | Sequence[Image.Image | np.ndarray] | Clip


def is_clip(source: object) -> bool:
    """Without decoding it. What cannot be opened is left for the reader of pictures to explain."""
    if isinstance(source, np.ndarray):
        return source.ndim == 4
    if isinstance(source, Image.Image):
        return source.format in ANIMATIONS and getattr(source, "is_animated", False)
    if not isinstance(source, str | os.PathLike):
        return isinstance(source, list | tuple | Clip)
    path = Path(source)
    if path.is_dir() or path.suffix.lower() in video.FORMATS:
        return True
    with suppress(*DAMAGE, Image.DecompressionBombError):
        if path.is_file():
            with Image.open(path, formats=ANIMATIONS) as image:
                return is_clip(image)
    return False


def open_clip(source: ClipSource, name: str | None = None) -> Clip:
    """Errors call it `name`."""
    if isinstance(source, Clip):
        return source
    if isinstance(source, Image.Image):
        return _animation(source, name or "The clip")
    if not isinstance(source, str | os.PathLike):
        return _of_frames(source, name or "The clip")
    path = Path(source)
    name = name or str(path)
    if not path.exists():
        raise InputError(f"{name} does not exist.")
    if path.is_dir():
        return _of_frames(frame_files(path), name)
    if path.suffix.lower() in video.FORMATS:
        frames, durations, lossy = video.read(path, name)
        return replace(_of_frames(frames, name), durations=durations, lossy=lossy, video=path)
    with Image.open(path, formats=ANIMATIONS) as image:
        clip = _animation(image, name)
    # Pillow does not tell which of WebP's two codings a file has.
    return replace(clip, lossy=image.format == "WEBP" and b"VP8 " in path.read_bytes())


def frame_files(folder: Path) -> list[Path]:
    """In the order of their numbers, so that 10 comes after 9."""

    def order(path: Path) -> str:
        return re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.name.lower())

    shown = (path for path in folder.iterdir() if not path.name.startswith(".") and path.is_file())
    return sorted((path for path in shown if path.suffix.lower() in PICTURE_SUFFIXES), key=order)


def _of_frames(sources: Sequence | np.ndarray, name: str) -> Clip:
    if len(sources) < 2:
        raise InputError(f"{name} is no clip: it needs two frames or more.")
    frames: list[Picture] = []
    for source in sources:
        frame = read_picture(source, f"{source.name} in {name}") if isinstance(source, Path) else open_picture(source)
        check_extent(name, len(sources), *frame.size)
        frames.append(frame)
        if frame.size != frames[0].size:
            sizes = ("{} x {}".format(*one.size) for one in (frame, frames[0]))
            raise InputError("Frame {} of {} is {}, and the first is {}.".format(len(frames), name, *sizes))
    return Clip(frames, [0.0] * len(frames), name, any(frame.lossy for frame in frames))


def _animation(image: Image.Image, name: str) -> Clip:
    frames, durations = [], []
    try:
        check_extent(name, getattr(image, "n_frames", 1), *image.size)
        for frame in ImageSequence.Iterator(image):
            frames.append(open_picture(frame.copy()))
            durations.append((frame.info.get("duration") or UNTIMED_MILLISECONDS) / 1000)
        if len(frames) < getattr(image, "n_frames", 1):
            raise EOFError("its last frames are missing")
    except InputError:
        raise
    except DAMAGE as error:
        raise InputError(f"{name} is damaged: {error}.") from None
    start = int(image.info.get("default_image", 0))  # An animated PNG may begin with a poster, which is no frame.
    return Clip(frames[start:], durations[start:], name)
