"""Parsing that several commands share."""

from collections.abc import Iterable
from typing import Annotated

import typer

from mvalign.errors import InputError

MODEL = Annotated[str | None, typer.Option(help="A model folder or a hub id. By default the shipped model.")]


def assignments(flag: str, words: Iterable[str] | None) -> dict[str, str]:
    """The repeated `KEY=VALUE` words of one flag."""
    found: dict[str, str] = {}
    for word in words or ():
        key, equals, value = (part.strip() for part in word.partition("="))
        if not (key and equals and value):
            raise InputError(f"{flag} takes KEY=VALUE, such as shield=1, not {word!r}.")
        if found.setdefault(key, value) != value:
            raise InputError(f"{flag} gives {key} two values, {found[key]} and {value}. Keep one.")
    return found
