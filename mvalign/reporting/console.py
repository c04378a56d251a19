"""A report's paragraphs and tables in the terminal. Headings, notes, plots and pictures are left to the page."""

from collections.abc import Iterable

from mvalign import terminal
from mvalign.reporting.page import Block, Table, Text, shown


def show(blocks: Iterable[Block]) -> None:
    for block in blocks:
        if isinstance(block, Text):
            style = "yellow" if block.style == "warning" else None
            terminal.out.print(f"\n{block.text}", style=style, soft_wrap=False, width=min(terminal.out.width, 120))
        elif isinstance(block, Table) and block.rows[: block.printed]:
            _show_table(block)


def _show_table(table: Table) -> None:
    """In plain columns, so that no figure is cut short in a narrow terminal."""
    rows = table.rows[: table.printed]
    lines = [table.columns, *([shown(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    pads = [str.rjust if numeric else str.ljust for numeric in table.numeric()]
    terminal.out.print(f"\n{table.title}", style="bold")
    for number, line in enumerate(lines):
        cells = (pad(cell, width) for pad, cell, width in zip(pads, line, widths, strict=True))
        terminal.out.print("  ".join(cells).rstrip(), style=None if number else "dim")
    if len(rows) < len(table.rows):
        terminal.out.print(f"The report has {len(table.rows) - len(rows)} more.", style="dim")
