"""`mvalign eval`"""

import contextlib
import json
import os
import re
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from mvalign import foreign, outputs, plugins, terminal
from mvalign.cli.options import DEVICE, FORCE, PRECISION, WANDB, check_out_folder
from mvalign.errors import InputError
from mvalign.evaluation.options import FILES, Options


def command(
    context: typer.Context,
    model: Annotated[
        list[str] | None,
        typer.Option(help="A model folder, a checkpoint, a hub id, `shipped` or `shipped-clips`. Repeatable."),
    ] = None,
    data: Annotated[
        Path | None, typer.Option(help="A contrast folder, or a simulator as file.py:function. By default the game.")
    ] = None,
    out: Annotated[Path, typer.Option(help="Folder for the report and its figures.")] = Path("runs/eval"),
    method: Annotated[
        list[str] | None, typer.Option(help="twin, offset, replay, ddim or all. By default the best. Repeatable.")
    ] = None,
    limit: Annotated[int | None, typer.Option(help="How many contrasts to score.")] = None,
    edits: Annotated[list[str] | None, typer.Option(help="A folder of any tool's edits of --data. Repeatable.")] = None,
    editor: Annotated[
        list[str] | None, typer.Option(help="Your own module:function(picture, factual, target). Repeatable.")
    ] = None,
    restore: Annotated[bool, typer.Option("--restore", help="Score --edits and --editor restored as well.")] = False,
    variable: Annotated[str | None, typer.Option(help="Score only visible edits of this variable.")] = None,
    steps: Annotated[int | None, typer.Option(help="Of each method.")] = None,
    guidance: Annotated[float | None, typer.Option(help="For every method but twin.")] = None,
    raw: Annotated[bool, typer.Option("--raw", help="No masking: every pixel comes from the model.")] = False,
    sample: Annotated[int, typer.Option(help="Edits for Table 4 and cycles; 0 for none.")] = Options.sample,
    paper: Annotated[bool, typer.Option("--paper", help="Show the published values beside ours.")] = False,
    clip: Annotated[str | None, typer.Option(help="CLIP's weights: a path, a hub id, or off.")] = None,
    dino: Annotated[str | None, typer.Option(help="DINOv2's weights: a folder, a hub id, or off.")] = None,
    judge_steps: Annotated[
        int | None, typer.Option(help="Of the judge: 400 at most by default, 1500 for a full one, 0 for none.")
    ] = None,
    batch: Annotated[int | None, typer.Option("--batch", "--batch-size", help="Edits at a time.")] = None,
    seed: Annotated[int, typer.Option(help="Of the game's contrasts and the methods' noise.")] = 0,
    seeds: Annotated[int, typer.Option(help="Edit so many times, each with other noise.")] = 1,
    wandb: WANDB = "auto",
    as_json: Annotated[bool, typer.Option("--json", help="Print metrics.json.")] = False,
    device: DEVICE = "auto",
    precision: PRECISION = "auto",
    judge: Annotated[
        str | None, typer.Option(help="Your own module:function(picture), which returns the values that it shows.")
    ] = None,
    force: FORCE = False,
) -> None:
    """Score edits against the true counterfactual, and write a report.

    Give --model, --editor or --edits as NAME=... to name it. Those of one name are scored as its seeds.
    """
    from mvalign.reporting import console
    from mvalign.reporting.tracking import check_mode

    editing = method or (), steps, guidance, raw
    options = Options(*editing, limit, variable, sample, judge_steps, clip, dino, batch, seed, seeds, device, restore)
    models, functions, folders = (list(map(_labelled, words or ())) for words in (model, editor, edits))
    check_mode(wandb)
    _check_places(data, [Path(folder) for _, folder in folders], out)
    outputs.check_replaceable([out / name for name in FILES], force=force)
    results = sys.stderr if as_json else sys.stdout

    def show_scores(metrics: dict[str, Any]) -> None:
        with contextlib.redirect_stdout(results):
            terminal.out.print(report.subject(metrics), style="bold")
            console.show([*report.summary(metrics), *report.against_truth(metrics)])
            terminal.out.print()

    with foreign.hosting():
        others = [*((name, plugins.load(spec)) for name, spec in functions), *folders]
        hooks: dict[str, Any] = {"judge": plugins.load(judge) if judge else None, "on_scores": show_scores}
        from mvalign.editing.editor import Editor
        from mvalign.evaluation import evaluate, report
        from mvalign.examples.battle_eval import testbed_for

        places = models if models or others else [("", None)]
        loaded = [(name, Editor.load(place, device, precision)) for name, place in places]
        testbed, options = testbed_for(data, [one for _, one in loaded], options)
        entries: list[Any] = [{name: entry} if name else entry for name, entry in [*loaded, *others]]
        result = evaluate(entries, testbed, command=_as_typed(context), **hooks, **asdict(options))
        page = result.write(out, paper=paper, wandb=wandb, force=force)
    if as_json:
        print(json.dumps({**result.metrics, "report": str(page)}))
    else:
        console.show(report.rest(result.metrics, paper))
        terminal.out.print(f"\nReport: {page}")


def _labelled(word: str) -> tuple[str, str]:
    """The name and the rest of `NAME=PATH`. A path such as `lr=0.1/model` that exists has no name."""
    labelled = re.fullmatch(r"([^=/\\]+)=(.+)", word)
    if not labelled or any(map(os.path.exists, (word, word.rpartition(":")[0]))):
        return "", word
    return labelled[1], os.path.expanduser(labelled[2])  # noqa: PTH111 (a hub id must stay as it is)


def _as_typed(context: typer.Context) -> str:
    """From the parsed flags, none of which takes a secret. The environment, where tokens are, is never recorded."""
    words = ["mvalign", "eval"]
    for flag in context.command.params:
        value = context.params[flag.name or ""]
        if value is True:
            words.append(flag.opts[0])
        elif str(value) != str(flag.default):
            for one in value if flag.multiple else [value]:
                words += [flag.opts[0], str(one)]
    return terminal.command_line(words)


def _check_places(data: Path | None, edits: list[Path], out: Path) -> None:
    from mvalign.contrasts.simulation import names_a_function

    if data and names_a_function(data):
        data = None
    if edits and not data:
        raise InputError("--edits needs --data, the folder of the edited contrasts. `mvalign generate` writes one.")
    for flag, folder in [("--data", data), *(("--edits", folder) for folder in edits)]:
        if folder and not folder.is_dir():
            raise InputError(f"{flag} needs a folder, and there is none at {folder}.")
        if folder and out.resolve().is_relative_to(folder.resolve()):
            raise InputError(f"--out {out} lies in {folder}, which is only read. Choose a folder outside it.")
    check_out_folder(out)
