"""Parsing that several commands share."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from mvalign.errors import InputError

MODEL = Annotated[str | None, typer.Option(help="A model folder or a hub id. By default the shipped model.")]
WANDB = Annotated[str, typer.Option(help="auto, online, offline or off.")]
DEVICE = Annotated[str, typer.Option(help="cpu, cuda, cuda:N or mps. By default the best that works.")]
PRECISION = Annotated[str, typer.Option(help="Of the denoiser: fp32, bf16 or fp16. By default the device decides.")]
NUMBERS = Annotated[list[str] | None, typer.Option(metavar="COLUMN", help="A number, though it has few values.")]
CATEGORIES = Annotated[list[str] | None, typer.Option(metavar="COLUMN", help="A category, though it has many numbers.")]
AS_JSON = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]


def check_out_folder(out: Path) -> None:
    """Refuse an `--out` that could not be made, before the long work."""
    if blocker := next((path for path in (out, *out.parents) if path.exists() and not path.is_dir()), None):
        raise InputError(f"--out needs a folder, and {blocker} is a file.")


def assignments(flag: str, words: Iterable[str] | None) -> dict[str, str]:
    """The repeated `KEY=VALUE` words of one flag."""
    found: dict[str, str] = {}
    for word in words or ():
        key, equals, value = (part.strip() for part in word.partition("="))
        if not (key and equals and value):
            raise InputError(f"{flag} takes KEY=VALUE, such as shield=1, not {word!r}.")
        if found.setdefault(key, value) != value:
            raise InputError(f"{flag} gives {key} two values, {found[key]} and {value}. Keep one.")
    return found
