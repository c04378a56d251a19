"""Checking and making the stable backbone."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mvalign.backbones.builder import Weights
from mvalign.backbones.fine_tuning import FineTuningBuilder, asks_for_lora
from mvalign.backbones.stable.buckets import training_size
from mvalign.backbones.stable.config import LORA_DEFAULTS, OPENJOURNEY, STABLE_DEFAULTS, StableConfig, StableSpec
from mvalign.backbones.stable.cost import Cost, estimates
from mvalign.causal import CausalModel
from mvalign.config import merged
from mvalign.contrasts.training_data import TrainingData
from mvalign.errors import InputError, require
from mvalign.pretrained.base import Base
from mvalign.pretrained.hub import UnreachableError
from mvalign.pretrained.stable_layout import StableLayout

if TYPE_CHECKING:
    import torch

    from mvalign.backbones.stable.backbone import Stable
    from mvalign.pretrained.clip import Clip

log = logging.getLogger(__name__)


class StableBuilder(FineTuningBuilder):
    Options = StableConfig
    how_to_choose = f"Give --base, such as {OPENJOURNEY}."
    reads_captions = True
    layout = StableLayout
    options: StableConfig

    def create(self, data: TrainingData, device: "torch.device") -> "Stable":
        _check_installed()
        base = self.base
        from mvalign.backbones.stable.backbone import Stable

        return Stable.for_training(base, self.config, self.options, data, device)

    @staticmethod
    def load(folder: Path, causal: CausalModel, device: "torch.device", trained: Weights | None = None) -> "Stable":
        _check_installed()
        from mvalign.backbones.stable.backbone import Stable

        return Stable.load(folder, causal, device, trained)

    @staticmethod
    def export_kohya(folder: Path, trained: Weights | None, out: Path) -> None:
        from mvalign.backbones.stable.backbone import adapters_of
        from mvalign.pretrained import kohya

        spec = StableSpec.of(folder)
        adapters = adapters_of(folder, spec, trained)
        if not adapters:
            raise InputError("The kohya format holds a LoRA, and this is a whole UNet. Train with stable.lora_rank=32.")
        if spec.twin:
            raise InputError(
                "This is a twin, whose further input channels the kohya format cannot hold. "
                "Train with draw.twin=0 for a LoRA that other tools load."
            )
        kohya.save(adapters, spec.find_base(folder, weights=False).layout, out)

    @staticmethod
    def defaults(given: dict[str, Any]) -> dict[str, Any]:
        defaults, options = STABLE_DEFAULTS, {}
        if isinstance(given.get("stable"), dict | StableConfig):
            options = dict(given["stable"])
        if asks_for_lora(options):
            defaults = merged(defaults, LORA_DEFAULTS)
        if options.get("captions") == "column":  # The table has no caption for half a state.
            defaults = merged(defaults, {"draw": {"causes_only": 0}})
        return defaults

    def defaults_for(self, data: TrainingData) -> dict[str, Any]:
        """An instruction means something only beside the picture. After cross-world denoising, guidance overshoots."""
        defaults: dict[str, Any] = {"draw": {"twin": 1.0}} if data.instructed else {}
        if data.paired and self.config.loss.cross_world:
            defaults["edit"] = {"guidance": 1.0}
        return defaults

    def check_sources(self) -> None:
        super().check_sources()
        _check_installed()
        if self.config.loss.text:
            require("stable", "loss.text", "open_clip")
            from mvalign.pretrained.clip import locate_clip

            try:
                locate_clip(self.options.clip)
            except InputError as error:
                raise InputError(f"{error} Or train without the text term: loss.text=0") from None

    def check_data(self, data: TrainingData) -> None:
        if self.options.captions == "column" and data.train[0].worlds[0].caption is None:
            raise InputError("stable.captions=column needs --data whose table has a caption column.")

    def disk(self) -> float:
        return Cost.of(self.config, self.options, self.base, self.base.layout.size, half=True).disk()

    def estimates(self, data: TrainingData, device: "torch.device", steps: int | None, processes: int) -> list[str]:
        from mvalign.devices import precision_on

        resolution, half = self.config.data.resolution, precision_on(device, self.config.precision) != "fp32"
        try:
            base = Base.find(str(self.config.base), weights=False)
            size = training_size(base.layout, data, resolution)
        except UnreachableError as error:
            log.warning("%s The estimates are for Stable Diffusion 1.5.", error)
            base, size = None, (resolution or 512, resolution or 512)
        return estimates(Cost.of(self.config, self.options, base, size, half, processes), device, steps)

    def clip(self, device: "torch.device") -> "Clip":
        from mvalign.pretrained.clip import load_clip

        return load_clip(self.options.clip, device)


def _check_installed() -> None:
    require("stable", "Stable Diffusion", "transformers", "peft")
