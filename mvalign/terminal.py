"""The terminal. Results go to standard output, progress and warnings to standard error.

Markup is off, so that users' text stays text; style with `rich.text.Text`.
"""

import logging

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

out = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
err = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)


def progress(*, show: bool = True) -> Progress:
    """A progress bar with the time left, drawn only on a terminal."""
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    return Progress(
        *columns, console=err, transient=True, redirect_stdout=False, disable=not (show and err.is_terminal)
    )


def hours(seconds: float) -> str:
    """To two figures or so."""
    for least, digits in (36_000, 0), (3600, 1):
        if seconds >= least:
            return f"{seconds / 3600:,.{digits}f} hours"
    return f"{seconds / 3600:.2f} hours"


class LogHandler(logging.Handler):
    """Shows what the library logs, above any progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            err.print(f"Warning: {record.getMessage()}", style="yellow")
        else:
            err.print(record.getMessage())
