"""A folder's pictures at a network's sizes, decoded once: a memory-mapped Arrow file with a row a contrast."""

import hashlib
import itertools
import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from filelock import FileLock

from mvalign import files
from mvalign.contrasts.checking.check import Report
from mvalign.contrasts.checking.picture_files import map_with_progress
from mvalign.contrasts.contrast import Pixels
from mvalign.contrasts.pictures import open_picture
from mvalign.contrasts.pictures.digests import picture_digest
from mvalign.contrasts.pictures.scaling import Size, enlarged, fit
from mvalign.errors import InputError

if TYPE_CHECKING:
    from datasets import Dataset

_VERSION = 1
_BATCH_BYTES = 16 * 2**20


def decoded(report: Report, index: int) -> Pixels:
    """The worlds of a contrast, from their files: (world, height, width, 3)."""
    pictures = []
    for row in report.members[index]:
        path, facts = report.path / (report.file_names[row] or ""), report.facts[row]
        pixels = open_picture(path).pixels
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
        self._chunks: list[Any] = []

    def __getstate__(self) -> dict[str, Any]:
        """Another process maps the file again, and is not sent its content."""
        return vars(self) | {"_chunks": []}

    def __getitem__(self, index: int) -> Pixels:
        if not self._chunks:
            self._chunks = self._open().data.column("pictures").chunks
        (chunk, place), (width, height) = divmod(index, len(self._chunks[0])), self._size_of(index)
        content = memoryview(self._chunks[chunk][place].as_buffer()).toreadonly()
        return enlarged(np.frombuffer(content, np.uint8).reshape(-1, height, width, 3), self._factor)

    def _size_of(self, index: int) -> Size:
        return self.sizes[index] if self.sizes else self._stored

    def _open(self) -> "Dataset":
        from datasets import Dataset

        report = self._report
        pictures = []
        for rows in report.members:
            pictures.append([facts.digest for facts in report.facts_of(rows)])
        key = hashlib.sha256(repr((_VERSION, report.size, self.sizes or self._stored, pictures)).encode()).hexdigest()[
            :32
        ]
        path = self._folder / f"{key}.arrow"
        with FileLock(path.with_suffix(".lock")):
            with suppress(OSError, ValueError):  # Not there yet, or cut short by a power failure.
                dataset = Dataset.from_file(str(path))
                if len(dataset) == len(report.members):
                    return dataset
            for abandoned in path.parent.glob(f"{files.PARTIAL}*-{path.name}"):
                abandoned.unlink()
            self._write(path)
        return Dataset.from_file(str(path))

    def _write(self, path: Path) -> None:
        from datasets import Features, Value
        from datasets.arrow_writer import ArrowWriter

        report = self._report
        batch = max(1, _BATCH_BYTES // (3 * math.prod(self._stored) * max(map(len, report.members))))
        rows, features = self._rows(), Features({"pictures": Value("large_binary")})
        try:
            with (
                files.atomic(path, durable=True) as scratch,
                ArrowWriter(features=features, path=str(scratch)) as writer,
            ):
                while pictures := list(itertools.islice(rows, batch)):
                    writer.write_batch({"pictures": pictures}, writer_batch_size=batch)
                writer.finalize()
        except OSError as error:
            raise files.cache_error(path.parent, error) from None

    def _rows(self) -> Iterator[bytes]:
        def row(index: int) -> bytes:
            return fit(decoded(self._report, index), self._size_of(index)).tobytes()

        large = math.prod(self._report.size or ()) >= 256 * 256
        return map_with_progress(row, list(range(len(self._report.members))), "Caching pictures", threads=large)
