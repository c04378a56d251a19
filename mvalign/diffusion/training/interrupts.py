"""Requests to stop: Ctrl-C, a scheduler's SIGTERM, or a file called `stop` in the run's folder."""

import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

STOP = "stop"


class Abandoned(BaseException):
    """The step was given up before it changed any weight."""


class Interrupts:
    """While it is entered, a request waits until the run has saved. A second Ctrl-C does not wait."""

    def __init__(self, out: Path) -> None:
        self.file, self.first, self.hasty = out / STOP, math.inf, False
        self.handlers: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            self.handlers = {number: signal.signal(number, self._heard) for number in (signal.SIGINT, signal.SIGTERM)}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self.handlers.items():
            signal.signal(number, handler)

    @property
    def asked(self) -> bool:
        return self.first < math.inf or self.file.exists()

    @contextmanager
    def abandoning(self, allowed: bool) -> Iterator[None]:
        """In here a signal raises `Abandoned`, because `accelerate launch` kills what has not ended in five seconds."""
        if allowed and self.first < math.inf:
            raise Abandoned
        self.hasty = allowed
        try:
            yield
        finally:
            self.hasty = False

    def _heard(self, number: int, _frame: object) -> None:
        self.first = min(self.first, time.monotonic())
        if number == signal.SIGINT and time.monotonic() > self.first + 1:  # A launcher passes the first one on as well.
            raise KeyboardInterrupt
        if self.hasty:
            self.hasty = False
            raise Abandoned
