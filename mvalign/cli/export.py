"""`mvalign export`"""

from pathlib import Path
from typing import Annotated

import typer

from mvalign import terminal
from mvalign.cli.options import check_out_folder


def command(
    model: Annotated[str, typer.Argument(help="A model folder, an unfinished run, a run's checkpoint, or a hub id.")],
    out: Annotated[Path, typer.Option(help="The new .safetensors file.")],
    format_: Annotated[str, typer.Option("--format", help="kohya: a LoRA for ComfyUI, A1111 and diffusers.")] = "kohya",
) -> None:
    """Write a LoRA as the file that other tools load."""
    check_out_folder(out.parent)
    from mvalign.storage.model_folder import export

    export(model, out, format_)
    terminal.out.print(f"Wrote {out}. At a strength of 1 it is the LoRA as it was trained.")
