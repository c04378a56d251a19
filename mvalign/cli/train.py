"""`mvalign train`"""

import os
import shlex
import time
from pathlib import Path
from typing import Annotated

import typer

from mvalign import terminal


def command(
    overrides: Annotated[list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Config keys.")] = None,
    config: Annotated[Path | None, typer.Option(help="A YAML file, or the name of one that ships.")] = None,
    base: Annotated[str | None, typer.Option(help="A Stable Diffusion checkpoint: hub id or folder.")] = None,
    data: Annotated[str | None, typer.Option(help="A contrast folder. By default the game draws contrasts.")] = None,
    out: Annotated[Path, typer.Option(help="The model folder.")] = Path("runs/default"),
    steps: Annotated[int | None, typer.Option(help="How many updates.")] = None,
    minutes: Annotated[float | None, typer.Option(help="How long the whole command may take.")] = None,
    seed: Annotated[int | None, typer.Option(help="Of the weights, the batches and the noise.")] = None,
    bins: Annotated[list[str] | None, typer.Option(help="COLUMN=COUNT or COLUMN=EDGE,EDGE,...; repeatable.")] = None,
) -> None:
    """Train an editor. The same command again resumes."""
    started = time.monotonic()
    from mvalign.contrasts.bins import parse_bins
    from mvalign.diffusion.training.config_file import load_config

    values = {"base": base, "data.folder": data, "steps": steps, "minutes": minutes, "seed": seed}
    chosen = load_config(config, overrides or (), values | {"data.bins": parse_bins(bins) if bins else None})

    from mvalign.diffusion.training.workspace import check_place
    from mvalign.examples.battle_data import training_data

    check_place(out, chosen)
    contrasts = training_data(chosen)

    from mvalign.diffusion.training.run import train

    train(chosen, out, contrasts, started)
    if os.environ.get("RANK", "0") == "0":
        from mvalign.diffusion.training.example import leave_example

        terminal.out.print(f"The model is in {out}. Try it:")
        terminal.out.print(shlex.join(["mvalign", "edit", "--model", str(out), *leave_example(contrasts, out)]))
