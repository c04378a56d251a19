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
    """Edit unseen frames and a clip, show them beside the truth, and score the frames."""
    check_out_folder(out)
    from rich.table import Column, Table

    from mvalign import Editor
    from mvalign.evaluation.truth import summary
    from mvalign.examples.demo import CLIPS, CONTRASTS, FILES, FRAME, MECHANIC, SHEET, run

    with outputs.replacing([out / name for name in FILES], force=force):
        scores = run(Editor.load(None, device, precision), out)
    titles = "PSNR, dB", "landed", "flawless", "kept"
    table = Table("Editor", *(Column(title, justify="right") for title in titles), box=None)
    for name, edits in scores.items():
        mean = summary(edits)
        table.add_row(
            name, f"{mean['psnr']:.1f}", f"{mean['landed']:.0%}", f"{mean['flawless']:.0%}", f"{mean['kept']:.2%}"
        )
    say = terminal.out.print
    say(f"The game's first {CONTRASTS} what-ifs, from the picture and the change alone, against the truth:\n")
    say(table)
    say("\ntwin is the default; ddim is the paper's method, unmasked.")
    say(f"Open {out / SHEET} to see the first edits, and {out / MECHANIC} for the shield mechanic.")
    say(f"In a browser, {out / CLIPS} plays a whole turn, edited. Then try your own:")
    say("  " + terminal.command_line(["mvalign", "edit", "--image", str(out / FRAME), "--set", "shield=1"]))
