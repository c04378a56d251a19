"""Writing files so that a crash or a full disk never leaves half of one."""

import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mvalign.errors import InputError

WEIGHTS = "diffusion_pytorch_model.safetensors"
"""Those of a network, beside its `config.json`."""
PARTIAL = ".partial-"
MAX_JSON_BYTES = 64 * 2**20


@contextmanager
def atomic(path: Path, *, durable: bool = False, suffix: bool = True) -> Iterator[Path]:
    """A scratch path with the same suffix, which replaces `path` if the block ends well.

    `durable` also waits for the disk, so that the file survives a power cut. Without `suffix`, what a killed
    process leaves cannot be taken for a file of its kind.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f"{PARTIAL}{os.getpid()}-{path.name}{'' if suffix else '~'}")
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
    with atomic(path, suffix=False) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="\n")


def cache_folder(*parts: str) -> Path:
    """Where results that can be computed again are kept: `$MVALIGN_CACHE`, or `~/.cache/mvalign`.

    A folder that cannot be written is refused here, so ask for it before the work that fills it.
    """
    folder = Path(os.environ.get("MVALIGN_CACHE") or Path.home() / ".cache" / "mvalign", *parts)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise cache_error(folder, error) from None
    return folder


def cache_error(folder: Path, error: OSError) -> InputError:
    advice = "Set MVALIGN_CACHE to a folder that you can write to, and that has room."
    return InputError(f"Cannot write the cache in {folder}: {error.strerror or error}. {advice}")


def read_json(path: Path) -> dict[str, Any]:
    """The JSON object in a file, in any Unicode encoding."""
    try:
        if path.stat().st_size > MAX_JSON_BYTES:
            raise InputError(f"{path} is over {MAX_JSON_BYTES // 2**20} MiB, too large for what it should hold.")
        data = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except (json.JSONDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}.") from None
    if not isinstance(data, dict):
        raise InputError(f"{path} should hold a JSON object, in curly brackets.")
    return data


def check_format(path: Path, found: object, newest: int) -> None:
    """Refuse a file whose format version this release does not know."""
    if not isinstance(found, int) or found < 1:
        raise InputError(f"{path} has no valid format version: {found!r}.")
    if found > newest:
        raise InputError(f"{path} has format version {found}, and this mvalign reads up to {newest}. Upgrade mvalign.")
