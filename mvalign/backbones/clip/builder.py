"""Making a clip backbone that suits the data."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mvalign.backbones.builder import Weights
from mvalign.backbones.starting import StartingBuilder
from mvalign.causal import CausalModel
from mvalign.contrasts.clips.stills import briefest, moving_share
from mvalign.contrasts.contrast import spread
from mvalign.contrasts.training_data import TrainingData
from mvalign.errors import InputError
from mvalign.networks.clips.config import ClipConfig, ClipSpec
from mvalign.pretrained.hub import Repository

if TYPE_CHECKING:
    import torch

    from mvalign.backbones.clip.backbone import Clips

log = logging.getLogger(__name__)

SIDE = 64
SURVEYED = 48
MOST_MOVING = 0.7
"""If more of the pixels move in most clips, it is the camera or the light that does."""
DEFAULTS: dict[str, Any] = {
    "minutes": 20,
    "batch": 4,
    "loss": {"denoising": 0, "structure": 0},
    "draw": {"twin": 1, "twin_one_step": 1, "causes_only": 0, "estimated": 0.25},
    "reader": {"time_share": 0.1},
    "log": {"every": 100, "review_every": 2000, "checkpoint_every": 1000},
}
OF_A_DENOISER = ("denoising", "seed", "structure", "subspace", "cross_world", "unrolled")


class ClipBuilder(StartingBuilder):
    section = "clip"
    Options = ClipConfig
    how_to_choose = "Drop them, or give backbone=clip."
    takes_clips = True
    options: ClipConfig

    @staticmethod
    def defaults(given: dict[str, Any]) -> dict[str, Any]:
        return DEFAULTS

    def check_config(self) -> None:
        super().check_config()
        config = self.config
        keys = [f"loss.{term}" for term in OF_A_DENOISER if getattr(config.loss, term)]
        keys += ["draw.twin"] * (config.draw.twin < 1) + ["retoucher.enabled"] * config.retoucher.enabled
        if keys:
            raise InputError(f"The clip backbone is a twin alone, with no denoiser or retoucher. Drop {keys[0]}.")

    def check_data(self, data: TrainingData) -> None:
        if not data.timing:
            raise InputError("The clip backbone needs clips, and these are pictures. Drop the key backbone.")
        if not (data.paired and data.train.causal.names):
            raise InputError("Clips need pairs with variables. backbone=pocket or --base trains on their frames.")

    def create(self, data: TrainingData, device: "torch.device") -> "Clips":
        from mvalign.backbones.clip.backbone import Clips

        assert data.timing
        size = data.size_within(self.config.data.resolution or SIDE)
        clips = [np.asarray(worlds[0].picture) for worlds in spread(data.at(size).surveyed, SURVEYED)]
        moving = [moving_share(clip) for clip in clips]
        if np.median(moving) > MOST_MOVING:
            raise InputError(
                f"In these clips {np.median(moving):.0%} of the pixels move, so the camera or the light does. "
                "The clip backbone needs both to stand still. Stabilise the clips, or film from a tripod."
            )
        pocket = self.start(data, size)
        if pocket and not pocket.head:
            raise InputError(f"clip.start={self.options.start} has no twin. Give a model that trained on pairs.")
        spec = ClipSpec(
            architecture=self.options.architecture,
            size=size,
            frames=data.timing.frames,
            fps=data.timing.fps,
            slowest=max(map(briefest, clips)),
            most_moving=round(max(moving), 3),
            pocket=pocket.spec if pocket else None,
        )
        backbone = Clips(spec, data.train.causal, self.options.frames, pocket).to(device)
        backbone.half = self.options.half
        count = sum(parameter.numel() for parameter in backbone.network.parameters()) / 1e6
        log.info(
            "The clip backbone: %.1f million weights, %d x %d pixels, %s, on %s.", count, *size, data.timing, device
        )
        return backbone

    @staticmethod
    def load(folder: Path, causal: CausalModel, device: "torch.device", trained: Weights | None = None) -> "Clips":
        from mvalign.backbones.clip.backbone import Clips

        return Clips.load(folder, causal, device, trained)

    @staticmethod
    def download(repository: Repository) -> None:
        repository.get_network("clip")
        repository.get_network("motion")
