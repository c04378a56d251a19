"""Which pictures to edit, and where each edit goes."""

import glob
import logging
import os
from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from mvalign.contrasts.clips import CLIP_SUFFIXES, check_clip_path, is_clip
from mvalign.contrasts.clips.video import FORMATS as VIDEOS
from mvalign.contrasts.pictures import PICTURE_SUFFIXES, check_picture_path, open_picture
from mvalign.errors import InputError, counted

log = logging.getLogger(__name__)

PNG, TIFF = ".edited.png", ".edited.tif"
EDITED = (PNG, TIFF, *(f".edited{suffix}" for suffix in VIDEOS))
UNREAD_SUFFIXES = {".jxl", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".psd", ".exr", ".svg"}
"""Pictures to their owners, which are not passed over in silence."""


def names_one_file(words: list[str]) -> bool:
    return len(words) == 1 and not Path(words[0]).is_dir() and (Path(words[0]).exists() or not glob.has_magic(words[0]))


def names_frames(words: list[str]) -> bool:
    """Whether they name one folder of pictures, and no clips. To a model of clips, that is one clip."""
    if len(words) != 1 or not Path(words[0]).is_dir():
        return False
    paths = _with_suffix(list(Path(words[0]).iterdir()), PICTURE_SUFFIXES | CLIP_SUFFIXES)
    return bool(paths) and not any(map(is_clip, paths))


def find_pictures(words: Iterable[str], suffixes: Collection[str] = PICTURE_SUFFIXES) -> list[Path]:
    """Files, the pictures in folders, and what patterns match. Earlier edits are left out unless they are named."""
    found: list[Path] = []
    for word in words:
        if names_one_file([word]):
            found.append(Path(word))
            continue
        if Path(word).is_dir():
            paths, where = list(Path(word).iterdir()), "in"
        else:
            paths, where = list(map(Path, glob.glob(word, recursive=True))), "that matches"  # noqa: PTH207
        pictures, unread = _with_suffix(paths, suffixes), _with_suffix(paths, UNREAD_SUFFIXES)
        if unread:
            files = counted(len(unread), "file")
            log.warning("Passed over %s in a format that is not read, such as %s. Convert to PNG.", files, unread[0])
        if not pictures:
            raise InputError(f"There is no picture {where} {word}.")
        found += pictures
    return list(dict.fromkeys(found))


def _with_suffix(paths: list[Path], suffixes: Collection[str]) -> list[Path]:
    listed = (path for path in paths if not path.name.startswith(".") and not path.name.endswith(EDITED))
    return sorted(path for path in listed if path.suffix.lower() in suffixes and path.is_file())


def destinations(words: list[str], out: Path | None = None, *, clips: bool = False) -> dict[Path, Path]:
    """Input -> output. `out` is a file for one picture and else a folder; by default an edit lies beside its input."""
    frames = clips and names_frames(words)
    inputs = (
        [Path(words[0]).resolve()] if frames else find_pictures(words, CLIP_SUFFIXES if clips else PICTURE_SUFFIXES)
    )
    if frames and out and out.resolve().is_relative_to(inputs[0]):
        raise InputError(f"{out} is among the frames of {words[0]}. Choose an --out outside it.")
    if out and (frames or names_one_file(words)) and not out.is_dir():
        outputs = [out]
    elif out and (out.is_file() or (out.suffix.lower() in PICTURE_SUFFIXES and not out.is_dir())):
        raise InputError(f"For several pictures --out is a folder, and {out} is a file's name.")
    else:
        outputs = _beside(inputs, out)
    taken = {_identity(path) for path in inputs}
    for source, output in zip(inputs, outputs, strict=True):
        (check_clip_path if is_clip(source) else check_picture_path)(output)
        if _identity(output) in taken:
            raise InputError(f"{output} is an input, and inputs are never overwritten. Choose another --out.")
    return dict(zip(inputs, outputs, strict=True))


def _beside(inputs: list[Path], out: Path | None) -> list[Path]:
    """Under `out`, the inputs keep the folders that tell them apart; so do the suffixes of a.png and a.jpg."""
    places = inputs
    if out:
        root = Path(os.path.commonpath([path.absolute().parent for path in inputs]))
        places = [out / path.absolute().relative_to(root) for path in inputs]
    stems = Counter(str(place.with_suffix("")).lower() for place in places)
    outputs = []
    for source, place in zip(inputs, places, strict=True):
        shared = stems[str(place.with_suffix("")).lower()] > 1
        outputs.append(place.with_name((place.name if shared else place.stem) + _ending(source)))
    return outputs


def _ending(source: Path) -> str:
    """A PNG cannot hold 32 bits a pixel, or sound."""
    if source.suffix.lower() in VIDEOS:
        return f".edited{source.suffix.lower()}"
    with suppress(InputError):  # It is reported when its turn comes.
        if source.suffix.lower() in (".tif", ".tiff") and open_picture(source).image.mode in ("I", "F"):
            return TIFF
    return PNG


def _identity(path: Path) -> object:
    """The same for every name of a file, links included."""
    if not path.exists():
        return path.resolve()
    return path.stat().st_dev, path.stat().st_ino
