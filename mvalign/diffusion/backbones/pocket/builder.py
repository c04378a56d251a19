"""Making a pocket backbone that suits the data."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING

from mvalign.causal import CausalModel
from mvalign.diffusion.backbones.builder import Builder
from mvalign.diffusion.backbones.pocket.config import Architecture, PocketConfig, PocketSpec
from mvalign.diffusion.config import SMALL_SIDE, patch_for
from mvalign.diffusion.data import TrainingData

if TYPE_CHECKING:
    import torch

    from mvalign.diffusion.backbones.pocket.backbone import Pocket

log = logging.getLogger(__name__)


class PocketBuilder(Builder):
    Options = PocketConfig
    how_to_choose = "Drop them, or --base."
    options: PocketConfig

    def create(self, data: TrainingData, device: "torch.device") -> "Pocket":
        import torch

        from mvalign.diffusion.backbones.pocket.backbone import Pocket
        from mvalign.diffusion.backbones.pocket.palette import palette_of

        config, options = self.config, self.options
        size = data.size_within(config.data.resolution or SMALL_SIDE)
        twins = data.paired and config.draw.twin > 0 and config.loss.twin > 0
        spec = PocketSpec(architecture=options.architecture or Architecture(patch_for(size)), size=size, twins=twins)
        palette, colours = None, ""
        if twins and options.palette:
            found = palette_of(data.survey(size), options.palette)
            if found is not None:
                palette, colours = torch.from_numpy(found), f", {len(found)} colours"
        pocket = Pocket(spec, data.train.causal, palette)
        pocket.half = options.half
        pocket.network.to(device)
        count = sum(parameter.numel() for parameter in pocket.network.parameters()) / 1e6
        log.info("The pocket backbone: %.1f million weights, %d x %d pixels%s, on %s.", count, *size, colours, device)
        return pocket

    @staticmethod
    def load(folder: Path, causal: CausalModel, device: "torch.device", *, stock: bool) -> "Pocket":
        from mvalign.diffusion.backbones.pocket.backbone import Pocket

        return Pocket.load(folder, causal, device)
