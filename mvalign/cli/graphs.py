from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mvalign import terminal
from mvalign.cli.options import FORCE, assignments, check_out_folder
from mvalign.errors import counted

if TYPE_CHECKING:
    from mvalign.causal import CausalModel


def command(
    out: Annotated[Path, typer.Option(help="The folder to write to.")],
    mechanic: Annotated[str | None, typer.Option(help="One mechanic, such as shield. By default, all.")] = None,
    causal: Annotated[
        Path | None, typer.Option(help="Your causal.json, or a model or contrast folder. By default, the battle.")
    ] = None,
    keep: Annotated[
        list[str] | None, typer.Option(metavar="VARIABLE", help="Marginalise out all but these. Repeats.")
    ] = None,
    set_: Annotated[
        list[str] | None, typer.Option("--set", metavar="K=V", help="Graph this intervention. Repeats.")
    ] = None,
    force: FORCE = False,
) -> None:
    """Write the causal, marginalised, parallel-world and counterfactual graphs, as JSON and SVG."""
    from mvalign.causal.graphs_folder import write_graphs

    check_out_folder(out)
    model, do = _model(causal), assignments("--set", set_)
    written = write_graphs(model, out, mechanic, keep=keep or (), do=do, force=force)
    terminal.out.print(f"Wrote {counted(len(written) // 2, 'graph')} to {out}, as JSON and SVG.")
    settings = model.resolve(do)
    asked = {model[name].name for name in keep or model.names} - settings.keys()
    if not model.descendants(model.names):
        terminal.err.print("No variable of this model causes another. A graph.json or a causal.json states causes.")
    elif settings and asked and not asked & model.descendants(settings):
        terminal.err.print(f"Setting {' and '.join(settings)} reaches no other variable of the counterfactual graph.")
    elif not (model.mechanics or keep or do):
        terminal.err.print("This model has no statements. For its other graphs, give --keep VARIABLE or --set K=V.")


def _model(path: Path | None) -> "CausalModel":
    if path is None:
        from mvalign.game import BATTLE

        return BATTLE
    from mvalign.causal import CausalModel
    from mvalign.contrasts.folder import ContrastFolder

    if path.name == "graph.json":  # Edges alone are no model: the table beside them gives the values.
        return ContrastFolder.open(path.parent).causal
    if not path.is_dir():
        return CausalModel.load(path)
    stated = path / "causal.json"
    return CausalModel.load(stated) if stated.exists() else ContrastFolder.open(path).causal
