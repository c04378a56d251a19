"""Showing a state in the terminal."""

import textwrap
from collections.abc import Collection, Mapping

from mvalign import terminal

GUESSED = "Guessed, as the picture is unfamiliar"


def print_reading(
    state: Mapping[str, str], inferred: Collection[str], given: Collection[str] = (), *, familiar: bool = True
) -> None:
    """The factual state, by how each value is known."""
    kinds = dict.fromkeys(state, GUESSED)
    if familiar:
        kinds = {name: "Inferred" if name in inferred else "Read" for name in state}
    kinds |= dict.fromkeys(given, "Given")
    for kind in "Given", "Read", "Inferred", GUESSED:
        if words := [f"{name}={value}" for name, value in state.items() if kinds[name] == kind]:
            terminal.out.print(f"{kind}:", style="bold")
            width = min(terminal.out.width, 120)
            terminal.out.print(textwrap.fill("  ".join(words), width, initial_indent="  ", subsequent_indent="  "))
