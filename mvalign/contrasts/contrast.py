"""A consistent contrast: pictures of parallel worlds that share their randomness."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from mvalign.causal import CausalModel, State

Pixels = NDArray[np.uint8]
"""An RGB picture, (height, width, 3), or a stack of them."""
UNEDITED = "the original picture"
"""The factual caption of a pair that comes with an instruction and no description."""


@dataclass(frozen=True)
class World:
    picture: Pixels
    state: State
    intervened: tuple[str, ...] = ()
    caption: str | None = None


@dataclass(frozen=True)
class Contrast:
    """Parallel worlds, the factual one first. Level-1 and level-2 data have a single world."""

    id: str
    worlds: tuple[World, ...]


class ContrastSource(Protocol):
    """What training and evaluation read: a folder, or the game drawing fresh contrasts."""

    @property
    def causal(self) -> CausalModel: ...

    @property
    def size(self) -> tuple[int, int]:
        """Width and height of every picture, or the commonest where the source also has `sizes`."""

    @property
    def fingerprint(self) -> str:
        """A hash of the content: equal for equal data, wherever it lies."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: int) -> Contrast: ...


def distinct_sizes(source: ContrastSource) -> set[tuple[int, int]]:
    return set(getattr(source, "sizes", None) or [source.size])


def spread(source: ContrastSource, count: int) -> Iterator[tuple[World, ...]]:
    """The first two worlds of at most so many contrasts, from all over the source."""
    count = min(count, len(source))
    return (source[index * len(source) // count].worlds[:2] for index in range(count))
