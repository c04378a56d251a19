"""Requests to stop: Ctrl-C, a scheduler's SIGTERM, or a file called `stop` in the run's folder."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

STOP = "stop"


class Abandoned(BaseException):
    """The step was given up before it changed any weight."""


class Interrupts:
    """While it is entered, a request waits until the run has saved. So does a second, which would lose the save."""

    def __init__(self, out: Path) -> None:
        self.file, self.heard, self.hasty = out / STOP, False, False
        self.handlers: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            self.handlers = {number: signal.signal(number, self._hear) for number in (signal.SIGINT, signal.SIGTERM)}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self.handlers.items():
            signal.signal(number, handler)

    @property
    def asked(self) -> bool:
        return self.heard or self.file.exists()

    @contextmanager
    def abandoning(self, allowed: bool) -> Iterator[None]:
        """In here a signal raises `Abandoned`: a step or a preview may take longer than a launcher will wait."""
        if allowed and self.heard:
            raise Abandoned
        self.hasty = allowed
        try:
            yield
        finally:
            self.hasty = False

    def _hear(self, _number: int, _frame: object) -> None:
        self.heard = True
        if self.hasty:
            self.hasty = False
            raise Abandoned
