from pathlib import Path
from typing import Annotated

import typer

from mvalign import terminal
from mvalign.cli.options import assignments


def command(
    out: Annotated[Path, typer.Option(help="The folder to write to.")],
    mechanic: Annotated[str | None, typer.Option(help="One mechanic, such as shield. By default, all.")] = None,
    causal: Annotated[
        Path | None, typer.Option(help="Your causal.json, or a folder with one. By default, the battle's.")
    ] = None,
    keep: Annotated[
        list[str] | None, typer.Option(metavar="VARIABLE", help="Marginalise out all but these. Repeats.")
    ] = None,
    set_: Annotated[
        list[str] | None, typer.Option("--set", metavar="K=V", help="Graph this intervention. Repeats.")
    ] = None,
) -> None:
    """Write the causal, marginalised, parallel-world and counterfactual graphs, as JSON and SVG."""
    from mvalign.causal import CausalModel
    from mvalign.causal.graphs_folder import write_graphs

    if causal is None:
        from mvalign.game import BATTLE as model
    else:
        model = CausalModel.load(causal / "causal.json" if causal.is_dir() else causal)
    written = write_graphs(model, out, mechanic, keep=keep or (), do=assignments("--set", set_))
    count = len(written) // 2
    terminal.out.print(f"Wrote {count} graph{'s' * (count != 1)} to {out}, as JSON and SVG.")
    if not (model.mechanics or keep or set_):
        terminal.err.print("This model has no statements. For its other graphs, give --keep VARIABLE or --set K=V.")
