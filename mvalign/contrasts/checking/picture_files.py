"""Finding the files that a table names, and looking at each of them once."""

import hashlib
import itertools
import json
import os
import posixpath
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from mvalign import files, terminal, workers
from mvalign.contrasts.clips import is_clip, open_clip
from mvalign.contrasts.clips.reading import frame_files
from mvalign.contrasts.clips.timing import Durations
from mvalign.contrasts.pictures import PICTURE_SUFFIXES, read_picture
from mvalign.contrasts.pictures.digests import picture_digest
from mvalign.contrasts.pictures.scaling import upscaling
from mvalign.contrasts.problems import Problems, quoted
from mvalign.errors import InputError

_VERSION = b"2"
_CHUNK = 64
Result = TypeVar("Result")


class Facts(NamedTuple):
    width: int
    height: int
    upscaling: int
    lossy: bool
    digest: str
    durations: Durations = ()
    """Of a clip's frames."""

    @property
    def size(self) -> tuple[int, int]:
        return self.width, self.height


def locate(folder: Path, cells: list[str], lines: list[int], problems: Problems) -> list[str | None]:
    """The name on disk of each row's file, or None. Nothing outside the folder is opened, also not through a link."""
    present = {unicodedata.normalize("NFC", name): name for name in walk(folder)}
    similar: dict[str, str] = {}
    names: list[str | None] = []
    for cell, line in zip(cells, lines, strict=True):
        name = cell if cell in present else posixpath.normpath(cell.replace("\\", "/"))
        found = present.get(unicodedata.normalize("NFC", name))
        if found is None and not _leaves(folder, name) and _is_file_or_frames(folder, name):
            found = name
        if found is None:
            similar = similar or {key: other for other in present for key in (_stem(other), other.lower())}
            problems.error(*_absence(folder, cell, name, similar), line)
        names.append(found)
    listed = set(names)
    for name in present.values():
        if (
            listed.isdisjoint([name, posixpath.dirname(name)])
            and posixpath.splitext(name)[1].lower() in PICTURE_SUFFIXES
        ):
            problems.warn("unlisted file", f"{quoted(name)} is in no row, and is not used.")
    return names


def walk(folder: Path, prefix: str = "", *, links: bool = False) -> Iterator[str]:
    """The plain files below a folder, without hidden ones. With `links`, also symbolic links to files or to nothing."""
    with suppress(PermissionError), os.scandir(folder / prefix) as entries:
        for entry in sorted(entries, key=lambda entry: entry.name):
            if entry.name.startswith(".") or entry.name == "__MACOSX":
                continue
            if entry.is_dir(follow_symlinks=False):
                yield from walk(folder, f"{prefix}{entry.name}/", links=links)
            elif entry.is_file(follow_symlinks=links) or (links and not Path(entry).exists()):
                yield prefix + entry.name


def _is_file_or_frames(folder: Path, name: str) -> bool:
    path = folder / name
    if name == "." or not os.path.isdir(path):  # noqa: PTH112
        return os.path.isfile(path)  # noqa: PTH113
    return not any(_leaves(folder, f"{name}/{frame.name}") for frame in frame_files(path))


def _leaves(folder: Path, name: str) -> bool:
    if re.match(r"/|[A-Za-z]+:|\.\.(/|$)", name):
        return True
    with suppress(OSError, ValueError, RuntimeError):
        return not (folder / name).resolve().is_relative_to(folder.resolve())
    return False


def _stem(name: str) -> str:
    return name.rpartition("/")[2].rsplit(".", 1)[0].lower()


def _absence(folder: Path, cell: str, name: str, similar: dict[str, str]) -> tuple[str, str]:
    if not cell:
        return "empty cell", "file_name is empty. Name the picture, or remove the row."
    if _leaves(folder, name) or (name != "." and os.path.isdir(folder / name)):  # noqa: PTH112
        return "outside", f"{quoted(cell)} leaves the folder, as a path or a symbolic link. Copy the picture into it."
    meant = similar.get(name.lower()) or similar.get(_stem(name))
    return "missing file", f"{quoted(cell)} is missing." + (f" Did you mean {quoted(meant)}?" if meant else "")


def inspect_pictures(folder: Path, names: list[str | None], lines: list[int], problems: Problems) -> list[Facts | None]:
    """The facts of each row's picture. Those of a sound folder are remembered under a hash of the files' bytes."""
    distinct = [name for name in dict.fromkeys(names) if name is not None]
    memo, faults = f"{_content(folder, distinct)}.json", {}

    def look(name: str) -> Facts | None:
        try:
            picture = (open_clip if is_clip(folder / name) else read_picture)(folder / name, quoted(name))
        except InputError as error:
            faults[name] = error
            return None
        factor = upscaling(picture.pixels)
        digest = picture_digest(picture.pixels, factor)
        return Facts(*picture.size, factor, picture.lossy, digest, getattr(picture, "durations", ()))

    found: list[Facts | None]
    try:
        found = [Facts(*facts) for facts in json.loads((files.cache_folder("checked") / memo).read_bytes())]
    except (OSError, ValueError, TypeError):
        found = list(map_with_progress(look, distinct, "Checking pictures"))
        if not faults:
            with suppress(OSError, InputError):
                files.write_text(files.cache_folder("checked") / memo, json.dumps(found))
    for name, line in zip(names, lines, strict=True):
        if name in faults:
            problems.error("broken file", faults[name], line)
    by_name = dict(zip(distinct, found, strict=True))
    return [by_name.get(name or "") for name in names]


def _content(folder: Path, names: list[str]) -> str:
    content = hashlib.sha256(_VERSION)
    for name in names:
        with suppress(OSError):
            for path in frame_files(folder / name) if (folder / name).is_dir() else [folder / name]:
                content.update(hashlib.sha256(path.read_bytes()).digest())
    return content.hexdigest()[:32]


def map_with_progress(work: Callable[[Any], Result], items: Sequence[Any], title: str) -> Iterator[Result]:
    """`map` with a progress bar, a few items at a time so that memory stays flat. Pillow decodes outside the GIL."""
    with terminal.progress(show=len(items) > 100) as bar, ThreadPoolExecutor(min(8, workers.cores())) as pool:
        chunks = (pool.map(work, items[start : start + _CHUNK]) for start in range(0, len(items), _CHUNK))
        yield from bar.track(itertools.chain.from_iterable(chunks), len(items), description=title)
