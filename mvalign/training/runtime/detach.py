"""Time to save under `accelerate launch`.

Five seconds after Ctrl-C the launcher kills the script and its descendants, and a whole UNet's checkpoint is 10 GB.
So the script stays behind as a stand-in, and the work goes on in a process that does not descend from it. That process
saves and ends when the stand-in is asked to stop, and dies at once when the stand-in is killed unasked.
"""

import os
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

STOPS = signal.SIGINT, signal.SIGTERM


@contextmanager
def detached() -> Iterator[None]:
    """Enter it before torch is imported. Without that launcher, or with several processes, it does nothing."""
    if sys.platform != "linux" or "ACCELERATE_MIXED_PRECISION" not in os.environ or "RANK" in os.environ:
        yield
        return
    to_worker, to_stand_in = socket.socketpair()
    signal.pthread_sigmask(signal.SIG_BLOCK, STOPS)  # The worker may start before the stand-in is ready for them.
    child = os.fork()
    if child:
        to_stand_in.close()
        os.waitpid(child, 0)
        _stand_in(to_worker)
    if os.fork():
        os._exit(0)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOPS)
    to_worker.close()
    threading.Thread(target=_follow, args=[to_stand_in], daemon=True).start()
    status = 1
    try:
        yield
        status = 0
    except SystemExit as stop:
        status = stop.code if isinstance(stop.code, int) else int(stop.code is not None)
        raise
    finally:
        with suppress(OSError):
            to_stand_in.send(bytes([status % 256]))


def _stand_in(worker: socket.socket) -> NoReturn:
    """Pass on requests to stop, and end as the worker did."""

    def ask(_number: int, _frame: object) -> None:
        with suppress(OSError):
            worker.send(b".")

    for number in STOPS:
        signal.signal(number, ask)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOPS)
    status = b""
    with suppress(OSError):
        while received := worker.recv(1):
            status = received
    os._exit(status[0] if status else 128 + signal.SIGKILL)


def _follow(stand_in: socket.socket) -> None:
    asked = False
    with suppress(OSError):
        while stand_in.recv(1):
            if not asked:
                os.kill(os.getpid(), signal.SIGTERM)
            asked = True
    if not asked:
        os.kill(os.getpid(), signal.SIGKILL)
