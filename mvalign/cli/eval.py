"""`mvalign eval`"""

import contextlib
import json
import sys
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mvalign import foreign, outputs, plugins, terminal
from mvalign.cli.options import DEVICE, FORCE, PRECISION, WANDB, check_out_folder
from mvalign.errors import InputError
from mvalign.evaluation.options import FILES, Options

if TYPE_CHECKING:
    from mvalign.editing.editor import Editor
    from mvalign.evaluation import Testbed
    from mvalign.evaluation.tables import Metrics
    from mvalign.reporting.page import Table

SPARE = 200
"""With --variable, most of the game's contrasts are passed over."""
MOST_COLUMNS = 5
"""A table of more interventions is left to the report."""
MOST_INSTRUCTIONS = 10


def command(
    model: Annotated[
        list[str] | None, typer.Option(help="A model folder, a checkpoint, a hub id, or `shipped`. Repeatable.")
    ] = None,
    data: Annotated[
        Path | None, typer.Option(help="A contrast folder, or a simulator as file.py:function. By default the game.")
    ] = None,
    out: Annotated[Path, typer.Option(help="Folder for metrics.json, edits.csv and report.html.")] = Path("runs/eval"),
    method: Annotated[
        list[str] | None, typer.Option(help="twin, offset, replay, ddim or all. By default the best. Repeatable.")
    ] = None,
    limit: Annotated[int | None, typer.Option(help="How many contrasts to score.")] = None,
    edits: Annotated[
        list[Path] | None, typer.Option(help="A folder of any tool's edits of --data. Repeatable.")
    ] = None,
    editor: Annotated[
        list[str] | None, typer.Option(help="Your own module:function(picture, factual, target). Repeatable.")
    ] = None,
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
    wandb: WANDB = "auto",
    as_json: Annotated[bool, typer.Option("--json", help="Print metrics.json.")] = False,
    device: DEVICE = "auto",
    precision: PRECISION = "auto",
    judge: Annotated[
        str | None, typer.Option(help="Your own module:function(picture), which returns the values that it shows.")
    ] = None,
    force: FORCE = False,
) -> None:
    """Score edits against the true counterfactual, and write a report."""
    from mvalign.reporting.tracking import check_mode

    options = Options(
        method or (), steps, guidance, raw, limit, variable, sample, judge_steps, clip, dino, batch, seed, device
    )
    check_mode(wandb)
    _check_places(data, edits or [], out)
    outputs.check_replaceable([out / name for name in FILES], force=force)
    results = sys.stderr if as_json else sys.stdout

    def show_scores(metrics: "Metrics") -> None:
        with contextlib.redirect_stdout(results):
            _print_scores(metrics)

    with foreign.hosting():
        functions = [plugins.load(spec) for spec in editor or ()]
        hooks: dict[str, Any] = {"judge": plugins.load(judge) if judge else None, "on_scores": show_scores}
        from mvalign.editing.editor import Editor

        names = model or ([] if edits or functions else ["shipped"])
        folders = [None if name == "shipped" and not Path(name).exists() else name for name in names]
        models = [Editor.load(folder, device, precision) for folder in folders]
        testbed, options = _testbed(data, models, options)

        from mvalign.evaluation import evaluate

        result = evaluate([*models, *functions, *(edits or ())], testbed, **hooks, **asdict(options))
        report = result.write(out, paper=paper, wandb=wandb, force=force)
    if as_json:
        print(json.dumps({**result.metrics, "report": str(report)}))
    else:
        _print_rest(result.metrics, paper, report)


def _check_places(data: Path | None, edits: list[Path], out: Path) -> None:
    from mvalign.contrasts.simulation import names_a_function

    if data and names_a_function(data):
        data = None
    if edits and not data:
        raise InputError(
            "--edits needs --data, the folder of contrasts that were edited. `mvalign generate` writes some."
        )
    for flag, folder in [("--data", data), *(("--edits", folder) for folder in edits)]:
        if folder and not folder.is_dir():
            raise InputError(f"{flag} needs a folder, and there is none at {folder}.")
        if folder and out.resolve().is_relative_to(folder.resolve()):
            raise InputError(f"--out {out} lies in {folder}, which is only read. Choose a folder outside it.")
    check_out_folder(out)


def _testbed(data: Path | None, models: list["Editor"], options: Options) -> tuple["Testbed | Path", Options]:
    from mvalign.contrasts.simulation import names_a_function
    from mvalign.evaluation import Testbed
    from mvalign.examples import battle_eval

    if data and names_a_function(data):
        return data, options
    if data:
        return battle_eval.recognised(Testbed.of_folder(data, models), options.limit), options
    count, size = options.limit or battle_eval.CONTRASTS, max([64, *(max(editor.size) for editor in models)])
    testbed = battle_eval.battle(count, size, options.seed, spare=SPARE if options.variable else 1)
    return testbed, replace(options, limit=count)


def _print_scores(metrics: "Metrics") -> None:
    from mvalign.evaluation import tables
    from mvalign.evaluation.verdict import verdicts

    terminal.out.print(tables.subject(metrics), style="bold")
    for verdict in verdicts(metrics):
        terminal.out.print(f"\n{verdict}", soft_wrap=False, width=min(terminal.out.width, 120))
    for table in tables.against_truth(metrics), tables.modes(metrics):
        _print_table(table)
    terminal.out.print()


def _print_rest(metrics: "Metrics", paper: bool, report: Path) -> None:
    from mvalign.evaluation import tables
    from mvalign.evaluation.contenders import RESERVED
    from mvalign.evaluation.verdict import judges_accuracy

    for name in metrics["by_instruction"]:
        if name not in RESERVED:
            _print_table(tables.by_instruction(metrics, name, MOST_INSTRUCTIONS))
    _print_table(tables.axioms(metrics))
    for name, groups in metrics["interventions"].items():
        if name not in RESERVED and len(groups) <= MOST_COLUMNS:
            _print_table(tables.interventions(metrics, name))
            terminal.out.print("* must not move", style="dim")
    for table in tables.composition(metrics), tables.realism(metrics), tables.mechanics(metrics):
        _print_table(table)
    _print_table(tables.table4(metrics, paper))
    terminal.out.print()
    for name, reader in metrics["readers"].items():
        terminal.out.print(f"The reader of {name} gets {reader['accuracy']:.1%} of the values right.")
    if metrics["judge"]:
        terminal.out.print(judges_accuracy(metrics))
    if metrics["table4"]:
        terminal.out.print(f"Table 4 covers the first {metrics['table4']['edits']:,} edits; --sample takes more.")
    for what, why in metrics["not_computed"].items():
        terminal.out.print(f"{what}: not computed. {why}", style="dim")
    for warning in metrics["warnings"]:
        terminal.out.print(warning, style="yellow")
    terminal.out.print(f"Report: {report}")


def _print_table(table: "Table") -> None:
    """In plain columns, so that no figure is cut short in a narrow terminal."""
    from mvalign.reporting.page import shown

    if not table.rows:
        return
    lines = [list(table.columns), *([shown(cell) for cell in row] for row in table.rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    terminal.out.print(f"\n{table.title}", style="bold")
    for number, (first, *rest) in enumerate(lines):
        cells = [first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]
        terminal.out.print("  ".join(cells), style=None if number else "dim")
