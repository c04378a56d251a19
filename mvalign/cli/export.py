"""`mvalign export`"""

from pathlib import Path
from typing import Annotated

import typer

from mvalign import outputs, terminal
from mvalign.cli.options import FORCE, check_out_folder
from mvalign.errors import InputError


def command(
    model: Annotated[str, typer.Argument(help="A model folder, an unfinished run, a run's checkpoint, or a hub id.")],
    out: Annotated[Path, typer.Option(help="A .safetensors file.")],
    format_: Annotated[str, typer.Option("--format", help="kohya: a LoRA for ComfyUI, A1111 and diffusers.")] = "kohya",
    force: FORCE = False,
) -> None:
    """Write a LoRA as the file that other tools load."""
    if out.resolve().is_relative_to(Path(model).resolve()) and out.exists() and not outputs.are_ours([out]):
        raise InputError(f"{out} is part of the model, and inputs are never overwritten. Choose another --out.")
    check_out_folder(out.parent)
    from mvalign.storage.model_folder import export

    with outputs.replacing([out], force=force):
        export(model, out, format_)
    terminal.out.print(f"Wrote {out}. At a strength of 1 it is the LoRA as it was trained.")
