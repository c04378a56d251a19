"""Drawing an edit again, by what the reader finds in it.

A denoiser follows its condition only part of the way, and drags along what it has only seen together. The reader's
error on the factual picture is taken to carry over to the edit, so an empty edit is never drawn again.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from mvalign.contrasts.contrast import Pixels
from mvalign.contrasts.prompt import Prompt
from mvalign.editing import methods
from mvalign.editing.methods import Drawn, Settings
from mvalign.reading.interpretation import NEAR, SEEN, ReaderOutput
from mvalign.reading.reader import Reader
from mvalign.storage.model_folder import Model

GAIN = 0.8
REACH = 0.25
"""How far a correction may lead from the number that was asked, as a share of its range."""
Floats = NDArray[np.float64]


def checked(
    model: Model,
    reader: Reader,
    pictures: Pixels,
    factual: Sequence[Prompt],
    target: Sequence[Prompt],
    settings: Settings,
) -> Drawn:
    """The edits, after as many corrections and retries as the settings ask for."""

    def towards(prompts: Sequence[Prompt]) -> Drawn:
        return methods.draw(model.backbone, pictures, factual, prompts, settings)

    def by_replay(one: slice, attempt: int) -> Drawn:
        other = replace(settings, method="replay", steps=model.edit.replay_steps, seed=settings.seed + 1 + attempt)
        return methods.draw(model.backbone, pictures[one], factual[one], target[one], other)

    if settings.corrections and reader.causal.numbers:
        drawn = corrected(towards, reader, pictures, factual, target, settings.corrections)
    else:
        drawn = towards(target)
    if settings.retries:
        return retried(by_replay, reader, drawn, pictures, factual, target, settings.retries)
    return drawn


def corrected(
    draw: Callable[[Sequence[Prompt]], Drawn],
    reader: Reader,
    pictures: Pixels,
    factual: Sequence[Prompt],
    target: Sequence[Prompt],
    rounds: int,
) -> Drawn:
    """`draw` edits the pictures towards any targets. Each keeps the drawing that the reader finds nearest to its own.

    A correction that makes things worse is taken back, and tried again at half its size.
    """
    before, numbers, count = reader.look(pictures), reader.causal.numbers, len(pictures)
    wanted, spans = _numbers(reader, target), np.array([number.span for number in numbers.values()])
    low, high = np.transpose([number.range for number in numbers.values()])
    least = np.maximum(wanted - REACH * spans, np.minimum(wanted, low))
    most = np.minimum(wanted + REACH * spans, np.maximum(wanted, high))
    seen = np.stack([one.beyond(NEAR * one.span) < 1 - SEEN for one in before.numbers.values()], 1)
    seen &= np.array([first != second for first, second in zip(factual, target, strict=True)])[:, None]
    aim = wanted - _numbers(reader, factual) + _values(before)

    def tried(asked: Floats) -> tuple[Drawn, Floats, Floats]:
        """With what each number falls short by, and each picture's fault in all."""
        drawn = draw(
            [
                _asking(prompt, dict(zip(numbers, row, strict=True)))
                for prompt, row in zip(target, asked.tolist(), strict=True)
            ]
        )
        after = reader.look(drawn.pictures)
        short = np.nan_to_num(aim - _values(after)) * seen
        return drawn, short, (np.abs(short) / spans).sum(1) + NEAR * _disbelief(reader, after, target)

    asked, gain = wanted.copy(), np.full((count, 1), GAIN)
    best, short, fault = tried(asked)
    for _ in range(rounds * bool(seen.any())):
        other = np.clip(asked + gain * short, least, most)
        drawn, left, found = tried(other)
        better = found < fault
        best.pictures[better], best.masks[better] = drawn.pictures[better], drawn.masks[better]
        asked[better], short[better], fault[better] = other[better], left[better], found[better]
        gain[~better] /= 2
    return best


def retried(
    redraw: Callable[[slice, int], Drawn],
    reader: Reader,
    drawn: Drawn,
    pictures: Pixels,
    factual: Sequence[Prompt],
    target: Sequence[Prompt],
    attempts: int,
) -> Drawn:
    """An edit that lost a category gives way to any better `redraw(place, attempt)` of its picture."""
    lost = _disbelief(reader, reader.look(drawn.pictures), target) - _disbelief(reader, reader.look(pictures), factual)
    for index in np.flatnonzero(lost > 1 - SEEN).tolist():
        one = slice(index, index + 1)
        options = [Drawn(drawn.pictures[one], drawn.masks[one])]
        options += [redraw(one, attempt) for attempt in range(attempts)]
        found = [faults(reader, option.pictures, target[one]) for option in options]
        drawn.pictures[one], drawn.masks[one] = options[np.argmin(found)]
    return drawn


def faults(reader: Reader, pictures: Pixels, target: Sequence[Prompt]) -> Floats:
    """How far the reader finds each picture from its state: a number by shares of its range, a category by `NEAR`."""
    found = reader.look(pictures)
    total = NEAR * _disbelief(reader, found, target)
    for wanted, number in zip(_numbers(reader, target).T, found.numbers.values(), strict=True):
        total += np.abs(wanted - number.values) / number.span
    return total


def _numbers(reader: Reader, prompts: Sequence[Prompt]) -> Floats:
    """(batch, number), with NaN for one that is withheld."""
    return np.array([[prompt.state.get(name, np.nan) for name in reader.causal.numbers] for prompt in prompts], float)


def _values(output: ReaderOutput) -> Floats:
    return np.stack([one.values for one in output.numbers.values()], 1)


def _asking(prompt: Prompt, numbers: dict[str, float]) -> Prompt:
    return replace(prompt, state={name: numbers.get(name, value) for name, value in prompt.state.items()})


def _disbelief(reader: Reader, output: ReaderOutput, prompts: Sequence[Prompt]) -> Floats:
    """How many of the categories that were asked for the reader expects to be missing."""
    missing = np.zeros(len(prompts))
    for name, category in reader.causal.categories.items():
        for index, prompt in enumerate(prompts):
            if name in prompt.state:
                missing[index] += 1 - output.beliefs[name][index, category.codes[prompt.state[name]]]
    return missing
