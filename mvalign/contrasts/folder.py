"""A contrast folder as a source of contrasts."""

import hashlib
import json
import logging
import os
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import numpy as np

from mvalign import legacy_wording
from mvalign.causal import State
from mvalign.contrasts.checking.check import Report, check
from mvalign.contrasts.contrast import Contrast, World
from mvalign.contrasts.pictures.scaling import Size
from mvalign.contrasts.problems import summary
from mvalign.contrasts.store import PictureStore, decoded
from mvalign.contrasts.tables.bins import Bins
from mvalign.contrasts.tables.grouping import SPLITS
from mvalign.errors import InputError, counted, unknown

logger = logging.getLogger(__name__)


class ContrastFolder:
    """Some or all of the contrasts of a checked folder. `split`, `subset` and `resized` give views of it.

    Pictures are decoded from their files on access. A `resized` view reads them from a cache instead.
    """

    def __init__(self, report: Report, indices: list[int], size: Size, store: PictureStore | None = None) -> None:
        self._report, self.indices, self.store = report, indices, store
        self.path, self.causal = report.path, report.causal
        self.size = size
        """The commonest of the whole folder, where contrasts differ."""
        self.timing = report.timing
        self.has_split_column = report.has_split_column
        self.has_captions = report.captions is not None

    @classmethod
    def open(cls, path: str | os.PathLike[str], bins: Bins | None = None, **kinds: Any) -> "ContrastFolder":
        """Check the folder: errors are raised, and warnings logged. The keywords are those of `check`."""
        report = check(path, bins, **kinds)
        errors = report.problems.errors
        if errors or report.size is None:
            heading = f"{report.table} has {counted(len(errors), 'error')}."
            if len(errors) > 1:
                heading += f" `mvalign check {report.path}` lists them all."
            raise InputError("\n".join([heading, *list(summary(errors, 1))[:4]]))
        for line in summary(report.problems.warnings, 1):
            logger.warning("%s: %s", report.table, line)
        return cls(report, list(range(len(report.members))), report.size)

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, index: int) -> Contrast:
        place = self.indices[index]
        pictures = decoded(self._report, place) if self.store is None else self.store[place]
        fps = self.timing.fps if self.timing else None
        worlds = zip(pictures, self.states(index), self.interventions(index), self.captions(index), strict=True)
        return Contrast(self.id(index), tuple(World(*world, fps) for world in worlds))

    def split(self, name: str) -> "ContrastFolder":
        """`train`, `validation` or `test`. Only when there is one contrast to train on does it also validate."""
        if name not in SPLITS:
            raise unknown("split", name, SPLITS)
        splits = self._report.splits
        if name == "validation" and name not in splits:
            name = "train"
        return self.subset(index for index, place in enumerate(self.indices) if splits[place] == name)

    def subset(self, indices: Iterable[int]) -> "ContrastFolder":
        return ContrastFolder(self._report, [self.indices[index] for index in indices], self.size, self.store)

    def resized(self, size: Size) -> "ContrastFolder":
        """The same contrasts at this width and height, served from the cache. Their pictures may be read-only."""
        size = int(size[0]), int(size[1])
        if min(size) < 1:
            raise InputError(f"Pictures cannot be {size[0]} x {size[1]}.")
        store = self.store
        if store is None or store.sizes or size != self.size:
            store = PictureStore(self._report, size)
        return ContrastFolder(self._report, self.indices, size, store)

    def in_buckets(self, bucket: Callable[[Size], Size]) -> "ContrastFolder":
        """Like `resized`, but each contrast at the size that `bucket` gives for that of its files."""
        sizes = list(map(bucket, self._report.sizes))
        if len(set(sizes)) == 1:
            return self.resized(sizes[0])
        size = bucket(self._report.size or self.size)
        return ContrastFolder(self._report, self.indices, size, PictureStore(self._report, size, sizes))

    @cached_property
    def sizes(self) -> list[Size]:
        """Of each contrast."""
        sizes = self.store.sizes if self.store else self._report.sizes
        return [sizes[place] if sizes else self.size for place in self.indices]

    @cached_property
    def native_size(self) -> Size:
        """The files' size after undoing nearest upscaling by a whole factor: 64 x 64 for 512 px game frames."""
        return self._report.native_size

    @cached_property
    def paired(self) -> bool:
        """Whether some contrast has more than one world."""
        return len(self._rows) > len(self)

    @cached_property
    def lossy(self) -> bool:
        """Whether some picture is in a lossy format, so that parallel worlds differ a little everywhere."""
        return any(facts.lossy for facts in self._report.facts_of(self._rows))

    @cached_property
    def values_seen(self) -> dict[str, tuple[str, ...]]:
        rows, seen = np.array(self._rows, int), {}
        for name, column in self._report.columns.items():
            if column.numbers is None:
                seen[name] = tuple(column.values[code] for code in np.unique(column.codes[rows]))
        return seen

    @cached_property
    def ranges_seen(self) -> dict[str, tuple[float, float]]:
        """The least and the most of each number."""
        found = {name: self._report.columns[name].encoded[self._rows] for name in self.causal.numbers}
        return {name: (float(numbers.min()), float(numbers.max())) for name, numbers in found.items()}

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the pictures, labels, splits and causal model. Names and file formats do not count."""
        report, rows = self._report, self._rows
        digests = [facts.digest for facts in report.facts_of(rows)]
        worlds = [(digest, report.intervened[row]) for digest, row in zip(digests, rows, strict=True)]
        contrasts = [(len(report.members[place]), report.splits[place]) for place in self.indices]
        captions = report.captions and [report.captions[row] for row in rows]
        causal = dict(report.causal_key)
        if "wording" in causal and causal["wording"] == legacy_wording.implied(self.causal.values):
            del causal["wording"]  # The captions are the same without it, so runs on such a folder resume.
        content = hashlib.sha256(json.dumps([self.size, worlds, contrasts, captions, causal]).encode())
        if self.timing:
            content.update(repr(tuple(self.timing)).encode())
        for column in report.columns.values():
            content.update(column.encoded[np.array(rows, int)].astype("<i2" if column.values else "<f8").tobytes())
        return content.hexdigest()[:32]

    def digests(self) -> list[str]:
        """A hash of each contrast's pictures, equal in any folder that holds them at any whole-factor upscaling."""
        return [self._report.digests[place] for place in self.indices]

    def id(self, index: int) -> str:
        return self._report.ids[self.indices[index]]

    def file_names(self, index: int) -> tuple[str, ...]:
        return tuple(self._report.file_names[row] or "" for row in self._members(index))

    def rows(self, index: int) -> tuple[int, ...]:
        """The line of each world in the table's file."""
        return tuple(self._report.lines[row] for row in self._members(index))

    def states(self, index: int) -> tuple[State, ...]:
        return tuple(map(self._report.state, self._members(index)))

    def interventions(self, index: int) -> tuple[tuple[str, ...], ...]:
        return tuple(self._report.intervened[row] or () for row in self._members(index))

    def captions(self, index: int) -> tuple[str | None, ...]:
        captions = self._report.captions
        return tuple(captions[row] if captions else None for row in self._members(index))

    def _members(self, index: int) -> tuple[int, ...]:
        return self._report.members[self.indices[index]]

    @cached_property
    def _rows(self) -> list[int]:
        return [row for place in self.indices for row in self._report.members[place]]
