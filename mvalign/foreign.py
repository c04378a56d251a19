"""Running a user's code: what it raises becomes a message that says whose error it is, and where."""

import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

from mvalign.errors import InputError

_PACKAGE = Path(__file__).parent


def failure(who: str, error: BaseException) -> InputError:
    """The error for an exception in a user's code. Raise it `from error`, which keeps the traceback for Python."""
    frames = traceback.extract_tb(error.__traceback__)
    foreign = [frame for frame in frames if _PACKAGE not in Path(frame.filename).parents and frame.filename[0] != "<"]
    foreign = [frame for frame in foreign if Path(frame.filename).name != "contextlib.py"]
    own = [frame for frame in foreign if "site-packages" not in Path(frame.filename).parts] or foreign
    where = f" ({own[-1].filename}, line {own[-1].lineno})" if own and not isinstance(error, SyntaxError) else ""
    return InputError(f"{who} raised {type(error).__name__}{f': {error}' if str(error) else ''}{where}")


@contextmanager
def users_code(who: str) -> Iterator[None]:
    """Report what the block raises as `who`'s failure. An `InputError` is clear already, and passes."""
    try:
        yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise failure(who, error) from error


@contextmanager
def hosting() -> Iterator[None]:
    """Around a command that calls users' code, which may neither print among its results nor end it as a success."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except SystemExit as error:
        if isinstance(error.__context__, BrokenPipeError):  # rich exits when its reader, such as `head`, has gone.
            raise
        raise failure("Your code", error) from error
