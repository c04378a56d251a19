"""A folder's pictures at a network's sizes, decoded once into a memory-mapped file: one contrast after another."""

import hashlib
import itertools
import math
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from mvalign import files
from mvalign.contrasts.checking.check import Report
from mvalign.contrasts.checking.picture_files import map_with_progress
from mvalign.contrasts.contrast import Pixels
from mvalign.contrasts.pictures.digests import picture_digest
from mvalign.contrasts.pictures.scaling import Size, enlarged, fit
from mvalign.errors import InputError

_VERSION = 1


def decoded(report: Report, index: int) -> Pixels:
    """The worlds of a contrast, from their files: (world, height, width, 3), with an axis of frames for clips."""
    pictures = []
    for row in report.members[index]:
        path, facts = report.path / (report.file_names[row] or ""), report.facts[row]
        pixels = report.pixels(row)
        if not facts or picture_digest(pixels, facts.upscaling) != facts.digest:
            raise InputError(f"{path} changed after the folder was checked. Start again.")
        pictures.append(pixels)
    return np.stack(pictures)


class PictureStore:
    """Built at the first access and found again by content. Upscaled pixel art is kept small.

    Every contrast gets `size`, unless `sizes` has one for each.
    """

    def __init__(self, report: Report, size: Size, sizes: list[Size] | None = None) -> None:
        self._report, self._folder = report, files.cache_folder("pictures")
        native, own = report.native_size, report.size or size
        factor = size[0] // native[0]
        self._stored, self._factor = size, 1
        alike = not sizes and len(set(report.sizes)) == 1
        if alike and size == (native[0] * factor, native[1] * factor) and size[0] <= own[0]:
            self._stored, self._factor = native, factor
        self.sizes = sizes
        self._frames = (report.timing.frames,) if report.timing else ()

    def __getstate__(self) -> dict[str, Any]:
        """Another process maps the file again, and is not sent its content."""
        return {name: value for name, value in vars(self).items() if name != "_bytes"}

    def __getitem__(self, index: int) -> Pixels:
        width, height = self._size_of(index)
        content = self._bytes[self._offsets[index] : self._offsets[index + 1]]
        return enlarged(content.reshape(-1, *self._frames, height, width, 3), self._factor)

    def _size_of(self, index: int) -> Size:
        return self.sizes[index] if self.sizes else self._stored

    @cached_property
    def _offsets(self) -> list[int]:
        """Where each contrast starts in the file, and where the file ends."""
        members = enumerate(self._report.members)
        lengths = (math.prod([3, len(rows), *self._frames, *self._size_of(index)]) for index, rows in members)
        return list(itertools.accumulate(lengths, initial=0))

    @cached_property
    def _bytes(self) -> Pixels:
        digests = [[facts.digest for facts in self._report.facts_of(rows)] for rows in self._report.members]
        content: tuple = _VERSION, self._report.size, self.sizes or self._stored, digests
        if self._frames:  # A digest leaves out how long each frame lasts.
            content += self._report.timing, [facts and list(facts.durations) for facts in self._report.facts]
        path = self._folder / f"{hashlib.sha256(repr(content).encode()).hexdigest()[:32]}.rgb"
        with FileLock(path.with_suffix(".lock")):
            if not (path.exists() and path.stat().st_size == self._offsets[-1]):  # A power failure can cut it short.
                self._write(path)
        return np.asarray(np.memmap(path, np.uint8, "r"))

    def _write(self, path: Path) -> None:
        def encoded(index: int) -> bytes:
            return fit(decoded(self._report, index), self._size_of(index)).tobytes()

        for abandoned in path.parent.glob(f"{files.PARTIAL}*-{path.name}"):
            abandoned.unlink()
        try:
            with files.atomic(path, durable=True) as scratch, scratch.open("wb") as file:
                file.writelines(map_with_progress(encoded, range(len(self._report.members)), "Caching pictures"))
        except OSError as error:
            raise files.cache_error(path.parent, error) from None
