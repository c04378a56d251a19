"""Writing a contrast folder. Any process may save pictures; one streams the rows, and the table appears last."""

import csv
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout
from PIL import Image

from mvalign import files, outputs
from mvalign.causal import CausalModel
from mvalign.contrasts.clips.writing import write_animation
from mvalign.contrasts.contrast import Contrast
from mvalign.errors import InputError

Row = dict[str, str]

_ROWS, _LOCK, _JOB = (f"{files.PARTIAL}{name}" for name in ("rows", "lock", "job"))
_PICTURE = re.compile(r"\d{6,}_\d+\.(png|jpg)")


def picture_name(number: int, world: int, suffix: str = ".png") -> str:
    """Numbers only: `imagefolder` would take a word such as "test" in a name for a split."""
    return f"images/{number:06}_{world}{suffix}"


def save_contrast(
    folder: Path, number: int, contrast: Contrast, split: str | None = None, *, fast: bool = False
) -> list[Row]:
    """Write one contrast's pictures, and return its rows for `FolderWriter.add`. `fast` compresses them less."""
    rows = []
    for index, world in enumerate(contrast.worlds):
        name = picture_name(number, index)
        with files.atomic(folder / name, suffix=False) as scratch:
            if world.timing:
                write_animation(list(map(Image.fromarray, world.picture)), world.timing.durations, scratch, ".png")
            else:
                Image.fromarray(world.picture).save(scratch, "PNG", compress_level=1 if fast else 6)
        row = {"file_name": name, "contrast": contrast.id, "intervened": "+".join(world.intervened)}
        if split is not None:
            row["split"] = split
        if world.caption is not None:
            row["caption"] = world.caption
        rows.append(row | world.state)
    return rows


class FolderWriter:
    """A new contrast folder, as a context manager. If the block fails, what was written is removed.

    A folder that has content is refused, unless it is what a killed writer left, or what the same `command` wrote
    and nobody has changed. Files that the user added there stay. With `job`, a name for just this work, a failure
    keeps the pictures: the next writer of that job is `resuming`, and any other is refused.
    """

    def __init__(
        self,
        folder: Path,
        causal: CausalModel | None = None,
        table: str = "metadata.csv",
        job: str | None = None,
        *,
        command: str = "",
        texts: Iterable[str] = (),
    ) -> None:
        self.folder, self.causal, self.table, self.job = Path(folder), causal, table, job
        self.command = command
        self.texts = dict.fromkeys(texts, "")
        """Further files by name. The block fills them in, and they are written with the table."""
        self.resuming = False
        self.contrasts = 0
        self._table: csv.DictWriter | None = None

    def __enter__(self) -> Self:
        existed = self.folder.exists()
        self.check_place()
        self.folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.folder / _LOCK)
        try:
            lock.acquire(timeout=0)
        except Timeout:
            raise InputError(f"Another process is writing {self.folder}. Choose another folder.") from None
        with ExitStack() as stack:
            stack.callback(self._release, lock, existed)
            self.check_place()
            self._prepare()
            stack.enter_context(self._finishing())
            self._file = stack.enter_context((self.folder / _ROWS).open("w", encoding="utf-8", newline=""))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *error: Any) -> None:
        self._stack.__exit__(*error)

    def add(self, rows: Iterable[Row]) -> None:
        """Append the worlds of whole contrasts. All rows have the same columns."""
        rows = list(rows)
        self.contrasts += len({row["contrast"] for row in rows})
        if not self.table.endswith(".csv"):
            self._file.writelines(json.dumps(row) + "\n" for row in rows)
            return
        if self._table is None:
            self._table = csv.DictWriter(self._file, list(rows[0]), lineterminator="\n")
            self._table.writeheader()
        self._table.writerows(rows)

    def check_place(self) -> None:
        """Refuse a folder in which something of the user's could be lost."""
        if not self.folder.exists():
            return
        if not self.folder.is_dir():
            raise InputError(f"{self.folder} is a file. Name a new or empty folder.")
        if all(entry.name.startswith(files.PARTIAL) for entry in self.folder.iterdir()):
            return
        if (self.folder / _ROWS).exists():
            self._refuse_last_files()
        elif not outputs.are_ours(self._pictures() + self._last_files(), self.command):
            raise InputError(
                f"{self.folder} is not empty, nor as this same command left it. "
                "Name a new or empty folder, or delete this one."
            )

    def _release(self, lock: FileLock, existed: bool) -> None:
        lock.release()
        with suppress(OSError):
            (self.folder / _LOCK).unlink(missing_ok=True)
            if not existed:
                self.folder.rmdir()  # Succeeds only after a failure, which has emptied it.

    def _prepare(self) -> None:
        marker = self.folder / _JOB
        self.resuming = marker.exists()
        if not self.resuming:
            for path in self._last_files():
                path.unlink(missing_ok=True)
            self._clear()
            if self.job is not None:
                files.write_text(marker, self.job)
        elif marker.read_text(encoding="utf-8") != self.job:
            raise InputError(
                f"{self.folder} holds the unfinished work of another command. Repeat that one, or delete the folder."
            )
        for scratch in list(self.folder.rglob(f"{files.PARTIAL}[0-9]*")):
            scratch.unlink(missing_ok=True)

    @contextmanager
    def _finishing(self) -> Iterator[None]:
        try:
            yield
            self._refuse_last_files()
        except BaseException:
            if self.job is None:
                self._clear()
            raise
        for name, text in self.texts.items():
            files.write_text(self.folder / name, text)
        if self.causal is not None:
            self.causal.save(self.folder / "causal.json")
        (self.folder / _ROWS).replace(self.folder / self.table)
        (self.folder / _JOB).unlink(missing_ok=True)
        if self.command:
            outputs.record(self._pictures() + self._last_files(), self.command)

    def _pictures(self) -> list[Path]:
        return [path for path in self.folder.glob("images/*") if _PICTURE.fullmatch(path.name)]

    def _last_files(self) -> list[Path]:
        causal = [] if self.causal is None else ["causal.json"]
        return [self.folder / name for name in (self.table, *self.texts, *causal)]

    def _refuse_last_files(self) -> None:
        """They are written last, so any that an unfinished folder holds is the user's."""
        for path in self._last_files():
            if path.exists():
                raise InputError(f"{path} is in the way, in an unfinished folder. Move it, and repeat the command.")

    def _clear(self) -> None:
        for path in *self._pictures(), self.folder / _ROWS:
            path.unlink(missing_ok=True)
        with suppress(OSError):
            (self.folder / "images").rmdir()
