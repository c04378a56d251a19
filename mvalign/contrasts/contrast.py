"""A consistent contrast: pictures of parallel worlds that share their randomness."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from mvalign.causal import CausalModel, State

Pixels = NDArray[np.uint8]
"""An RGB picture, (height, width, 3), or a stack of them. A clip is a stack of its frames."""
UNEDITED = "the original picture"
"""The factual caption of a pair that comes with an instruction and no description."""


class Timing(NamedTuple):
    frames: int
    fps: float

    @property
    def seconds(self) -> float:
        return self.frames / self.fps

    @property
    def durations(self) -> list[float]:
        return [1 / self.fps] * self.frames

    def __str__(self) -> str:
        return f"{self.frames:,} frames in {self.seconds:.3g} second{'s' * (self.seconds != 1)}"


@dataclass(frozen=True)
class World:
    picture: Pixels
    state: State
    intervened: tuple[str, ...] = ()
    caption: str | None = None
    fps: float | None = None
    """With it, `picture` is a clip: (frame, height, width, 3)."""

    @property
    def timing(self) -> Timing | None:
        return Timing(len(self.picture), self.fps) if self.fps else None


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


def timing_of(source: ContrastSource) -> Timing | None:
    """Of all its clips. None for pictures."""
    if hasattr(source, "timing"):
        return source.timing
    return source[0].worlds[0].timing if len(source) else None


def evenly(frames: int, most: int) -> NDArray[np.int64]:
    """At most so many of a clip's frames, with the first and the last."""
    return np.linspace(0, frames - 1, min(frames, most)).round().astype(int)


def still(picture: Pixels) -> Pixels:
    """The picture itself, or the middle frame of a clip."""
    return picture[len(picture) // 2] if picture.ndim == 4 else picture


def tall(picture: Pixels) -> Pixels:
    """The picture itself, or a clip's frames one below another."""
    return np.asarray(picture).reshape(-1, *picture.shape[-2:])


def spread(source: ContrastSource, count: int, worlds: int | None = 2) -> Iterator[tuple[World, ...]]:
    """The first `worlds` of at most so many contrasts, from all over the source."""
    count = min(count, len(source))
    return (source[index * len(source) // count].worlds[:worlds] for index in range(count))
