"""Numbers that a model never trained on: a note just outside its range, and a refusal far outside."""

from collections.abc import Mapping

from mvalign.causal import State
from mvalign.causal.node import spelt
from mvalign.errors import InputError

Ranges = Mapping[str, tuple[float, float]]
FAR = 0.5
"""In lengths of the range."""


def refuse_far(ranges: Ranges, state: State, model: str) -> None:
    for name, (low, high) in ranges.items():
        if name in state and not low - FAR * (high - low) <= state[name] <= high + FAR * (high - low):
            raise InputError(
                f"{name}={spelt(state[name])} is far outside what {model} trained on, {spelt(low)} to {spelt(high)}."
            )


def notes_on(ranges: Ranges, state: State) -> list[str]:
    notes = []
    for name, (low, high) in ranges.items():
        slack = 1e-3 * (high - low)  # The range is shown rounded, and people type what they are shown.
        if not low - slack <= state[name] <= high + slack:
            trained = f"{spelt(low)} to {spelt(high)}"
            notes.append(
                f"{name}={spelt(state[name])} is outside the trained range, {trained}. Expect a poorer picture."
            )
    return notes
