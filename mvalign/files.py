"""Writing files so that a crash or a full disk never leaves half of one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PARTIAL = ".partial-"


@contextmanager
def atomic(path: Path, *, durable: bool = False) -> Iterator[Path]:
    """A scratch path with the same suffix, which replaces `path` if the block ends well.

    `durable` also waits for the disk, so that the file survives a power cut.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f"{PARTIAL}{os.getpid()}-{path.name}")
    try:
        yield scratch
        if durable:
            with scratch.open("rb+") as file:
                os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 with Unix line ends, whole or not at all."""
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="\n")


def cache_folder(*parts: str) -> Path:
    """Where results that can be computed again are kept: `$MVALIGN_CACHE`, or `~/.cache/mvalign`."""
    folder = Path(os.environ.get("MVALIGN_CACHE") or Path.home() / ".cache" / "mvalign", *parts)
    folder.mkdir(parents=True, exist_ok=True)
    return folder
