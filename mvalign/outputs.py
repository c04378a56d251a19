"""Which files a command may replace: those that mvalign wrote, as long as nobody has changed them.

Each write leaves a receipt in the cache, an empty file whose name is a hash of the path and the content.
"""

import hashlib
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mvalign.errors import InputError
from mvalign.files import cache_folder


def record(paths: Collection[Path], command: str = "") -> None:
    """Note that `command` wrote these files together. With no cache to note it in, they count as the user's."""
    with suppress(InputError, OSError):
        _receipt(paths, command).touch()


def are_ours(paths: Collection[Path], command: str = "") -> bool:
    """Whether just these files were recorded, and are as they were then."""
    try:
        return not any(path.is_symlink() for path in paths) and _receipt(paths, command).exists()
    except (InputError, OSError):
        return False


def is_free(path: Path) -> bool:
    """Whether writing here loses nothing of the user's."""
    return not os.path.lexists(path) or are_ours([path])


def check_replaceable(paths: Collection[Path], *, force: bool = False) -> None:
    """Refuse to write over a user's file. A command asks before its long work."""
    for path in filter(os.path.lexists, paths):
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is in the way, and is not a file. Move it, or write elsewhere.")
        if not (force or are_ours([path])):
            raise InputError(
                f"{path} is in the way. A file that mvalign did not write, or that has changed since, is never "
                "overwritten without --force. Move it, or write elsewhere."
            )


@contextmanager
def replacing(paths: Collection[Path], *, force: bool = False) -> Iterator[None]:
    """Around the writing of a command's results, so that the next command may replace them."""
    check_replaceable(paths, force=force)
    yield
    for path in paths:
        record([path])


def _receipt(paths: Collection[Path], command: str) -> Path:
    digest = hashlib.sha256(os.fsencode(command))
    for path in sorted(paths):
        with path.open("rb") as file:
            digest.update(os.fsencode(path.resolve()) + hashlib.file_digest(file, "sha256").digest())
    return cache_folder("written") / digest.hexdigest()[:32]
