"""Errors for the person at the keyboard: what is wrong, where, and what would work."""

import difflib
import importlib.util
import math
import numbers
from collections.abc import Iterable


class InputError(ValueError):
    """Something that the user gave cannot be used. The command line prints it and exits with 2."""


def unknown(kind: str, word: object, options: Iterable[str]) -> InputError:
    """The error for a misspelt name, with the nearest names that exist."""
    word, options = str(word)[:80], list(options)
    containing = [option for option in options if word and word.lower() in option.lower()]
    nearest = list(dict.fromkeys(difflib.get_close_matches(word, options, cutoff=0.6) + containing))[:4]
    if nearest:
        return InputError(f"Unknown {kind}: {word!r}. Did you mean {' or '.join(nearest)}?")
    listed = ", ".join(options[:12]) + (", ..." if len(options) > 12 else "")
    return InputError(f"Unknown {kind}: {word!r}. " + (f"Choose from {listed}." if options else "There are none."))


def whole(name: str, number: object, least: int, most: float = math.inf) -> int:
    """The number as an int, if it is a whole one within these bounds."""
    if isinstance(number, bool) or not isinstance(number, numbers.Integral) or not least <= int(number) <= most:
        bounds = f"of at least {least}" if most == math.inf else f"from {least} to {most:,}"
        raise InputError(f"The {name} must be a whole number {bounds}, not {number!r}.")
    return int(number)


def counted(count: int, noun: str) -> str:
    """`1 error`, `1,200 errors`."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def require(extra: str, purpose: str, *modules: str) -> None:
    """Say how to install an extra, if one of its modules is missing."""
    missing = [module for module in modules if importlib.util.find_spec(module) is None]
    if missing:
        raise InputError(f'{purpose} needs {", ".join(missing)}. In the checkout, run: pip install ".[{extra}]"')
