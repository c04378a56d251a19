"""Whole turns of the game as contrasts of clips."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from mvalign.contrasts.contrast import Contrast, Pixels, Timing, World
from mvalign.game import timeline
from mvalign.game.scene import SIZE
from mvalign.game.source import GameContrasts
from mvalign.game.turn import Turn, enlarged, whole_state


@dataclass(frozen=True)
class Film:
    """It stands in for an array of a turn's frames, and draws only those that are asked for."""

    turn: Turn
    side: int
    ndim = 4

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self), self.side, self.side, 3

    def __len__(self) -> int:
        return timeline.TICKS

    def __getitem__(self, ticks: Any) -> Pixels:
        chosen = np.arange(len(self))[ticks]
        frames = [enlarged(self.turn.frame(tick), self.side) for tick in chosen.ravel().tolist()]
        return np.stack(frames).reshape(*chosen.shape, *self.shape[1:])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Pixels:
        return np.asarray(self[:], dtype)

    def tobytes(self) -> bytes:
        return self[:].tobytes()


def render_clip(state: Mapping[str, object], seed: int = 0) -> Pixels:
    """The whole turn of a state, (200, 64, 64, 3), as `render` draws its impact frame."""
    return Film(Turn(whole_state(state), seed), SIZE)[:]


class GameClips(GameContrasts):
    """As `GameContrasts`, with each world's whole turn for its picture. `numpy.asarray` gives that as an array."""

    timing = Timing(timeline.TICKS, timeline.FPS)

    def __getitem__(self, index: int) -> Contrast:
        worlds = []
        for state, do, turn, _ in self.takes(index):
            worlds.append(World(cast(Pixels, Film(turn, self.size[0])), state, tuple(do), fps=timeline.FPS))
        return Contrast(self.id(index), tuple(worlds))
