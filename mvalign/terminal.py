"""The terminal. Results go to standard output, progress and warnings to standard error.

Markup is off and control characters are spelt out, so that users' text stays text. Style with `rich.text.Text`.
"""

import logging
import os
import re
import shlex
from collections.abc import Iterable, Iterator
from typing import Any

from rich.console import Console, ConsoleOptions, RenderableType
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.segment import Segment
from rich.text import Text

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
"""What a terminal acts on, but for tabs and line ends."""


def _spelt_out(text: str) -> str:
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


class _Console(Console):
    def render_str(self, text: str, **options: Any) -> Text:
        """Strings are spelt out before they are measured, so that tables stay aligned."""
        return super().render_str(_spelt_out(text), **options)

    def render(self, renderable: RenderableType, options: ConsoleOptions | None = None) -> Iterator[Segment]:
        for segment in super().render(renderable, options):
            yield segment if segment.control else Segment(_spelt_out(segment.text), segment.style)


out = _Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
err = _Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)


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


def command_line(words: Iterable[str], *, windows: bool = os.name == "nt") -> str:
    """A command for the user to paste into this system's shell."""
    if windows:
        return " ".join(map(_quoted_for_windows, words))
    return shlex.join(words)


def _quoted_for_windows(word: str) -> str:
    """For cmd and PowerShell alike. They share no way to quote some characters, so a word with one is left out."""
    if re.fullmatch(r"[\w+=:./\\-]+", word):
        return word
    if re.search(r'["$`%!\x00-\x1f\u201c-\u201e]|\\$', word):
        return '"..."'
    return f'"{word}"'


class LogHandler(logging.Handler):
    """Shows what the library logs, above any progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            err.print(f"Warning: {record.getMessage()}", style="yellow")
        else:
            err.print(record.getMessage())
