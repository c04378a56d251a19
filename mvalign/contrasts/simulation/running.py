"""Where a simulator runs. An engine's libraries can crash a process that also holds torch, so by default none does."""

from collections.abc import Callable
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from functools import cache, partial
from typing import Any, NamedTuple

from mvalign import workers
from mvalign.errors import InputError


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
            advice = 'It may have crashed or lacked memory. A script needs `if __name__ == "__main__":` for workers.'
            raise InputError(f"A worker that ran {self.name} died. {advice}") from None
