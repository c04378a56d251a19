"""Writing the game's contrasts to a contrast folder, on any number of cores, with the same bytes."""

import csv
import logging
from collections import deque
from collections.abc import Generator
from concurrent.futures import BrokenExecutor, Future
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, zip_longest
from pathlib import Path

import numpy as np
from PIL import Image

from mvalign import terminal
from mvalign.contrasts.captions import caption
from mvalign.contrasts.writer import FolderWriter, Row, picture_name, save_contrast
from mvalign.errors import InputError, require
from mvalign.game.clips import clip_name, save_clips
from mvalign.game.source import GameContrasts
from mvalign.workers import pool as worker_pool

logger = logging.getLogger(__name__)

_WORTH_A_WORKER = 3
"""Batches: starting a process costs about as much as this many."""


@dataclass(frozen=True)
class _Job:
    source: GameContrasts
    out: Path
    clips: bool
    split: str | None

    def rows(self, index: int) -> list[Row]:
        """A contrast's rows of the table, without drawing it."""
        source, takes, rows = self.source, self.source.takes(index), []
        for world, take in enumerate(takes):
            row = {"file_name": picture_name(index, world), "contrast": source.id(index)}
            row |= {"intervened": "+".join(take.do)} | ({"split": self.split} if self.split else {})
            row |= {"caption": caption(take.state, causal=source.causal), **take.state}
            row |= {"_scene_seed": str(source.scene_seed(index)), "_frame": str(take.impact)}
            if statement := source.statement(index):
                row["_statement"] = statement.name
            if self.clips:
                row["_clip"] = clip_name(source, index, world)
            rows.append(row)
        return rows

    def write(self, batch: range) -> list[Row]:
        """Draw the contrasts that an earlier run did not finish, and return the rows of all."""
        rows = {index: self.rows(index) for index in batch}
        for index in batch:
            if all(map(self._has_files, rows[index])):
                continue
            save_contrast(self.out, index, self.source[index])
            if self.clips:
                save_clips(self.out, self.source, index)
        return list(chain.from_iterable(rows.values()))

    def _has_files(self, row: Row) -> bool:
        """Each appears whole or not at all, though a power cut can leave one empty."""
        paths = [self.out / row["file_name"]]
        if self.clips:
            paths += [clip := self.out / row["_clip"], clip.with_suffix(".json")]
        return all(path.is_file() and path.stat().st_size for path in paths)

    def is_done(self) -> bool:
        """Whether the folder is the finished work of this very job."""
        wanted = chain.from_iterable(map(self.rows, range(len(self.source))))
        try:
            with (self.out / "metadata.csv").open(encoding="utf-8", newline="") as table:
                for found, row in zip_longest(csv.DictReader(table), wanted):
                    if found != row or not self._has_files(row):
                        return False
            with Image.open(self.out / picture_name(0, 0)) as first:
                same_pixels = np.array_equal(np.asarray(first), self.source[0].worlds[0].picture)
            return same_pixels and (self.out / "causal.json").is_file()
        except (OSError, ValueError, csv.Error):
            return False


def generate(
    source: GameContrasts, out: Path | str, *, clips: bool = False, split: str | None = None, workers: int = 1
) -> None:
    """Write pictures, captions, `causal.json` and, last, the table. With `clips`, film every world too.

    `out` is new, empty, or left by the same call when it was interrupted, which is then continued. If it already holds
    just these contrasts, nothing happens. In a script, more than one worker needs `if __name__ == "__main__":`.
    """
    job = _Job(source, Path(out), clips, split)
    if not len(source) or workers < 1:
        raise InputError("The count and the number of workers are at least 1.")
    if clips:
        require("clips", "Filming clips", "av")
        if source.size[0] % 2:
            raise InputError(f"H.264 needs an even size, not {source.size[0]}.")
    if job.is_done():
        logger.info(f"{out} already holds these contrasts.")
        return
    step = 1 if clips else max(1, min(128, 2**22 // source.size[0] ** 2))
    workers = min(workers, len(source) // (step * (1 if clips else _WORTH_A_WORKER)))
    name = f"{source.fingerprint} {clips=} {split=}"
    with FolderWriter(job.out, source.causal, job=name) as writer, terminal.progress() as progress:
        if writer.resuming:
            logger.info(f"Continuing the unfinished work in {out}.")
        task = progress.add_task("Generating", total=len(source))
        with closing(_in_order(job, step, workers)) as batches:
            for rows in batches:
                writer.add(rows)
                progress.update(task, completed=writer.contrasts)


def _in_order(job: _Job, step: int, workers: int) -> Generator[list[Row], None, None]:
    """The results of each batch. Only a few are in flight at once, so memory does not grow with the count."""
    indices = range(len(job.source))
    batches = (indices[start : start + step] for start in indices[::step])
    if workers < 2:
        yield from map(job.write, batches)
        return
    pool = worker_pool(workers)
    pending: deque[Future[list[Row]]] = deque()
    try:
        for batch in batches:
            pending.append(pool.submit(job.write, batch))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    except BrokenExecutor:
        advice = "The same command continues where it stopped; fewer --workers need less memory."
        raise InputError(f"A worker process was killed, perhaps for lack of memory. {advice}") from None
    finally:
        pool.shutdown(cancel_futures=True)
