"""Loading a user's own code, named on the command line as `module:function` or `path/to/file.py:function`."""

import importlib
import importlib.util
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from mvalign.errors import InputError, unknown
from mvalign.foreign import users_code


def load(spec: str) -> Callable[..., Any]:
    """The function that `spec` names. Modules are looked for in the current folder first, as `python -m` does."""
    source, _, name = spec.rpartition(":")
    is_file = source.endswith(".py")
    if not (name.isidentifier() and (is_file or all(part.isidentifier() for part in source.split(".")))):
        raise InputError(f"Name your function as module:function or file.py:function, not {spec!r}.")
    module = _from_file(Path(source)) if is_file else _from_name(source)
    function = getattr(module, name, None)
    if function is None:
        public = [key for key, value in vars(module).items() if callable(value) and not key.startswith("_")]
        raise unknown(f"function of {source}", name, public)
    if not callable(function):
        raise InputError(f"{spec} is a {type(function).__name__}, not a function.")
    return function


def call(spec: str, *arguments: Any, **options: Any) -> Any:
    """Load the function and call it. What it raises is reported with its file and line."""
    function = load(spec)
    with users_code(spec):
        return function(*arguments, **options)


def _look_in(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
    importlib.invalidate_caches()


def _from_name(name: str) -> ModuleType:
    _look_in(Path.cwd())
    with users_code(f"Importing {name}"):
        try:
            return importlib.import_module(name)
        except ModuleNotFoundError as error:
            if not f"{name}.".startswith(f"{error.name}."):
                raise
    raise InputError(f"There is no module {name}, in the current folder or installed. A path works too: file.py:name.")


def _from_file(path: Path) -> ModuleType:
    # The prefix keeps a file called random.py from replacing that module.
    spec = importlib.util.spec_from_file_location(f"_mvalign_plugin_{path.stem}", path) if path.is_file() else None
    if spec is None or spec.loader is None:
        raise InputError(f"There is no file {path}.")
    _look_in(path.resolve().parent)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    with users_code(f"Importing {path}"):
        spec.loader.exec_module(module)
    return module
