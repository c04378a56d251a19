"""One call of a user's simulator, with its answer checked."""

import faulthandler
import functools
import math
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from mvalign import plugins
from mvalign.causal.spelling import snake
from mvalign.contrasts.clips import is_clip, open_clip
from mvalign.contrasts.clips.timing import USUAL_FPS
from mvalign.contrasts.contrast import World
from mvalign.contrasts.pictures import open_picture
from mvalign.contrasts.tables.parsing import RESERVED
from mvalign.errors import InputError
from mvalign.foreign import users_code

Function = Callable[[int, dict[str, Any]], Any]
_loaded = functools.cache(plugins.load)


def names_a_function(data: object) -> bool:
    """Whether `--data` is `file.py:function` or `module:function`. A folder of that name wins."""
    return bool(re.fullmatch(r"(.+\.py|[\w.]{2,}):\w+|.+\.py", str(data))) and not Path(str(data)).is_dir()


@dataclass(frozen=True)
class Call:
    """With a function's name in place of the function, it can be sent to a worker."""

    function: str | Function
    seconds: float | None = None
    """A longer call ends its process, so only a worker has a limit."""

    @property
    def name(self) -> str:
        return self.function if isinstance(self.function, str) else getattr(self.function, "__name__", "The simulator")

    def __call__(self, seed: int, do: Mapping[str, Any]) -> World:
        """The state has the simulator's own names and values."""
        who = f"{self.name}({seed}, {dict(do)})"
        with users_code(who), _time_limit(self.seconds):
            function = _loaded(self.function) if isinstance(self.function, str) else self.function
            answer = function(seed, dict(do))
        picture, state = answer if isinstance(answer, tuple | list) and len(answer) == 2 else (None, None)
        if not (isinstance(picture, Image.Image | np.ndarray | list) and isinstance(state, Mapping)):
            kinds = " and ".join(type(part).__name__ for part in (answer[:4] if type(answer) is tuple else [answer]))
            raise InputError(f"{who} must return a picture and a dict of its variables, not {kinds or 'nothing'}.")
        plain = {str(name): _plain(who, name, value) for name, value in state.items() if not str(name).startswith("_")}
        if taken := [name for name in plain if snake(name) in RESERVED]:
            raise InputError(f"{who} has a variable called {taken[0]}, which a contrast folder needs. Rename it.")
        if isinstance(picture, list) or is_clip(picture):
            return World(open_clip(picture, f"The clip of {who}").pixels, plain, tuple(do), fps=_fps(who, state))
        return World(np.array(open_picture(picture).pixels), plain, tuple(do))  # An engine may reuse its buffer.


@contextmanager
def _time_limit(seconds: float | None) -> Iterator[None]:
    """It shows where the call hangs, and also stops one that hangs in C."""
    if seconds is None:
        yield
        return
    faulthandler.dump_traceback_later(seconds, exit=True)
    try:
        yield
    finally:
        faulthandler.cancel_dump_traceback_later()


def _fps(who: str, state: Mapping[str, Any]) -> float:
    fps = _plain(who, "_fps", state.get("_fps", USUAL_FPS))
    if isinstance(fps, str) or not 0.1 <= fps <= 240:
        raise InputError(f"{who} gives _fps={fps!r:.40}. Frames a second are a number from 0.1 to 240.")
    return float(fps)


def _plain(who: str, name: str, value: Any) -> bool | int | float | str:
    if hasattr(value, "item") and math.prod(getattr(value, "shape", ())) == 1:
        value = value.item()
    if not isinstance(value, int | float | str) or (isinstance(value, float) and not math.isfinite(value)):
        raise InputError(f"{who} gives {name}={value!r:.40}. A variable is one finite number, a text or a Boolean.")
    return value
