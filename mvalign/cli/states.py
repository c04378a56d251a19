"""Showing a state in the terminal."""

import textwrap
from collections.abc import Collection, Mapping

from mvalign import terminal
from mvalign.causal.node import spelt

GUESSED = "Guessed, as the picture is unfamiliar"


def print_reading(
    state: Mapping[str, object],
    inferred: Collection[str],
    given: Collection[str] = (),
    *,
    familiar: bool = True,
    intervals: Mapping[str, tuple[float, float]] | None = None,
) -> None:
    """The factual state, by how each value is known."""
    shown = {name: f"{name}={spelt(value)}" for name, value in state.items()}
    for name, (low, high) in (intervals or {}).items():
        shown[name] += f" ({spelt(low)} to {spelt(high)})"
    kinds = dict.fromkeys(state, GUESSED)
    if familiar:
        kinds = {name: "Inferred" if name in inferred else "Read" for name in state}
    kinds |= dict.fromkeys(given, "Given")
    for kind in "Given", "Read", "Inferred", GUESSED:
        if words := [shown[name] for name in state if kinds[name] == kind]:
            terminal.out.print(f"{kind}:", style="bold")
            width = min(terminal.out.width, 120)
            terminal.out.print(textwrap.fill("  ".join(words), width, initial_indent="  ", subsequent_indent="  "))
