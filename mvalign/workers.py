"""Worker processes that leave Ctrl-C and standard output to their parent, and die with it."""

import multiprocessing
import os
import signal
import threading
from concurrent.futures import ProcessPoolExecutor

_MOST_WORKERS = 61
"""Windows allows no more."""


def cores() -> int:
    """How many this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def pool(workers: int) -> ProcessPoolExecutor:
    """They start afresh, so a script that uses them needs `if __name__ == "__main__":`."""
    return ProcessPoolExecutor(min(workers, _MOST_WORKERS), multiprocessing.get_context("spawn"), _follow_the_parent)


def _follow_the_parent() -> None:
    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    os.dup2(2, 1)  # Standard output is for the parent's results, whatever a user's code or its C libraries print.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
