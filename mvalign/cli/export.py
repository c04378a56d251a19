"""`mvalign export`"""

from pathlib import Path
from typing import Annotated

import typer

from mvalign import outputs, terminal
from mvalign.cli.options import FORCE, check_out_folder
from mvalign.errors import InputError

FORMATS = "kohya: a LoRA for ComfyUI, A1111 and diffusers. model: a model folder without its checkpoints and logs."


def command(
    model: Annotated[str, typer.Argument(help="A model folder, an unfinished run, a run's checkpoint, or a hub id.")],
    out: Annotated[Path, typer.Option(help="A .safetensors file, or a new folder.")],
    format_: Annotated[str, typer.Option("--format", help=FORMATS)] = "kohya",
    sampler: Annotated[str | None, typer.Option(help="A second model, to serve every method but twin.")] = None,
    force: FORCE = False,
) -> None:
    """Write a LoRA as the file that other tools load, or a model as a folder to publish."""
    if out.resolve().is_relative_to(Path(model).resolve()) and out.exists() and not outputs.are_ours([out]):
        raise InputError(f"{out} is part of the model, and inputs are never overwritten. Choose another --out.")
    check_out_folder(out.parent)
    from mvalign.storage.export import export

    with outputs.replacing([] if format_ == "model" else [out], force=force):
        export(model, out, format_, sampler)
    terminal.out.print(f"Wrote {out}.")
    if format_ == "kohya":
        terminal.out.print("At a strength of 1 it is the LoRA as it was trained.")
