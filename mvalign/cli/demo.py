"""`mvalign demo`"""

from pathlib import Path
from typing import Annotated

import typer

from mvalign import outputs, terminal
from mvalign.cli.options import DEVICE, FORCE, PRECISION, check_out_folder


def command(
    out: Annotated[Path, typer.Option(help="Where the pictures go.")] = Path("demo"),
    device: DEVICE = "auto",
    precision: PRECISION = "auto",
    force: FORCE = False,
) -> None:
    """Edit frames that the shipped model never saw, and score them against the truth."""
    check_out_folder(out)
    from rich.table import Column, Table

    from mvalign import Editor
    from mvalign.evaluation.truth import summary
    from mvalign.examples.demo import FILES, run

    with outputs.replacing([out / name for name in FILES], force=force):
        demo = run(Editor.load(None, device, precision), out)
    titles = "copying", "twin", "landed", "kept", "ddim", "landed"
    table = Table("What if", *(Column(title, justify="right") for title in titles), box=None)
    rows = {one.what_if: slice(index, index + 1) for index, one in enumerate(demo.shown)}
    rows[f"{len(demo.others)} other what-ifs"] = slice(len(demo.shown), None)
    for name, part in rows.items():
        edits = (demo.shown + demo.others)[part]
        copy, twin = summary(one.copy for one in edits), summary(one.score for one in edits)
        ddim = summary(one.score for one in demo.by_ddim[part])
        ours = f"{twin['psnr']:.1f}", f"{twin['landed']:.0%}", f"{twin['kept']:.2%}"
        table.add_row(name, f"{copy['psnr']:.1f}", *ours, f"{ddim['psnr']:.1f}", f"{ddim['landed']:.0%}")
    terminal.out.print(table)
    terminal.out.print("\nPSNR against the truth, in dB. twin is the default; ddim is the paper's method, unmasked.")
    terminal.out.print(f"Open {demo.sheet} to see the edits, and {demo.mechanic} for the shield mechanic.")
    terminal.out.print("Then try your own:")
    terminal.out.print(
        "  " + terminal.command_line(["mvalign", "edit", "--image", str(demo.frame), "--set", "shield=1"])
    )
