"""Finding and checking a checkpoint. diffusers takes seconds to import, so that comes before it."""

import logging
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from mvalign.backbones.builder import Builder
from mvalign.backbones.stable.buckets import training_size
from mvalign.backbones.stable.config import LORA_DEFAULTS, OPENJOURNEY, STABLE_DEFAULTS, StableConfig
from mvalign.backbones.stable.cost import Cost, estimates
from mvalign.causal import CausalModel
from mvalign.config import merged
from mvalign.contrasts.training_data import TrainingData
from mvalign.errors import InputError, require
from mvalign.pretrained import layout
from mvalign.pretrained.base import Base, StableSpec, download_checkpoint
from mvalign.pretrained.hub import Repository, UnreachableError

if TYPE_CHECKING:
    import torch

    from mvalign.backbones.stable.backbone import Stable
    from mvalign.pretrained.clip import Clip

log = logging.getLogger(__name__)


class StableBuilder(Builder):
    Options = StableConfig
    how_to_choose = f"Give --base, such as {OPENJOURNEY}."
    # The first release's `openjourney` and `lora` had L1, which their runs keep.
    newer_defaults: ClassVar[dict[str, dict[str, Any]]] = {"loss": {"cross_world": 1.0, "seed": 0.0}}
    stock_marker = layout.INDEX
    formats = ("kohya",)
    options: StableConfig

    @cached_property
    def base(self) -> Base:
        return Base.find(str(self.config.base))

    def create(self, data: TrainingData, device: "torch.device") -> "Stable":
        _check_installed()
        base = self.base
        from mvalign.backbones.stable.assembly import for_training

        return for_training(base, self.config, self.options, data, device)

    @staticmethod
    def load(folder: Path, causal: CausalModel, device: "torch.device", *, stock: bool) -> "Stable":
        _check_installed()
        spec = StableSpec.read(folder, required=not stock)
        base = spec.find_base(folder)
        from mvalign.backbones.stable.assembly import for_editing

        return for_editing(base, spec, folder, causal, device)

    @classmethod
    def load_trained(
        cls, outline: Path, trained: Mapping[str, "torch.Tensor"], causal: CausalModel, device: "torch.device"
    ) -> "Stable":
        _check_installed()
        spec = StableSpec.read(outline, required=True)
        base = spec.find_base(outline)
        from mvalign.backbones.stable.assembly import for_editing

        return for_editing(base, spec, outline, causal, device, trained)

    @staticmethod
    def export(folder: Path, trained: Mapping[str, "torch.Tensor"] | None, format: str, out: Path) -> None:
        from mvalign.pretrained import kohya, lora

        spec, adapters = StableSpec.read(folder, required=False), {}
        if trained:
            adapters = lora.adapters_among(trained)
        elif spec.base:
            adapters = lora.read(folder)
        if not adapters:
            raise InputError(
                f"The {format} format holds a LoRA, and this is a whole UNet. Train with stable.lora_rank=32."
            )
        if spec.twin:
            raise InputError(
                f"This is a twin, whose further input channels the {format} format cannot hold. "
                "Train with draw.twin=0 for a LoRA that other tools load."
            )
        kohya.save(adapters, spec.find_base(folder, weights=False).layout, out)

    @staticmethod
    def download(repository: Repository) -> None:
        download_checkpoint(repository, weights=True)

    @staticmethod
    def defaults(given: dict[str, Any]) -> dict[str, Any]:
        defaults, options = STABLE_DEFAULTS, {}
        if isinstance(given.get("stable"), dict | StableConfig):
            options = dict(given["stable"])
        if str(options.get("lora_rank", 0)) != "0":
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

    def check_config(self) -> None:
        if not self.config.base:
            raise InputError(f"The stable backbone starts from a checkpoint. {self.how_to_choose}")

    def check_sources(self) -> None:
        _check_installed()
        Base.find(str(self.config.base), weights=False)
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

    def local_base(self) -> Path | None:
        path = Path(str(self.config.base)).expanduser()
        return path if path.exists() else None

    def base_fingerprint(self) -> str:
        return self.base.fingerprint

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
    require("stable", "Stable Diffusion", "diffusers", "transformers", "peft")
