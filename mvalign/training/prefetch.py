"""Making the examples of the next steps in worker processes, while the device computes.

An example depends on its step and place alone, so where it is made changes nothing. The workers are loky's: unlike
those of multiprocessing they do not run the user's script again, so it needs no `__main__` guard.
"""

import logging
import os
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import cache
from typing import Any, Generic, TypeVar

import cloudpickle
import psutil
import torch

from mvalign.config import DataConfig
from mvalign.contrasts.contrast import ContrastSource
from mvalign.workers import cores

log = logging.getLogger(__name__)

MOST_WORKERS = 4
STEPS_AHEAD = 2
"""For each worker."""
T = TypeVar("T")


def workers_for(config: DataConfig, source: ContrastSource, device: torch.device, processes: int = 1) -> int:
    """A simulator has workers of its own, and a CPU that trains has no core to spare."""
    if getattr(source, "has_workers", False):
        return 0
    if config.workers is not None:
        return config.workers
    if device.type == "cpu":
        return 0
    return min(MOST_WORKERS, cores() // (2 * processes))


class Prefetch(Generic[T]):
    """`make(step, place)` for the places of a pass. It expects to be asked for the same places in the next steps."""

    def __init__(self, make: Callable[[int, int], T], workers: int = 0) -> None:
        self.make, self.workers = make, workers
        self.pool: Any = None
        self.ordered: dict[tuple[int, range], Future[list[T]]] = {}

    def __call__(self, step: int, places: range) -> list[T]:
        made, trouble = None, None
        order = self.ordered.pop((step, places), None)
        if order:
            trouble = order.exception()
            made = None if trouble else order.result()
        if made is None:  # The first pass fills the source's caches. A fault of the data is raised here.
            made = [self.make(step, place) for place in places]
        if self.workers and not trouble:
            try:
                self._order(step, places)
            except Exception as error:  # Pickling a user's source may raise anything.
                trouble = error
        if trouble:
            reason = (str(trouble).splitlines() or [type(trouble).__name__])[0][:200]
            log.warning("Workers cannot prepare the batches (%s), so training goes on without them.", reason)
            self.close()
        return made

    def close(self) -> None:
        self.workers = 0
        self.ordered.clear()
        if self.pool:
            self.pool.shutdown()
        self.pool = None

    def _order(self, step: int, places: range) -> None:
        if not self.pool:
            from joblib.externals.loky import ProcessPoolExecutor

            arguments = cloudpickle.dumps(self.make), os.getpid()
            one_thread = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
            self.pool = ProcessPoolExecutor(self.workers, initializer=_start, initargs=arguments, env=one_thread)
        for later in range(step + 1, step + 1 + STEPS_AHEAD * self.workers):
            if (later, places) not in self.ordered:
                self.ordered[later, places] = self.pool.submit(_made, later, places)


_pickled = b""
"""In a worker: the function that makes examples."""


def _start(pickled: bytes, parent: int) -> None:
    """A worker leaves Ctrl-C to its parent, and ends when that has."""
    global _pickled
    _pickled = pickled

    def watch() -> None:
        with suppress(psutil.Error):
            process = psutil.Process(parent)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


@cache
def _maker() -> Callable[[int, int], Any]:
    return cloudpickle.loads(_pickled)


def _made(step: int, places: range) -> list[Any]:
    return [_maker()(step, place) for place in places]
