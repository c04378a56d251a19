"""`mvalign import`."""

import re
import shlex
from pathlib import Path
from typing import Annotated

import typer

from mvalign import terminal
from mvalign.errors import InputError


def command(
    source: Annotated[
        Path, typer.Argument(help="A parquet file, a folder of them, or a folder of captioned pictures.")
    ],
    out: Annotated[Path, typer.Option(help="The new contrast folder.")],
    size: Annotated[
        str | None,
        typer.Option(metavar="N|WxH", help="Scale and crop to this size.", show_default="the first picture's"),
    ] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Read only this many examples.")] = None,
    before: Annotated[str | None, typer.Option(metavar="COLUMN", help="The column of the original pictures.")] = None,
    after: Annotated[str | None, typer.Option(metavar="COLUMN", help="The column of the edited pictures.")] = None,
    caption: Annotated[str | None, typer.Option(metavar="COLUMN", help="The column of their captions.")] = None,
) -> None:
    """Convert before-and-after pairs, or captioned pictures, into a contrast folder."""
    from mvalign.contrasts.importing import import_folder
    from mvalign.contrasts.importing.sources import Columns

    done = import_folder(source, out, size=_size(size), limit=limit, columns=Columns(before, after, caption))
    width, height = done.size or (0, 0)
    terminal.out.print(
        f"Wrote {done.contrasts:,} contrasts, {done.pictures:,} pictures of {width} x {height}, to {out}."
    )
    if done.cropped:
        terminal.out.print(f"Scaled and cropped: {done.cropped:,} pictures. --size chooses another size.")
    if done.skipped:
        terminal.out.print(f"Skipped, for a broken or missing picture or caption: {len(done.skipped):,}.")
    terminal.out.print(f"Next: mvalign train --base prompthero/openjourney-v4 --data {shlex.quote(str(out))}")


def _size(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if not (found := re.fullmatch(r"(\d{1,9})(?: *[xX] *(\d{1,9}))?", text.strip())):
        raise InputError(f"--size takes a side (512) or a width and a height (640x480), not {text!r}.")
    return int(found[1]), int(found[2] or found[1])
