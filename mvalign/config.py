"""The config keys that every backbone has. `training.config.Config` adds each backbone's own. No torch here."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, get_args

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from mvalign.contrasts.tables.kinds import MOST_CATEGORIES
from mvalign.errors import InputError

MAX_SIDE = 2048
SMALL_SIDE = 96
"""Networks that train from scratch shrink larger pictures to this."""
LENGTHS = ("steps", "epochs", "minutes")
Precision = Literal["auto", "fp32", "bf16", "fp16"]
PRECISIONS = get_args(Precision)


def share(default: float) -> Any:
    return Field(default=default, ge=0, le=1)


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)
    cost_keys: ClassVar[tuple[str, ...]] = ()
    """Keys that change what a run costs, and not its result."""


@dataclass(frozen=True)
class Shape:
    """The sizes of a network."""

    __pydantic_config__ = {"extra": "forbid"}  # noqa: RUF012

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            least, most = self.bounds(name)
            numbers = value if isinstance(value, tuple | list) else [value]
            if min(numbers) < least or max(numbers) > most:
                raise ValueError(f"{name} takes numbers from {least} to {most}")

    def bounds(self, name: str) -> tuple[int, int]:
        return 1, 2048


@dataclass(frozen=True)
class ReaderArchitecture(Shape):
    patch: int = 4
    channels: tuple[int, int] = (48, 96)
    blocks: tuple[int, int] = (1, 2)


@dataclass(frozen=True)
class RetoucherArchitecture(Shape):
    glance: int = 128
    """The side of its thumbnail, if that is square."""
    channels: tuple[int, int, int] = (32, 48, 80)
    context: int = 128
    landmarks: int = 3
    shapes: int = 16
    detail: int = 16
    """Channels that each pixel gets from the coarse prediction."""
    width: int = 64
    """Of the layers that each pixel goes through."""


def patch_for(size: tuple[int, int]) -> int:
    """Pixels a side to a cell, so that a picture has about 16 cells a side."""
    for side, patch in (40, 2), (96, 4), (256, 8):
        if max(size) <= side:
            return patch
    return 16


class DataConfig(Section):
    """What a run trains on."""

    folder: str | None = None
    """A contrast folder, or a simulator as `file.py:function`. Without one, the game draws the contrasts."""
    workers: int | None = Field(default=None, ge=0, le=256)
    """Processes that run a simulator, or prepare a GPU's batches. By default, half the cores and at most 4."""
    repeats: PositiveInt = 4
    """How often each fresh contrast of a simulator trains."""
    bins: dict[str, int | list[float]] = {}
    """Numeric columns to turn into ranges, each with the number of ranges or their edges."""
    numbers: list[str] = []
    """Columns that are continuous, though they have few distinct values."""
    categories: list[str] = []
    """Columns that are categories, though they have many distinct numbers."""
    most_categories: PositiveInt | None = MOST_CATEGORIES
    """A numeric column with more distinct values is continuous. With none, if it has too many to be a category."""
    resolution: int | None = Field(default=None, ge=8, le=MAX_SIDE)
    """The longer side of the pictures in training. By default the backbone chooses."""
    contrasts: PositiveInt | None = None
    """How many contrasts the game draws. With none, it draws fresh ones for every step."""
    mechanic: str | None = None
    """The game draws the contrasts of this mechanic's statements."""
    changes: PositiveInt | None = None
    """A contrast of the game sets up to this many variables. By default it sets one, and sometimes two."""


class LossConfig(Section):
    """The weight of each term of the loss, and what it looks at. A term of weight 0 is not computed."""

    denoising: NonNegativeFloat = 1.0
    """The weight of the ordinary denoising loss."""
    root: bool = False
    """Take the root of each picture's denoising error, which weighs the low noise levels up."""
    min_snr: PositiveFloat | None = None
    """The gamma of Min-SNR weighting. 5 is usual."""
    snr_floor: PositiveFloat | None = None
    """The least weight of an error on the clean latent. Predicting noise weighs it by the SNR, down to 0.005."""
    seed: NonNegativeFloat = 0.0
    """The weight of L1, seed consistency."""
    seed_steps: int = Field(default=4, ge=1, le=1000)
    """The steps of L1's inversion. Time grows with them, and memory does not."""
    seed_pairs: PositiveInt = 1
    """How many pairs of a step L1 inverts."""
    structure: NonNegativeFloat = 1.0
    """The weight of L2, structure alignment."""
    structure_noisiest: float = Field(default=1.0, ge=0.001, le=1)
    """L2 covers this share of the timesteps, from the noisy end."""
    structure_max_snr: PositiveFloat | None = None
    """If given, L2 covers the timesteps with at most this SNR instead."""
    structure_gamma: NonNegativeFloat = 1.0
    """L2 is weighted by SNR^-gamma."""
    structure_mask: Literal["none", "unchanged"] = "none"
    """With `unchanged`, L2 leaves out the cells in which the two pictures differ."""
    text: NonNegativeFloat = 0.0
    """The weight of the text term, which needs Stable Diffusion."""
    subspace: NonNegativeFloat = 0.0
    """The weight of the subspace term."""
    subspace_layers: tuple[str, ...] = ("middle.0",)
    """The modules whose outputs the subspace term compares."""
    cross_world: NonNegativeFloat = 0.0
    """The weight of cross-world denoising."""
    unrolled: NonNegativeFloat = 0.0
    """The weight of the error of Algorithm 2's edit against the other world, through all of its passes."""
    unrolled_steps: int = Field(default=8, ge=1, le=1000)
    """The steps of that edit. Give `edit.ddim_steps` the same."""
    unrolled_pairs: PositiveInt = 1
    """How many pairs of a step it edits."""
    twin: NonNegativeFloat = 1.0
    """The weight of the twin's errors on the picture, its mask and its colours."""
    twin_area: float = share(0.7)
    """Each edit's loss is divided by its changed area to this power, so that large edits do not drown small ones."""


class SharesConfig(Section):
    """The share of the pairs that train in each way."""

    twin: float = share(0.8)
    """The pairs that train the twin, which is shown the factual picture."""
    twin_one_step: float = share(0.85)
    """The twin's pairs that are at the last timestep, where an edit starts."""
    twin_degraded: float = share(0.05)
    """The twin's pairs whose factual picture is rescaled or recompressed."""
    twin_untold: float = share(0.0)
    """The twin's pairs that have no factual state, and a picture that may lie between the two worlds."""
    causes_only: float = share(0.08)
    """The pairs whose condition leaves out the effects of the intervention. A caption column makes it 0."""
    unconditional: float = share(0.1)
    """Caption dropout: the denoiser's pairs that have no condition."""
    withheld: float = share(0.0)
    """The chance that each variable is left out of the denoiser's condition."""
    estimated: float = share(0.0)
    """The twin's pairs whose factual numbers are a little off, as the reader's are."""
    rarity: float = share(0.0)
    """Contrasts are drawn by the density of their numbers to minus this power, so rare ones come more often."""
    cross_world: float = share(0.75)
    """The denoiser's parallel pairs that are crossed, if `loss.cross_world` has a weight."""
    cross_world_echo: float = share(0.6)
    """The crossed worlds whose noise holds some of the other world's edges, as an inverted seed does."""
    log_noise: tuple[float, PositiveFloat] | None = None
    """The mean and deviation of ln(sigma / signal) at nine timesteps in ten. The rest, or all, are drawn evenly."""


class OptimizerConfig(Section):
    """Networks of our own train by Muon and AdamW, and a pretrained UNet by AdamW alone."""

    lr: PositiveFloat = 2e-3
    """AdamW's learning rate. With LoRA, the default is ten times as high."""
    matrix_lr: PositiveFloat = 0.012
    """Muon's learning rate."""
    weight_decay: NonNegativeFloat = 0.01
    clip: PositiveFloat = 1.0
    """The largest norm of a gradient."""
    warmup: NonNegativeInt = 40
    schedule: Literal["linear", "plateau", "cosine", "constant"] = "linear"
    """A plateau keeps the full rate for an eighth of the way, and then falls as 1 - √x."""
    final: float = share(0.0)
    """The share of the rate that the schedule falls to. Raise it for a run that another goes on from."""
    ema: float = Field(default=0.0, ge=0, lt=1)
    """The decay of a moving average of the weights, which is saved as the model. Previews show the live weights."""


class ReaderConfig(Section):
    """The network that reads a picture's state. It trains last."""

    steps: NonNegativeInt | None = None
    """By default as many as the denoiser, up to 4,000, or its share of `minutes`. With 0, edits need `--given`."""
    time_share: float = Field(default=0.2, gt=0, lt=1)
    """Its share of `minutes`."""
    batch: PositiveInt = 16
    architecture: ReaderArchitecture | None = None
    """Its `patch`, `channels` and `blocks`. By default they suit the size of the pictures."""
    voting: bool = False
    """Each cell of the picture votes on each variable. The pocket backbone turns it on beside a retoucher."""
    degraded: float = share(0.25)
    """The share of pictures that are rescaled or recompressed."""
    optimizer: OptimizerConfig = Field(default_factory=lambda: OptimizerConfig(matrix_lr=0.01))


class RetoucherConfig(Section):
    """The twin of photographs and renders."""

    enabled: bool = False
    """It then serves the method twin. The pocket backbone turns it on for large pairs that are not pixel art."""
    alone: bool = False
    """No denoiser trains beside it. That is the pocket backbone's default, unless a key asks for one."""
    steps: PositiveInt | None = None
    """By default, the run's length."""
    batch: PositiveInt = 8
    architecture: RetoucherArchitecture = Field(default_factory=RetoucherArchitecture)
    side: int = Field(default=512, ge=8, le=MAX_SIDE)
    """Larger pictures are shrunk to this in training."""
    pixels: PositiveInt = 640
    """How many pixels of each picture a step scores."""
    augment: bool = True
    """Shift, tint and clutter both worlds alike."""
    estimated: float = share(0.25)
    """The share of pairs whose factual numbers are a little off, as the reader's are."""
    optimizer: OptimizerConfig = Field(default_factory=lambda: OptimizerConfig(matrix_lr=0.01))


METHODS = ("twin", "replay", "ddim", "offset")


class EditConfig(Section):
    """The defaults of edits with this model."""

    method: Literal["twin", "offset", "replay", "ddim"] | None = None
    """By default it is twin if the model has one, and else `without_twin`."""
    without_twin: Literal["offset", "replay", "ddim"] = "replay"
    twin_steps: int = Field(default=1, ge=1, le=1000)
    offset_steps: int = Field(default=8, ge=1, le=1000)
    replay_steps: int = Field(default=12, ge=1, le=1000)
    ddim_steps: int = Field(default=50, ge=1, le=1000)
    sample_steps: int | None = Field(default=None, ge=1, le=1000)
    """The steps of `mvalign sample`. By default, as many as ddim takes."""
    guidance: NonNegativeFloat = 1.0
    corrections: int = Field(default=0, ge=0, le=8)
    """How often an edit is drawn again, asking for numbers that make up for what the reader finds in it."""
    retries: int = Field(default=0, ge=0, le=8)
    """How often replay tries an edit by `without_twin` again, if the reader finds a category missing from it."""
    order: int = Field(default=1, ge=1, le=2)
    """The order of the solver in ddim, sampling, L1 and the unrolled term."""
    least_noise: PositiveFloat = 0.03
    """The noise, to the signal, at which the second-order solver starts and ends."""
    most_noise: PositiveFloat | None = None
    """How far it inverts a picture in an edit. By default, to the last timestep."""
    departure: PositiveFloat = 0.12
    """Without a mask head, a pixel changes where the edit is this far from the reconstruction, on a scale of 2."""

    def ranked(self, methods: Collection[str]) -> tuple[str, ...]:
        """The methods that a model has, with its default first."""
        preferred = dict.fromkeys([self.method or "twin", "twin", self.without_twin, *METHODS])
        return tuple(method for method in preferred if method in methods)


class LogConfig(Section):
    """What a run records. These keys may change when it resumes."""

    wandb: Literal["auto", "online", "offline", "off"] = "auto"
    """Only `online` uploads."""
    every: PositiveInt = 20
    """Steps between logged figures."""
    review_every: NonNegativeInt = 500
    """Steps between validations and previews; 0 for none, not even at the end."""
    checkpoint_every: PositiveInt = 250
    keep: PositiveInt = 2
    """How many checkpoints are kept."""
    pictures: str | None = None
    """Up to 8 pictures of your own for the previews of Stable Diffusion: a file, a folder or a pattern."""
    prompt: str | None = None
    source_prompt: str | None = None
    """With `prompt`, it edits those pictures. By default they are the captions of a held-out pair."""


class SharedConfig(Section):
    model_config = ConfigDict(extra="allow")  # A section for each backbone.

    backbone: str | None = None
    """A name in `backbones.BACKBONES`. By default, `base` decides, and clips get `clip`."""
    base: str | None = None
    """A checkpoint to fine-tune, by hub id, folder or file. Without one, the pocket backbone trains."""
    seed: int = Field(default=0, ge=0, lt=2**63)
    """It decides the first weights, the batches and the noise."""
    steps: PositiveInt | None = None
    epochs: PositiveFloat | None = None
    minutes: PositiveFloat | None = None
    """The time of the whole command. Give only one of `steps`, `epochs` and `minutes`."""
    batch: int = Field(default=8, ge=1, le=4096)
    """Pairs in one pass of one process."""
    accumulation: PositiveInt = 1
    """Passes in a step."""
    device: str = "auto"
    """cpu, cuda, cuda:N or mps."""
    precision: Precision = "auto"
    compile: bool = False
    """Run the network through torch.compile: a minute to start, and then quicker."""
    data: DataConfig = Field(default_factory=DataConfig)
    loss: LossConfig = Field(default_factory=LossConfig)
    draw: SharesConfig = Field(default_factory=SharesConfig)
    optimizer: OptimizerConfig = Field(default_factory=OptimizerConfig)
    reader: ReaderConfig = Field(default_factory=ReaderConfig)
    retoucher: RetoucherConfig = Field(default_factory=RetoucherConfig)
    edit: EditConfig = Field(default_factory=EditConfig)
    log: LogConfig = Field(default_factory=LogConfig)

    @property
    def trains_twin(self) -> bool:
        """Given pairs."""
        return bool(self.draw.twin and self.loss.twin)

    @property
    def reads_new_backdrops(self) -> bool:
        """Whether the reader trains on them."""
        return self.reader.voting and self.retoucher.enabled and self.retoucher.augment

    def is_given(self, section: str, key: str) -> bool:
        return key in getattr(self, section).model_fields_set

    def steps_for(self, contrasts: int, pairs: int) -> int | None:
        """With this many pairs a step. None where the clock decides."""
        if not self.epochs:
            return self.steps
        if contrasts > 10**9:
            raise InputError("Fresh contrasts have no epochs. Give data.contrasts, or steps.")
        return math.ceil(self.epochs * contrasts / pairs)


def merged(under: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    """Nested dicts as one, in which `over` wins."""
    both = dict(under)
    for key, value in over.items():
        if isinstance(value, dict) and isinstance(under.get(key), dict):
            both[key] = merged(under[key], value)
        else:
            both[key] = value
    return both
