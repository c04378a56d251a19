"""The pixel backbone's config keys and defaults, and its checks."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field

from mvalign.backbones.builder import Weights
from mvalign.backbones.fine_tuning import FineTuningBuilder, asks_for_lora
from mvalign.causal import CausalModel
from mvalign.config import Section, merged
from mvalign.contrasts.training_data import TrainingData
from mvalign.errors import require
from mvalign.pretrained.base import BaseSpec
from mvalign.pretrained.hub import Repository
from mvalign.pretrained.layout import LORA, Layout

if TYPE_CHECKING:
    import torch

    from mvalign.backbones.pixel.backbone import Pixel

ADDED = "variables.safetensors"
"""The layers beside the UNet."""
DEFAULTS: dict[str, Any] = {
    "minutes": 20,
    "batch": 4,
    "loss": {"root": True, "denoising": 2.0, "structure": 0, "cross_world": 2.0, "subspace_layers": ["mid_block"]},
    "draw": {
        "twin": 0.975,
        "twin_untold": 0.5,
        "causes_only": 0,
        "twin_one_step": 1,
        "unconditional": 0.03,
        "log_noise": [-0.9, 1.0],
    },
    "optimizer": {"lr": 1e-4, "matrix_lr": 0.015, "warmup": 50, "weight_decay": 0},
    "reader": {"time_share": 0.1},
    "edit": {
        "order": 2,
        "ddim_steps": 3,
        "offset_steps": 3,
        "sample_steps": 20,
        "least_noise": 0.05,
        "most_noise": 0.5,
    },
    "log": {"every": 100, "review_every": 5000, "checkpoint_every": 500, "keep": 1},
}
LORA_DEFAULTS: dict[str, Any] = {"optimizer": {"lr": 1e-3}}
WITH_TWIN: dict[str, Any] = {"edit": {"least_noise": 0.02, "most_noise": 0.12}}
"""Its pairs teach the adapter to edit at any noise, and a shallow inversion keeps more of the picture."""
WITHOUT_TWIN: dict[str, Any] = {"batch": 2}
"""Every pair then goes through the UNet."""
UNPAIRED: dict[str, Any] = {"loss": {"cross_world": 0}, "draw": {"unconditional": 0.1}, "edit": {"guidance": 2.0}}


class PixelConfig(Section):
    cost_keys = ("checkpointing",)

    lora_rank: int = Field(default=0, ge=0, le=1024)
    """0 fine-tunes the whole UNet."""
    twin_dropout: float = Field(default=0.985, ge=0, lt=1)
    """The share of the twin's pairs that train the adapter without the UNet. Lower it where compute allows."""
    checkpointing: bool = False
    """Recompute activations, to save memory."""


class PixelSpec(BaseSpec):
    file = "pixel.json"

    lora: bool = False
    """Whether the UNet has a LoRA merged into it."""


class PixelBuilder(FineTuningBuilder):
    Options = PixelConfig
    how_to_choose = "Give --base, such as google/ddpm-cifar10-32."
    layout = Layout
    options: PixelConfig

    def create(self, data: TrainingData, device: "torch.device") -> "Pixel":
        base = self.base
        from mvalign.backbones.pixel.backbone import Pixel

        return Pixel.for_training(base, self.config, self.options, data, device)

    @staticmethod
    def load(folder: Path, causal: CausalModel, device: "torch.device", trained: Weights | None = None) -> "Pixel":
        from mvalign.backbones.pixel.backbone import Pixel

        return Pixel.load(folder, causal, device, trained)

    @staticmethod
    def download(repository: Repository) -> None:
        for name in PixelSpec.file, ADDED, LORA:
            repository.get(name)
        FineTuningBuilder.download(repository)

    @staticmethod
    def defaults(given: dict[str, Any]) -> dict[str, Any]:
        return merged(DEFAULTS, LORA_DEFAULTS) if asks_for_lora(given.get("pixel")) else DEFAULTS

    def defaults_for(self, data: TrainingData) -> dict[str, Any]:
        if not data.paired:
            return WITHOUT_TWIN | UNPAIRED
        return WITH_TWIN if self.config.trains_twin else WITHOUT_TWIN

    def check_sources(self) -> None:
        super().check_sources()
        if self.options.lora_rank:
            require("stable", "LoRA", "peft")
