"""Options, and their checks, that several commands share."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from mvalign.errors import InputError
from mvalign.files import PARTIAL

MODEL = Annotated[
    str | None,
    typer.Option(help="A model folder, a run's checkpoint, a hub id or `shipped-clips`. By default the shipped model."),
]
WANDB_HELP = "online uploads to wandb, and off logs nothing. By default the run is kept on disk."
WANDB = Annotated[str, typer.Option(help=WANDB_HELP, show_default=False)]
FORCE = Annotated[bool, typer.Option("--force", help="Also replace files that mvalign did not write.")]
DEVICE = Annotated[str, typer.Option(help="cpu, cuda, cuda:N or mps. By default the best that works.")]
PRECISION = Annotated[str, typer.Option(help="Of the denoiser: fp32, bf16 or fp16. By default the device decides.")]
NUMBERS = Annotated[list[str] | None, typer.Option(metavar="COLUMN", help="A number, though it has few values.")]
CATEGORIES = Annotated[list[str] | None, typer.Option(metavar="COLUMN", help="A category, though it has many numbers.")]
AS_JSON = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]


def check_out_folder(out: Path) -> None:
    """Refuse a folder of `--out` that could not be made or written to, before the long work. Nothing is left."""
    nearest = next(path for path in (out, *out.parents, Path()) if path.exists())
    if not nearest.is_dir():
        raise InputError(f"--out needs a folder, and {nearest} is a file.")
    try:
        (probe := nearest / f"{PARTIAL}{os.getpid()}").mkdir(exist_ok=True)
        probe.rmdir()
    except OSError as error:
        raise InputError(f"Cannot write in {nearest}: {error.strerror}. Give an --out that you can write to.") from None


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
