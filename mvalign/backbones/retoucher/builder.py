"""Making a retoucher, and the config with which it trains."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING

from mvalign.backbones.builder import Builder, Weights
from mvalign.causal import CausalModel
from mvalign.config import EditConfig, LossConfig, RetoucherConfig, SharedConfig, SharesConfig
from mvalign.contrasts.training_data import TrainingData
from mvalign.errors import InputError
from mvalign.pretrained.hub import Repository

if TYPE_CHECKING:
    import torch

    from mvalign.backbones.backbone import Backbone
    from mvalign.backbones.retoucher.backbone import Retouching

log = logging.getLogger(__name__)


class RetoucherBuilder(Builder):
    task = "retoucher"
    keeps_best = True
    options: RetoucherConfig

    def __init__(self, config: SharedConfig, options: RetoucherConfig) -> None:
        """Its own keys stand in for the shared ones, and every pair trains the twin alone."""
        shares = {"causes_only": config.draw.causes_only, "estimated": options.estimated}
        own = {
            "batch": options.batch,
            "accumulation": 1,
            "optimizer": options.optimizer,
            "loss": LossConfig(denoising=0, structure=0, twin_area=config.loss.twin_area),
            "draw": SharesConfig(twin=1, twin_one_step=1, twin_degraded=0, **shares),  # type: ignore[arg-type]
            "edit": EditConfig(),
            "log": config.log.model_copy(update=dict.fromkeys(["pictures", "prompt", "source_prompt"])),
        }
        if options.steps:
            own |= {"steps": options.steps, "epochs": None}
        super().__init__(config.model_copy(update=own), options)

    def check_data(self, data: TrainingData) -> None:
        if not (data.paired and data.train.causal.names):
            raise InputError("A retoucher needs pairs with variables. Drop retoucher.enabled.")

    def create(self, data: TrainingData, device: "torch.device") -> "Retouching":
        from mvalign.backbones.retoucher.backbone import Retouching
        from mvalign.networks.retoucher import RetoucherSpec

        spec = RetoucherSpec(architecture=self.options.architecture, original_size=data.native_size or data.train.size)
        backbone = Retouching(spec, data.train.causal, self.options)
        backbone.half = dict(self.config)["pocket"].half
        count = sum(parameter.numel() for parameter in backbone.network.to(device).parameters()) / 1e6
        size = data.size_within(self.options.side)
        log.info("The retoucher: %.1f million weights, trained at %d x %d pixels.", count, *size)
        return backbone

    def fitted(self, data: TrainingData, backbone: "Backbone") -> TrainingData:
        data = data.at(data.size_within(self.options.side))
        if data.noisy:
            log.info("The pairs are noisy, so pixels within %d of each other count as unchanged.", data.tolerance)
        return data

    @staticmethod
    def load(folder: Path, causal: CausalModel, device: "torch.device", trained: Weights | None = None) -> "Retouching":
        from mvalign.backbones.retoucher.backbone import FOLDER, Retouching
        from mvalign.networks.retoucher import RetoucherSpec
        from mvalign.networks.weights import restore, stored_network

        with stored_network(folder / FOLDER, RetoucherSpec) as (spec, weights):
            backbone = Retouching(spec, causal, RetoucherConfig())
            backbone.network.load_state_dict(weights)
        restore(backbone.network.to(device), trained or {}, folder)
        return backbone

    @staticmethod
    def download(repository: Repository) -> None:
        repository.get_network("retoucher")
