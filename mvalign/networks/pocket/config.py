"""The pocket backbone's config keys, and what `unet/config.json` says of a trained one. No torch here."""

from dataclasses import dataclass

from pydantic import Field, PositiveFloat, PositiveInt

from mvalign.config import Section, Shape


@dataclass(frozen=True)
class Architecture(Shape):
    """`patch` x `patch` pixels make a cell. Cells have `channels[0]`; at half their resolution, `channels[1]`."""

    patch: int = 4
    channels: tuple[int, int] = (64, 112)
    blocks: tuple[int, int, int] = (1, 3, 2)
    """On the way down, at the bottom, and on the way up."""
    context: int = 192
    detail: int = 16
    """Channels that each pixel gets from its cell."""
    reach: tuple[int, int] = (6, 6)
    """How far across, and up or down, a pixel may copy its colour from."""

    def bounds(self, name: str) -> tuple[int, int]:
        return (0, 32) if name == "reach" else super().bounds(name)


class PocketConfig(Section):
    architecture: Architecture | None = None
    """Its `patch`, `channels`, `blocks`, `context`, `detail` and `reach`. By default they suit the pictures."""
    preconditioned: bool = False
    """The denoiser returns its input at low noise."""
    harmonics: bool = True
    """A number enters also as sines and cosines. Without them, the denoiser extrapolates better."""
    start: str | None = None
    """A pocket model of the same variables whose weights training starts from: its folder, or `shipped`."""
    palette: int = Field(default=512, ge=0, le=8192)
    """Pictures with at most this many colours in all are painted from a palette. 1,820 colours halve the steps."""
    proofreader: bool = False
    """With a palette, each painted pixel gets a second look, beside the colours around it. On if `start` has one."""
    half: bool = False
    """Store the weights as fp16."""
    int8: bool = False
    """Store the denoiser's matrices as int8, which halves them again."""
    codec: str = "pixels"
    head: str | None = None
    """Names in `CODECS` and `HEADS`. The head is palette where the pictures have few colours, and else plain."""


class PainterRules(Section):
    """How the painter and the mask head decide together. The weights were fitted on the game's validation stream."""

    candidate: float = -3.0
    """The mask head's least log odds at which the painter looks at a pixel."""
    certain: float = 12.0
    """The most log odds that the painter is believed for."""
    mask_weight: float = 0.5
    painter_weight: float = 0.75
    prior: float = -1.3
    """The painter trains mostly on changed pixels, which this undoes."""
    threshold: float = 0.8
    """The log odds at which a pixel is changed. Above 0, since spoiling an untouched pixel is the worse fault."""
    sure: float = 0.5
    """A colour with a better chance than this is painted. Otherwise the expected colour is."""
    absent: PositiveFloat = 2e-3
    """The share that a colour has where the pointer finds none of it."""


PROOFREAD = PainterRules(candidate=-5.0, threshold=1.6, sure=0.65)
"""With a proofreader, the painter is worth asking where the mask head doubts."""


class PocketSpec(Section):
    """All that shapes an edit, beside the weights. The defaults are those of folders that lack a key: keep them."""

    architecture: Architecture
    size: tuple[PositiveInt, PositiveInt]
    twins: bool
    codec: str = "pixels"
    head: str | None = None
    """Of a twin. None is palette if the weights hold one, and else plain."""
    snr_divisor: PositiveFloat = 9.0
    """Of the cosine schedule of a network that is not preconditioned."""
    preconditioned: bool = False
    noise_range: tuple[PositiveFloat, PositiveFloat] = (0.01, 60.0)
    """Of the geometric schedule of one that is."""
    harmonics: bool = True
    proofreader: bool = False
    painter: PainterRules = Field(default_factory=PainterRules)
