"""Finding the files that a table names, and looking at each of them once."""

import hashlib
import json
import os
import posixpath
import re
import unicodedata
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

from mvalign import files, terminal
from mvalign.contrasts.pictures import PICTURE_SUFFIXES, read_picture
from mvalign.contrasts.pictures.digests import picture_digest
from mvalign.contrasts.pictures.scaling import upscaling
from mvalign.contrasts.problems import Problems, quoted
from mvalign.errors import InputError

_VERSION = b"2"
_CHUNK = 64
_THREADS_PAY_FROM = 4096
"""Bytes a file. Smaller ones are decoded in less time than threads take to hand over."""

Item = TypeVar("Item")
Result = TypeVar("Result")


class Facts(NamedTuple):
    width: int
    height: int
    upscaling: int
    lossy: bool
    digest: str


def locate(folder: Path, cells: list[str], lines: list[int], problems: Problems) -> list[str | None]:
    """The name on disk of each row's file, or None. Nothing outside the folder is opened, also not through a link."""
    present = dict.fromkeys(walk(folder))
    composed = {unicodedata.normalize("NFC", name): name for name in present}
    similar: dict[str, str] = {}
    names: list[str | None] = []
    for cell, line in zip(cells, lines, strict=True):
        if cell in present:
            names.append(cell)
            continue
        name = posixpath.normpath(cell.replace("\\", "/"))
        found = name if name in present else composed.get(unicodedata.normalize("NFC", name))
        if found is None and _is_file_within(folder, name):
            found = name
        if found is None:
            similar = similar or {key: other for other in present for key in (_stem(other), other.lower())}
            problems.error(*_absence(folder, cell, name, similar), line)
        names.append(found)
    listed = set(names)
    for name in present:
        if name not in listed and posixpath.splitext(name)[1].lower() in PICTURE_SUFFIXES:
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


def _leaves(folder: Path, name: str) -> bool:
    if re.match(r"/|[A-Za-z]+:|\.\.(/|$)", name):
        return True
    with suppress(OSError, ValueError, RuntimeError):
        return not (folder / name).resolve().is_relative_to(folder.resolve())
    return False


def _is_file_within(folder: Path, name: str) -> bool:
    with suppress(OSError, ValueError):
        return not _leaves(folder, name) and (folder / name).is_file()
    return False


def _stem(name: str) -> str:
    return name.rpartition("/")[2].rsplit(".", 1)[0].lower()


def _absence(folder: Path, cell: str, name: str, similar: dict[str, str]) -> tuple[str, str]:
    if not cell:
        return "empty cell", "file_name is empty. Name the picture, or remove the row."
    if _leaves(folder, name):
        how = "leaves the folder" + " by a symbolic link" * os.path.islink(folder / name)  # noqa: PTH114
        return "outside", f"{quoted(cell)} {how}. Copy the picture into it, and give the path from there."
    meant = similar.get(name.lower()) or similar.get(_stem(name))
    if meant:
        return "missing file", f"{quoted(cell)} is missing. Did you mean {quoted(meant)}?"
    return "missing file", f"{quoted(cell)} is missing."


def inspect_pictures(folder: Path, names: list[str | None], lines: list[int], problems: Problems) -> list[Facts | None]:
    """The facts of each row's picture. Those of a sound folder are remembered under a hash of the files' bytes."""
    distinct = [name for name in dict.fromkeys(names) if name is not None]
    key, threads = _content(folder, distinct)
    found: list[Facts | str] | None = _recall(key)
    if found is None:
        found = list(
            map_with_progress(lambda name: _look(folder, name), distinct, "Checking pictures", threads=threads)
        )
        if all(isinstance(facts, Facts) for facts in found):
            with suppress(OSError, InputError):
                files.write_text(files.cache_folder("checked") / f"{key}.json", json.dumps(found))
    by_name = dict(zip(distinct, found, strict=True))
    rows: list[Facts | None] = []
    for name, line in zip(names, lines, strict=True):
        outcome = by_name.get(name or "")
        if isinstance(outcome, str):
            problems.error("broken file", outcome, line)
            outcome = None
        rows.append(outcome)
    return rows


def _content(folder: Path, names: list[str]) -> tuple[str, bool]:
    """A hash of all the files, and whether they are large enough for threads."""
    content, total, root = hashlib.sha256(_VERSION), 0, f"{folder}{os.sep}"
    for name in names:
        with suppress(OSError), open(root + name, "rb", buffering=0) as file:  # noqa: PTH123
            while block := file.read(1 << 16):
                content.update(block)
                total += len(block)
        content.update(total.to_bytes(8))
    return content.hexdigest()[:32], total > _THREADS_PAY_FROM * len(names)


def _recall(key: str) -> list[Facts | str] | None:
    try:
        return [Facts(*facts) for facts in json.loads((files.cache_folder("checked") / f"{key}.json").read_bytes())]
    except (OSError, ValueError, TypeError):
        return None


def _look(folder: Path, name: str) -> Facts | str:
    try:
        picture = read_picture(folder / name, quoted(name))
    except InputError as error:
        return str(error)
    factor = upscaling(picture.pixels)
    return Facts(*picture.size, factor, picture.lossy, picture_digest(picture.pixels, factor))


def map_with_progress(
    work: Callable[[Item], Result], items: list[Item], title: str, *, threads: bool
) -> Iterator[Result]:
    """`map` with a progress bar, a few items at a time so that memory stays flat. Pillow decodes outside the GIL."""
    with terminal.progress(show=len(items) > 500) as bar, ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
        task = bar.add_task(title, total=len(items))
        for start in range(0, len(items), _CHUNK):
            chunk = items[start : start + _CHUNK]
            yield from pool.map(work, chunk) if threads else map(work, chunk)
            bar.advance(task, len(chunk))
