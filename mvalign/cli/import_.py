"""`mvalign import`."""

import math
import re
from pathlib import Path
from typing import Annotated

import typer

from mvalign import terminal
from mvalign.cli.options import check_out_folder
from mvalign.errors import InputError, counted


def command(
    out: Annotated[Path, typer.Option(help="The contrast folder to write.")],
    source: Annotated[
        Path | None, typer.Argument(help="A parquet file, a folder of them, or a folder of captioned pictures.")
    ] = None,
    size: Annotated[
        str | None,
        typer.Option(metavar="N|WxH", help="Scale and crop to this size.", show_default="each picture's own"),
    ] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Read only this many examples.")] = None,
    before: Annotated[str | None, typer.Option(help="The folder, or the column, of the original pictures.")] = None,
    after: Annotated[str | None, typer.Option(help="The folder, or the column, of the edited pictures.")] = None,
    caption: Annotated[str | None, typer.Option(metavar="COLUMN", help="The column of their captions.")] = None,
    instruction: Annotated[str | None, typer.Option(help='One caption for all, such as "add a hat".')] = None,
    as_is: Annotated[bool, typer.Option("--as-is", help="Undo no drift: a shift or a tint is meant.")] = False,
) -> None:
    """Convert before-and-after pairs, or captioned pictures, into a contrast folder, and undo their drift."""
    from mvalign.contrasts.importing.conversion import import_folder
    from mvalign.contrasts.importing.sources import Columns

    check_out_folder(out)
    columns = Columns(before, after, caption, instruction)
    done = import_folder(source, out, columns, size=_size(size), limit=limit, as_is=as_is)
    smallest, *larger = ("{} x {}".format(*found) for found in sorted(done.sizes, key=math.prod))
    sizes = f"{len(done.sizes):,} sizes, from {smallest} to {larger[-1]}" if larger else smallest
    terminal.out.print(f"Wrote {counted(done.sizes.total(), 'contrast')} of {sizes}, to {out}.")
    if done.restored:
        terminal.out.print(f"Made exact: {counted(len(done.restored), 'pair')}. The edit of {done.restored[0]}.")
    if done.whole:
        terminal.out.print(f"Edited all over: {counted(len(done.whole), 'pair')}, such as {done.whole[0]}.")
    if done.cropped:
        terminal.out.print(f"Scaled and cropped: {done.cropped:,} pictures. --size chooses another size.")
    if done.skipped:
        terminal.out.print(f"Skipped, for a broken or missing picture, caption or contrast: {len(done.skipped):,}.")
    base = [] if done.has_variables else ["--base", "prompthero/openjourney-v4"]
    terminal.out.print(f"Next: {terminal.command_line(['mvalign', 'train', *base, '--data', str(out)])}")


def _size(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if not (found := re.fullmatch(r"(\d{1,9})(?: *[xX] *(\d{1,9}))?", text.strip())):
        raise InputError(f"--size takes a side (512) or a width and a height (640x480), not {text!r}.")
    return int(found[1]), int(found[2] or found[1])
