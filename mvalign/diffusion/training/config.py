"""The one typed config: the YAML keys, the overrides, the wandb config and the model folder's record."""

import math
from typing import Any, Literal

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from mvalign.diffusion.pocket.architecture import Architecture, ReaderArchitecture
from mvalign.errors import InputError

OPENJOURNEY = "prompthero/openjourney-v4"
MAX_SIDE = 2048


def share(default: float) -> Any:
    return Field(default=default, ge=0, le=1)


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)


class DataConfig(Section):
    folder: str | None = None
    """A contrast folder. Without one, the game draws the contrasts."""
    bins: dict[str, int | list[float]] = {}
    """Numeric columns to turn into ranges: how many, or their edges."""
    resolution: int | None = Field(default=None, ge=8, le=MAX_SIDE)
    """The longer side of the pictures in training. By default the backbone chooses."""
    contrasts: PositiveInt | None = None
    """How many the game draws. By default, fresh ones for every step."""
    mechanic: str | None = None
    """Draw the contrasts of this mechanic's statements."""
    changes: PositiveInt | None = None
    """A contrast of the game sets up to this many variables."""


class PocketConfig(Section):
    architecture: Architecture | None = None
    """By default chosen from the size of the pictures."""
    palette: int = Field(default=512, ge=0, le=8192)
    """Pictures with at most this many colours between them are painted from a palette. A large one is slow."""
    half: bool = False
    """Store the weights as fp16."""


class StableConfig(Section):
    captions: Literal["terse", "prose", "key_value", "column"] = "terse"
    """Our style, one of the paper's two, or the table's caption column."""
    lora_rank: int = Field(default=0, ge=0, le=1024)
    """0 fine-tunes the whole UNet."""
    checkpointing: bool | None = None
    """Recompute activations, to save memory. By default, unless they fit with room to spare."""
    clip: str | None = None
    """The text term's CLIP: a weights file, an open_clip folder or a hub id. By default OpenAI's ViT-B/32."""


class LossConfig(Section):
    """The weights of Eq. 12's terms beside the denoising loss, and what each looks at."""

    denoising: NonNegativeFloat = 1.0
    min_snr: PositiveFloat | None = None
    """Min-SNR weighting's gamma."""
    seed: NonNegativeFloat = 0.0
    """L1, seed consistency."""
    seed_steps: int = Field(default=4, ge=1, le=1000)
    seed_pairs: PositiveInt = 1
    """Pairs of each batch that are inverted."""
    structure: NonNegativeFloat = 1.0
    """L2, structure alignment."""
    structure_noisiest: float = Field(default=1.0, ge=0.001, le=1)
    """L2 covers this share of the timesteps, from the noisy end..."""
    structure_max_snr: PositiveFloat | None = None
    """...or, if given, those with at most this SNR."""
    structure_gamma: NonNegativeFloat = 1.0
    """L2 is weighted by SNR^-gamma."""
    structure_mask: Literal["none", "unchanged"] = "none"
    text: NonNegativeFloat = 0.0
    subspace: NonNegativeFloat = 0.0
    subspace_layers: tuple[str, ...] = ("middle.0",)
    twin: NonNegativeFloat = 1.0
    """The picture, its mask and its colours, where the factual picture is shown."""
    twin_area: float = share(0.7)
    """Each edit's loss is divided by its changed area to this power, so that large edits do not drown small ones."""


class DrawConfig(Section):
    """The share of pairs that train in each way."""

    twin: float = share(0.8)
    """With the factual picture shown."""
    twin_one_step: float = share(0.85)
    """Of those, at the last timestep, where an edit starts."""
    twin_degraded: float = share(0.05)
    """Of those, with the factual picture rescaled or recompressed."""
    causes_only: float = share(0.08)
    """With the effects of the intervention withheld from the condition."""
    unconditional: float = share(0.1)
    """Of the pairs without a twin, with no condition: caption dropout."""


class OptimizerConfig(Section):
    lr: PositiveFloat = 2e-3
    """AdamW's."""
    matrix_lr: PositiveFloat = 0.012
    """Muon's, for the matrices of the pocket backbone and the reader."""
    weight_decay: NonNegativeFloat = 0.01
    clip: PositiveFloat = 1.0
    """The largest norm of a gradient."""
    warmup: NonNegativeInt = 40
    schedule: Literal["linear", "plateau", "cosine", "constant"] = "linear"
    ema: float = Field(default=0.0, ge=0, lt=1)
    """Decay of the moving average of the weights that is saved as the model; 0 keeps none."""


class ReaderConfig(Section):
    steps: NonNegativeInt | None = None
    """0 trains no reader. By default as many as the denoiser, up to 4,000, or a fifth of `minutes`."""
    batch: PositiveInt = 16
    architecture: ReaderArchitecture | None = None
    degraded: float = share(0.25)
    """The share of pictures that are rescaled or recompressed."""
    optimizer: OptimizerConfig = OptimizerConfig(matrix_lr=0.01)


class EditConfig(Section):
    """The defaults of edits with this model."""

    method: Literal["twin", "replay", "ddim"] | None = None
    """By default the best that the model supports."""
    twin_steps: int = Field(default=1, ge=1, le=1000)
    replay_steps: int = Field(default=12, ge=1, le=1000)
    ddim_steps: int = Field(default=50, ge=1, le=1000)
    guidance: NonNegativeFloat = 1.0


class LogConfig(Section):
    """These may change when a run resumes."""

    wandb: Literal["auto", "online", "offline", "off"] = "auto"
    every: PositiveInt = 20
    review_every: NonNegativeInt = 500
    """Steps between validations and previews; 0 for none, not even at the end."""
    checkpoint_every: PositiveInt = 250
    keep: PositiveInt = 2


STABLE_DEFAULTS: dict[str, Any] = {
    "batch": 2,
    "data": {"contrasts": 1000},
    "draw": {"twin": 0},
    "loss": {"structure_noisiest": 0.5, "structure_gamma": 0, "subspace_layers": ["mid_block"]},
    "optimizer": {"lr": 1e-5, "schedule": "cosine"},
    "edit": {"guidance": 3.0},
    "log": {"checkpoint_every": 1000},
}
LORA_DEFAULTS: dict[str, Any] = {"optimizer": {"lr": 1e-4}, "log": {"checkpoint_every": 250}}


class Config(Section):
    base: str | None = None
    """A Stable Diffusion checkpoint, by hub id or folder. Without one, the pocket backbone trains from scratch."""
    seed: int = Field(default=0, ge=0, lt=2**63)
    steps: PositiveInt | None = None
    epochs: PositiveFloat | None = None
    minutes: PositiveFloat | None = None
    batch: int = Field(default=8, ge=1, le=4096)
    """Pairs in one pass of one process."""
    accumulation: PositiveInt = 1
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"
    compile: bool = False
    """Run the network through torch.compile: a minute to start, and then quicker."""
    data: DataConfig = DataConfig()
    pocket: PocketConfig = PocketConfig()
    stable: StableConfig = StableConfig()
    loss: LossConfig = LossConfig()
    draw: DrawConfig = DrawConfig()
    optimizer: OptimizerConfig = OptimizerConfig()
    reader: ReaderConfig = ReaderConfig()
    edit: EditConfig = EditConfig()
    log: LogConfig = LogConfig()

    @model_validator(mode="before")
    @classmethod
    def _with_defaults(cls, given: dict[str, Any]) -> dict[str, Any]:
        lengths = [key for key in LENGTHS if given.get(key) is not None]
        if len(lengths) > 1:
            raise ValueError(f"give only one of {' and '.join(lengths)}")
        if not given.get("base"):
            return given if lengths else given | {"minutes": 10}
        stable = dict(given["stable"]) if isinstance(given.get("stable"), dict | StableConfig) else {}
        defaults = merged(STABLE_DEFAULTS, LORA_DEFAULTS) if str(stable.get("lora_rank", 0)) != "0" else STABLE_DEFAULTS
        if stable.get("captions") == "column":  # The table has no caption for half a state.
            defaults = merged(defaults, {"draw": {"causes_only": 0}})
        return merged(defaults, given if lengths else given | {"epochs": 50})

    def steps_for(self, contrasts: int, pairs: int) -> int | None:
        """With this many pairs a step. None where the clock decides."""
        if self.epochs and contrasts > 10**9:
            raise InputError("Fresh contrasts have no epochs. Give data.contrasts, or steps.")
        return math.ceil(self.epochs * contrasts / pairs) if self.epochs else self.steps


LENGTHS = ("steps", "epochs", "minutes")


def merged(under: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    both = {key: value for key, value in over.items() if isinstance(value, dict) and isinstance(under.get(key), dict)}
    return under | over | {key: merged(under[key], value) for key, value in both.items()}
