"""`mvalign train`"""

import logging
import os
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mvalign import terminal
from mvalign.cli.options import CATEGORIES, NUMBERS, WANDB_HELP, check_out_folder

if TYPE_CHECKING:
    from mvalign.contrasts.training_data import TrainingData
    from mvalign.training.config import Config


def command(
    overrides: Annotated[
        list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Config keys; --dry-run lists them.")
    ] = None,
    config: Annotated[Path | None, typer.Option(help="A YAML file, or the name of one that ships.")] = None,
    base: Annotated[
        str | None, typer.Option(help="Stable Diffusion or a DDPM: hub id, folder or .safetensors file.")
    ] = None,
    data: Annotated[
        str | None, typer.Option(help="A contrast folder, or a simulator as file.py:function. By default the game.")
    ] = None,
    out: Annotated[Path, typer.Option(help="The model folder.")] = Path("runs/default"),
    steps: Annotated[int | None, typer.Option(help="How many updates.")] = None,
    minutes: Annotated[float | None, typer.Option(help="How long the whole command may take.")] = None,
    seed: Annotated[int | None, typer.Option(help="Of the weights, the batches and the noise.")] = None,
    bins: Annotated[list[str] | None, typer.Option(help="COLUMN=COUNT or COLUMN=EDGE,EDGE,...; repeatable.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the config and what it would cost.")] = False,
    by_memory: Annotated[
        bool, typer.Option("--by-memory", help="Without --config or --base, take OpenJourney if the GPU holds it.")
    ] = False,
    numbers: NUMBERS = None,
    categories: CATEGORIES = None,
    device: Annotated[
        str | None, typer.Option(help="cpu, cuda, cuda:N or mps. By default the best that works.")
    ] = None,
    precision: Annotated[str | None, typer.Option(help="fp32, bf16 or fp16. By default the quickest.")] = None,
    wandb: Annotated[str | None, typer.Option(help=WANDB_HELP)] = None,
) -> None:
    """Train an editor: by default, the pocket backbone for ten minutes. The same command again resumes."""
    started, first = time.monotonic(), os.environ.get("RANK", "0") == "0"
    if not first:
        logging.getLogger("mvalign").setLevel(logging.ERROR)
    from mvalign.backbones import builder_for, is_undecided
    from mvalign.contrasts.tables.bins import parse_bins
    from mvalign.training.config_file import load_config

    values: dict[str, object] = {"base": base, "data.folder": data, "steps": steps, "minutes": minutes, "seed": seed}
    values |= {"device": device, "precision": precision, "log.wandb": wandb}
    values |= {"data.numbers": numbers or None, "data.categories": categories or None}
    given = overrides or (), values | {"data.bins": parse_bins(bins) if bins else None}
    chosen = load_config(config, *given)
    if by_memory and not config and is_undecided(chosen):
        from mvalign.training.by_memory import choose_preset

        chosen = load_config(choose_preset(out, chosen), *given)
    builder = builder_for(chosen)
    if dry_run:
        from mvalign.training.dry_run import dry_run as estimate

        if first:
            terminal.out.print(estimate(chosen, _training_data(chosen)))
        return

    from mvalign.training.runtime.workspace import Run, check_place

    builder.check_sources()
    resumed = check_place(out, chosen)
    if first:
        check_out_folder(out)
    chosen, contrasts = chosen.suited(_training_data(resumed))

    from mvalign.config import METHODS
    from mvalign.storage.record import Record
    from mvalign.training.first_edit import leave_example
    from mvalign.training.run import train

    train(chosen, out, contrasts, started)
    if first:
        trained = Run.read(out).settings(out)
        twin = trained.trains_twin and trained.edit.ranked(METHODS)[0] == "twin"
        unread = contrasts.train.causal.names if chosen.reader.steps == 0 else Record.read(out).unread
        arguments = leave_example(contrasts, out, unread=unread, twin=twin)
        terminal.out.print(f"The model is in {out}. Try it:")
        terminal.out.print(terminal.command_line(["mvalign", "edit", "--model", str(out), *arguments]))


def _training_data(config: "Config") -> "TrainingData":
    if config.data.folder:
        from mvalign.contrasts.training_data import TrainingData

        return TrainingData.of(config.data)
    from mvalign.examples.battle_data import training_data

    return training_data(config)
