"""From what the reader's network makes of a picture, and what is given, to one state that fits the rules."""

import heapq
import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from mvalign.causal import CausalModel, State
from mvalign.causal.changes import with_causes
from mvalign.causal.node import spelt

SEEN = 0.9
"""A value that the network gives less than this is reported as inferred."""
NEAR = 0.1
"""A number counts as right within this share of its range."""
COVERED = 0.9
"""The chance that an interval holds the true number."""
SET_EARLIER = 0.2
"""The odds of a value that the rules could not have produced, against one that they could."""
RULED_OUT = 0.02
"""The picture contradicts a given value that the network gives less than this."""
LEAST_CHANCE = 1e-5
"""Of a mistake. The network's certainty beyond this means nothing."""
BEAM = 8


@dataclass(frozen=True)
class Reading:
    state: State
    confidence: dict[str, float]
    """The network's probability of each value in `state`, or of a number's being near; 1 for what was given."""
    notes: tuple[str, ...] = ()
    """On given values that the picture or the rules contradict."""
    familiar: bool = True
    """False for a picture that is unlike the training data. The state is then a guess."""
    doubted: bool = False
    """True for an unfamiliar picture, and for one at the edge of the training data."""
    intervals: dict[str, tuple[float, float]] = field(default_factory=dict)
    """Of each number that was not given. Nine in ten hold the truth."""
    probability: float = 1.0
    """That all the categories in `state` are right."""
    unshown: tuple[str, ...] = ()
    """Variables that were not given, and that no picture shows."""

    @property
    def inferred(self) -> tuple[str, ...]:
        """The variables that the picture does not settle, and that were inferred from the rest."""
        return tuple(name for name, sure in self.confidence.items() if sure < SEEN or name in self.unshown)


@dataclass(frozen=True)
class Estimates:
    """Of one number, in a batch of pictures. Each is the centre of a Laplace distribution."""

    values: NDArray[np.float64]
    errors: NDArray[np.float64]
    """The expected absolute ones."""
    span: float

    def beyond(self, distance: float) -> NDArray[np.float64]:
        """The chance that the truth lies further off than this."""
        return np.exp(-distance / self.errors)

    @property
    def reach(self) -> NDArray[np.float64]:
        """Half the interval."""
        return -math.log(1 - COVERED) * self.errors


@dataclass(frozen=True)
class ReaderOutput:
    """What the network makes of a batch of pictures."""

    beliefs: dict[str, NDArray[np.float64]]
    """For each category, (batch, values) probabilities."""
    features: NDArray[np.float64]
    """(batch, channel): the last feature map's mean."""
    numbers: dict[str, Estimates] = field(default_factory=dict)

    @property
    def doubts(self) -> NDArray[np.float64]:
        """(batch,): the log of the chance that the likeliest value is wrong, averaged over the variables."""
        wrong = [1 - belief.max(1) for belief in self.beliefs.values()]
        wrong += [number.beyond(NEAR * number.span) for number in self.numbers.values()]
        return np.log(np.array(wrong) + LEAST_CHANCE).mean(0)


def interpret(causal: CausalModel, output: ReaderOutput | None, given: State, unshown: Collection[str] = ()) -> Reading:
    """The state of one picture. Without the reader's output, every variable must be given."""
    beliefs, numbers, confidence, intervals = {}, {}, dict.fromkeys(given, 1.0), {}
    for name, category in causal.categories.items():
        if name in given:
            beliefs[name] = [float(value == given[name]) for value in category.values]
        elif output:
            beliefs[name] = output.beliefs[name][0].tolist()
    for name, number in causal.numbers.items():
        if name in given:
            numbers[name] = given[name]
        elif output:
            found = output.numbers[name]
            value, reach = np.clip(found.values[0], *number.range), found.reach[0]
            numbers[name], confidence[name] = number.rounded(value), 1 - float(found.beyond(NEAR * number.span)[0])
            intervals[name] = number.rounded(value - reach), number.rounded(value + reach)
    state, probability = _likeliest(causal, beliefs, numbers)
    for name, category in causal.categories.items():
        confidence[name] = beliefs[name][category.codes[state[name]]]
    notes = _contradictions(causal, output, given, state)
    confidence, hidden = {name: confidence[name] for name in state}, tuple(set(unshown) - given.keys())
    return Reading(state, confidence, notes, intervals=intervals, probability=probability, unshown=hidden)


def _contradictions(causal: CausalModel, output: ReaderOutput | None, given: State, state: State) -> tuple[str, ...]:
    notes = []
    for name, value in given.items():
        seen = _seen_instead(causal, output, name, value) if output else None
        if seen is not None:
            notes.append(
                f"The picture looks like {name}={seen}, not the given {spelt(value)}. The given value is used."
            )
    for name in given:
        if name in causal.categories and not causal.allows(name, state):
            fact = with_causes(causal, name, state)
            notes.append(f"The rules would not produce the given {fact}. It counts as set earlier.")
    return tuple(notes)


def _seen_instead(causal: CausalModel, output: ReaderOutput, name: str, value: str | float) -> str | None:
    if isinstance(value, str):
        category, belief = causal.categories[name], output.beliefs[name][0]
        return category.values[belief.argmax()] if belief[category.codes[value]] < RULED_OUT else None
    found = output.numbers[name]
    off = abs(found.values[0] - value)
    return spelt(found.values[0]) if off > NEAR * found.span and found.beyond(off)[0] < RULED_OUT else None


def _likeliest(causal: CausalModel, beliefs: Mapping[str, list[float]], numbers: State) -> tuple[State, float]:
    """By beam search, with its share of all states' weight. What falls off the beam counts against it."""
    beam: list[tuple[float, State]] = [(1.0, numbers)]
    for name in causal.order:
        if name in numbers:
            continue
        grown, least, total, before = [], max(beliefs[name]) / 100, 0.0, sum(weight for weight, _ in beam)
        for weight, state in beam:
            for value, belief in zip(causal.values[name], beliefs[name], strict=True):
                if belief > least:
                    extended = state | {name: value}
                    belief *= 1 if causal.allows(name, extended) else SET_EARLIER
                    grown.append((weight * belief, extended))
                total += weight * belief
        beam = [
            (weight * before / total, state) for weight, state in heapq.nlargest(BEAM, grown, key=lambda one: one[0])
        ]
    weight, state = beam[0]
    return {name: state[name] for name in causal.names}, min(weight, 1.0)
