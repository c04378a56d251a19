"""Drawing an edit again, with numbers that make up for what the reader finds in it.

A denoiser follows its condition only part of the way, and drags along what it has only seen together. The reader's
error on the factual picture is taken to carry over to the edit, so an empty edit needs no correction.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from mvalign.causal import CausalModel
from mvalign.contrasts.contrast import Pixels
from mvalign.diffusion.editing.methods import Drawn
from mvalign.diffusion.editing.reader import Reader
from mvalign.diffusion.editing.reading import NEAR, SEEN
from mvalign.diffusion.prompt import Prompt

GAIN = 0.8
REACH = 0.25
"""How far a correction may lead from the number that was asked, as a share of its range."""


def corrected(
    draw: Callable[[Sequence[Prompt]], Drawn],
    reader: Reader,
    pictures: Pixels,
    factual: Sequence[Prompt],
    target: Sequence[Prompt],
    rounds: int,
) -> Drawn:
    """`draw` edits the pictures towards any targets. A number that the reader cannot see is left as asked."""
    drawn, before, asked = draw(target), reader.look(pictures).numbers, list(target)
    for _ in range(rounds):
        for name, after in reader.look(drawn.pictures).numbers.items():
            moved, seen = after.values - before[name].values, after.beyond(NEAR * after.span) < 1 - SEEN
            for index in np.flatnonzero(seen).tolist():
                asked[index] = _asking(reader.causal, name, factual[index], target[index], asked[index], moved[index])
        drawn = draw(asked)
    return drawn


def _asking(causal: CausalModel, name: str, factual: Prompt, target: Prompt, asked: Prompt, moved: float) -> Prompt:
    if factual == target or name not in factual.state or name not in target.state:
        return asked
    wanted, reach = target.state[name], REACH * causal.numbers[name].span
    short = wanted - factual.state[name] - moved
    value = np.clip(asked.state[name] + GAIN * short, wanted - reach, wanted + reach)
    return replace(asked, state={**asked.state, name: float(value)})
