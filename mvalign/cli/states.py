"""Showing a state in the terminal."""

import textwrap
from collections.abc import Collection, Mapping

from mvalign import terminal


def print_reading(state: Mapping[str, str], inferred: Collection[str], given: Collection[str] = ()) -> None:
    """The factual state, by how each value is known."""
    kinds = {name: "Given" if name in given else "Inferred" if name in inferred else "Read" for name in state}
    for kind in "Given", "Read", "Inferred":
        if words := [f"{name}={value}" for name, value in state.items() if kinds[name] == kind]:
            terminal.out.print(f"{kind}:", style="bold")
            width = min(terminal.out.width, 120)
            terminal.out.print(textwrap.fill("  ".join(words), width, initial_indent="  ", subsequent_indent="  "))
