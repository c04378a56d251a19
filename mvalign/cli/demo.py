"""`mvalign demo`"""

from pathlib import Path
from typing import Annotated

import typer

from mvalign import terminal
from mvalign.cli.options import DEVICE, PRECISION, check_out_folder, command_line


def command(
    out: Annotated[Path, typer.Option(help="Where the pictures go.")] = Path("demo"),
    device: DEVICE = "auto",
    precision: PRECISION = "auto",
) -> None:
    """Edit frames that the shipped model never saw, and score them against the truth."""
    check_out_folder(out)
    from rich.table import Column, Table

    from mvalign import Editor
    from mvalign.evaluation.truth import summary
    from mvalign.examples.demo import run

    demo = run(Editor.load(None, device, precision), out)
    titles = "PSNR", "copying", "landed", "clean", "kept"
    table = Table("What if", *(Column(title, justify="right") for title in titles), box=None)
    rows = {one.what_if: [one] for one in demo.shown} | {f"{len(demo.others)} other what-ifs": demo.others}
    for name, edits in rows.items():
        found, copy = summary(one.score for one in edits), summary(one.copy for one in edits)
        shares = f"{found['landed']:.0%}", f"{found['clean']:.1%}", f"{found['kept']:.2%}"
        table.add_row(name, f"{found['psnr']:.1f} dB", f"{copy['psnr']:.1f} dB", *shares)
    terminal.out.print(table)
    terminal.out.print(f"\nOpen {demo.sheet} to see each edit beside the true counterfactual. Then try your own:")
    terminal.out.print("  " + command_line(["mvalign", "edit", "--image", str(demo.frame), "--set", "shield=1"]))
