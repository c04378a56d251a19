"""The clip backbone's config keys, and what its model folder records. No torch here."""

from dataclasses import dataclass

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from mvalign.config import Section, Shape
from mvalign.contrasts.clips.limits import MOST_FRAMES
from mvalign.contrasts.contrast import Timing
from mvalign.networks.pocket.config import PocketSpec


@dataclass(frozen=True)
class ClipArchitecture(Shape):
    patch: int = 2
    """Pixels a side to a cell."""
    channels: tuple[int, int] = (24, 48)
    blocks: tuple[int, int, int] = (1, 2, 1)
    context: int = 96
    landmarks: int = 6


class ClipConfig(Section):
    architecture: ClipArchitecture = Field(default_factory=ClipArchitecture)
    """Its `patch`, `channels`, `blocks`, `context` and `landmarks`."""
    frames: PositiveInt = 2
    """How many frames of each clip a step draws."""
    start: str | None = None
    """A pocket model of the same variables and size, or `shipped`. It learns to draw by the clock, with no tracks."""
    half: bool = False
    """Store the weights as fp16."""


class ClipSpec(Section):
    """`clip/config.json`"""

    architecture: ClipArchitecture
    size: tuple[PositiveInt, PositiveInt]
    frames: int = Field(ge=2, le=MOST_FRAMES)
    fps: PositiveFloat
    slowest: PositiveInt = 1
    """For how many frames the briefest picture of a training clip lasted, at most."""
    most_moving: NonNegativeFloat = 1.0
    """The largest share of a training clip's pixels that moved."""
    pocket: PocketSpec | None = None
    """The model of pictures that draws by the clock. With it, `architecture` is not used."""

    @property
    def timing(self) -> Timing:
        return Timing(self.frames, self.fps)
