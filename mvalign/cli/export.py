"""`mvalign export`"""

from pathlib import Path
from typing import Annotated

import typer

from mvalign import outputs, terminal
from mvalign.cli.options import FORCE, check_out_folder
from mvalign.errors import InputError

FORMATS = (
    "Of a model: kohya, a LoRA for ComfyUI, A1111 and diffusers; or model, a folder without checkpoints and logs. "
    "Of --data: ai-toolkit, musubi-tuner, simpletuner or instruct-pix2pix."
)


def command(
    out: Annotated[Path, typer.Option(help="A .safetensors file, or a new folder.")],
    model: Annotated[
        str | None, typer.Argument(help="A model folder, an unfinished run, a run's checkpoint, or a hub id.")
    ] = None,
    data: Annotated[Path | None, typer.Option(help="A contrast folder, in place of a model.")] = None,
    format_: Annotated[str | None, typer.Option("--format", help=FORMATS, show_default="kohya")] = None,
    sampler: Annotated[str | None, typer.Option(help="A second model, to serve every method but twin.")] = None,
    reader: Annotated[str | None, typer.Option(help="A second model, whose reader is taken.")] = None,
    force: FORCE = False,
) -> None:
    """Write a LoRA as the file that other tools load, a model as a folder to publish, or pairs for another trainer."""
    if data and not (model or sampler or reader):
        from mvalign.contrasts.exporting import export_data

        check_out_folder(out)
        terminal.out.print(f"Wrote {out}. The trainer's data config is {export_data(data, out, format_ or '')}.")
        return
    if data or not model:
        raise InputError("Name either a model or, with --data alone, a contrast folder.")
    format_ = format_ or "kohya"
    if out.resolve().is_relative_to(Path(model).resolve()) and out.exists() and not outputs.are_ours([out]):
        raise InputError(f"{out} is part of the model, and inputs are never overwritten. Choose another --out.")
    check_out_folder(out.parent)
    from mvalign.storage.export import export

    with outputs.replacing([] if format_ == "model" else [out], force=force):
        export(model, out, format_, sampler, reader)
    terminal.out.print(f"Wrote {out}.")
    if format_ == "kohya":
        terminal.out.print("At a strength of 1 it is the LoRA as it was trained.")
