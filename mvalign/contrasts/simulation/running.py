"""Where a simulator runs. An engine's libraries can crash a process that also holds torch, so by default none does."""

import os
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from functools import cache, partial
from typing import Any, NamedTuple

from mvalign import workers
from mvalign.errors import InputError

TIMEOUT = "MVALIGN_SIMULATOR_TIMEOUT"


def timeout() -> int:
    """The seconds that one call may take in a worker."""
    text = os.environ.get(TIMEOUT) or "60"
    if not (text.isdecimal() and 1 <= int(text) <= 10**6):
        raise InputError(f"{TIMEOUT} takes a whole number of seconds, from 1 to 1,000,000, not {text!r}.")
    return int(text)


class Order(NamedTuple):
    result: Callable[[], Any]
    cancel: Callable[[], object]


class Runner:
    """With no processes, work is done here, when its result is first asked for."""

    def __init__(self, name: str, processes: int) -> None:
        self.name, self.processes = name, processes
        self.pool: ProcessPoolExecutor | None = None

    def order(self, work: Callable[..., Any], *arguments: Any) -> Order:
        if not self.processes:
            return Order(cache(partial(work, *arguments)), lambda: None)
        self.pool = self.pool or workers.pool(self.processes)
        future = self._guarded(partial(self.pool.submit, work, *arguments))
        return Order(partial(self._guarded, future.result), future.cancel)

    def close(self) -> None:
        """It starts again if it is given more."""
        if self.pool:
            self.pool.shutdown(cancel_futures=True)
        self.pool = None

    def _guarded(self, action: Callable[[], Any]) -> Any:
        try:
            return action()
        except BrokenExecutor:
            raise InputError(
                f"A worker that ran {self.name} died. If a Timeout is shown above, a call hung there for {timeout()} "
                f"seconds; {TIMEOUT} allows more. Otherwise it crashed or lacked memory, or your script needs "
                '`if __name__ == "__main__":`.'
            ) from None
