"""Making a pocket backbone that suits the data."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from mvalign.backbones.builder import Weights
from mvalign.backbones.starting import StartingBuilder
from mvalign.causal import CausalModel
from mvalign.config import MAX_SIDE, SMALL_SIDE, merged, patch_for
from mvalign.contrasts.pictures.scaling import fit, is_flat
from mvalign.contrasts.training_data import TrainingData
from mvalign.errors import InputError
from mvalign.networks.pocket.config import PROOFREAD, Architecture, PainterRules, PocketConfig, PocketSpec

if TYPE_CHECKING:
    import torch

    from mvalign.backbones.pocket.backbone import Pocket

log = logging.getLogger(__name__)

DEFAULTS: dict[str, Any] = {
    "minutes": 10,
    "pocket": {"preconditioned": True},
    "loss": {"root": True, "cross_world": 1.0},
    "draw": {"log_noise": [-0.7, 1.3]},
    "edit": {"order": 2, "ddim_steps": 8},
}
UNPAIRED: dict[str, Any] = {
    "batch": 16,
    "loss": {"structure": 0, "cross_world": 0},
    "pocket": {"harmonics": False},
    "draw": {"withheld": 0.15, "rarity": 0.5, "log_noise": [-0.1, 1.3]},
    "edit": {"without_twin": "offset", "guidance": 1.5, "corrections": 2, "retries": 2, "departure": 0.02},
}
"""With no pairs, nothing teaches the denoiser to believe its condition over the picture, so guidance has to."""
UNROLLED: dict[str, Any] = {"edit": {"without_twin": "offset"}}
"""The unrolled term trains the path that `offset` takes. Without it, `replay` edits as well or better."""
TINY_SIDE = 40
TINY: dict[str, Any] = {"batch": 32, "pocket": {"architecture": {"patch": 2, "channels": [32, 64], "context": 128}}}


class PocketBuilder(StartingBuilder):
    section = "pocket"
    Options = PocketConfig
    how_to_choose = "Drop them, or --base."
    options: PocketConfig

    @staticmethod
    def defaults(given: dict[str, Any]) -> dict[str, Any]:
        return DEFAULTS

    def defaults_for(self, data: TrainingData) -> dict[str, Any]:
        config = self.config
        if data.paired:
            defaults = UNROLLED if config.loss.unrolled else {}
            start = self.start(data, data.size_within(config.data.resolution or SMALL_SIDE))
            if start and start.spec.proofreader:
                defaults = defaults | {"pocket": {"proofreader": True}}
            if config.retoucher.enabled or self._wants_retoucher(data):
                wants_denoiser = config.retoucher.steps or self.options.architecture or self.options.start
                retoucher = {"enabled": True, "alone": not wants_denoiser}
                return defaults | {"retoucher": retoucher, "draw": {"twin": 0}, "reader": {"voting": True}}
            return defaults
        side = max(data.size_within(self.config.data.resolution or SMALL_SIDE))
        if side <= TINY_SIDE and not self.options.start:
            return merged(UNPAIRED, TINY)
        return UNPAIRED

    def _wants_retoucher(self, data: TrainingData) -> bool:
        """For pictures that the denoiser would have to shrink, unless they are pixel art or the user chose."""
        config, options, size = self.config, self.options, data.size_within(MAX_SIDE)
        chosen = (
            config.data.resolution or options.architecture or options.start or config.is_given("retoucher", "enabled")
        )
        if chosen or not config.trains_twin or max(size) <= SMALL_SIDE:
            return False
        return not _is_pixel_art(data, size, options.palette)

    def create(self, data: TrainingData, device: "torch.device") -> "Pocket":
        import torch

        from mvalign.backbones.pocket.backbone import Pocket
        from mvalign.networks.pocket.palette import palette_of
        from mvalign.networks.winograd import use_winograd

        config, options = self.config, self.options
        size = data.size_within(config.data.resolution or SMALL_SIDE)
        twins = data.paired and config.trains_twin
        architecture = options.architecture or Architecture(patch_for(size))
        start = self.start(data, size)
        if start and options.architecture not in (None, start.spec.architecture):
            raise InputError(f"pocket.start={options.start} brings its own architecture. Drop pocket.architecture.")
        spec = PocketSpec(
            architecture=start.spec.architecture if start else architecture,
            harmonics=start.spec.harmonics if start else options.harmonics,
            size=size,
            twins=twins,
            codec=options.codec,
            head=options.head,
            proofreader=options.proofreader,
            painter=PROOFREAD if options.proofreader else PainterRules(),
            preconditioned=options.preconditioned,
        )
        palette, colours = None, ""
        if twins and options.palette and options.head in (None, "palette"):
            found = palette_of(data.survey(size), options.palette)
            if found is not None:
                palette, colours = torch.from_numpy(found), f", {len(found)} colours"
        pocket = Pocket(spec, data.train.causal, palette)
        pocket.half = options.half
        pocket.int8 = options.int8
        if start:
            pocket.start_from(start)
        use_winograd(pocket.network.to(device))
        count = sum(parameter.numel() for parameter in pocket.network.parameters()) / 1e6
        log.info("The pocket backbone: %.1f million weights, %d x %d pixels%s, on %s.", count, *size, colours, device)
        return pocket

    @staticmethod
    def load(folder: Path, causal: CausalModel, device: "torch.device", trained: Weights | None = None) -> "Pocket":
        from mvalign.backbones.pocket.backbone import Pocket

        return Pocket.load(folder, causal, device, trained)


def _is_pixel_art(data: TrainingData, size: tuple[int, int], colours: int) -> bool:
    """In flat colours, and so few that a palette holds them."""
    source = data.surveyed
    pictures = [fit(source[index].worlds[0].picture, size) for index in range(min(len(source), 8))]
    return all(map(is_flat, pictures)) and Image.fromarray(np.concatenate(pictures)).getcolors(colours) is not None
