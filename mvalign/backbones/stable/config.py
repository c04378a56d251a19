"""The stable backbone's config keys, and its defaults for the shared ones."""

from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from mvalign.config import Section
from mvalign.pretrained.base import BaseSpec
from mvalign.pretrained.hub import RECORD
from mvalign.pretrained.layout import SPEC

OPENJOURNEY = "prompthero/openjourney-v4"
CaptionStyle = Literal["terse", "prose", "key_value", "column"]


class StableConfig(Section):
    cost_keys = ("checkpointing",)

    captions: CaptionStyle = "terse"
    """Our style, one of the paper's two, or the table's caption column."""
    lora_rank: int = Field(default=0, ge=0, le=1024)
    """0 fine-tunes the whole UNet."""
    checkpointing: bool | None = None
    """Recompute activations, to save memory. By default, unless they fit with room to spare."""
    clip: str | None = None
    """The text term's CLIP: a weights file, an open_clip folder or a hub id. By default OpenAI's ViT-B/32."""


class StableSpec(BaseSpec):
    file = SPEC

    captions: CaptionStyle
    column: dict[str, str]
    """For a model that trained on a caption column: the caption of each state, by its terse one."""

    @staticmethod
    def of(folder: Path) -> "StableSpec":
        """A stock checkpoint has no such file, and no record of ours."""
        if (folder / SPEC).exists() or (folder / RECORD).exists():
            return StableSpec.read(folder)
        return StableSpec(size=None, captions="terse", column={})


STABLE_DEFAULTS: dict[str, Any] = {
    "epochs": 50,
    "batch": 2,
    "data": {"contrasts": 1000},
    "draw": {"twin": 0},
    "loss": {"cross_world": 1.0, "structure_noisiest": 0.5, "structure_gamma": 0, "subspace_layers": ["mid_block"]},
    "optimizer": {"lr": 1e-5, "schedule": "cosine"},
    "edit": {"guidance": 3.0},
    "log": {"checkpoint_every": 1000},
}
LORA_DEFAULTS: dict[str, Any] = {"optimizer": {"lr": 1e-4}, "log": {"checkpoint_every": 250}}
