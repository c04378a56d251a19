"""`mvalign sample`"""

import json
from pathlib import Path
from typing import Annotated

import typer

from mvalign import outputs, terminal
from mvalign.cli.options import DEVICE, FORCE, MODEL, PRECISION, assignments, check_out_folder
from mvalign.errors import InputError


def command(
    set_: Annotated[
        list[str] | None, typer.Option("--set", metavar="K=V", help="What holds in the second world. Repeatable.")
    ] = None,
    given: Annotated[
        list[str] | None, typer.Option(metavar="K=V", help="A fact of the first world; the rest is drawn.")
    ] = None,
    prompt: Annotated[
        list[str] | None, typer.Option(help="One world's caption (Stable Diffusion). Repeatable.")
    ] = None,
    model: MODEL = None,
    count: Annotated[int, typer.Option(min=1, max=64, help="How many seeds, from --seed up.")] = 1,
    seed: Annotated[int, typer.Option(min=0, max=2**62, help="Of the first world's state, and of the noise.")] = 0,
    steps: Annotated[int | None, typer.Option(help="Of the sampler.")] = None,
    guidance: Annotated[float | None, typer.Option(help="Classifier-free guidance.")] = None,
    out: Annotated[Path, typer.Option(help="A sheet, or a folder for a file a world.")] = Path("worlds.png"),
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    device: DEVICE = "auto",
    precision: PRECISION = "auto",
    force: FORCE = False,
) -> None:
    """Draw parallel worlds from one seed, with no input picture."""
    from mvalign.contrasts.pictures import check_picture_path
    from mvalign.contrasts.writer import FolderWriter, save_contrast

    do, facts, captions = assignments("--set", set_), assignments("--given", given), prompt or []
    if captions and (do or facts):
        raise InputError("Describe the worlds by variables (--set, --given) or by --prompt, not both.")
    sheet = bool(out.suffix) and not out.is_dir()
    writer = FolderWriter(out, command=repr(("sample", do, facts, captions, model, count, seed, steps, guidance)))
    if sheet:
        check_picture_path(out)
        outputs.check_replaceable([out], force=force)
    else:
        writer.check_place()
    check_out_folder(out.parent if sheet else out)

    from mvalign import Editor
    from mvalign.causal.node import spelt
    from mvalign.editing.worlds import parallel_worlds, save_sheet

    editor = Editor.load(model, device, precision)
    with terminal.progress(show=count > 1) as bar:
        seeds = bar.track(range(seed, seed + count), description="Drawing")
        drawn = [parallel_worlds(editor, each, do, facts, captions, steps, guidance) for each in seeds]
    if sheet:
        with outputs.replacing([out], force=force):
            save_sheet(drawn, out)
    else:
        with writer:
            for number, contrast in enumerate(drawn):
                writer.add(save_contrast(out, number, contrast))
    if as_json:
        samples = [
            {"seed": int(one.id), "worlds": [world.state or world.caption for world in one.worlds]} for one in drawn
        ]
        print(json.dumps({"output": str(out), "model": editor.name, "samples": samples}))
        return
    terminal.out.print(f"Model: {editor.name}")
    for one in drawn if not captions else ():
        first, second = (world.state for world in one.worlds)
        names = sorted((name for name in first if first[name] != second[name]), key=editor.causal.order.index)
        moves = ", ".join(f"{name}: {spelt(first[name])} -> {spelt(second[name])}" for name in names)
        terminal.out.print(f"Seed {one.id}: {moves or 'that already holds'}")
    terminal.out.print(f"Wrote {out}")
