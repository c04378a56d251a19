"""The parts of the clip backbone."""

from pathlib import Path

import torch
from torch import nn

from mvalign.backbones.backbone import Backbone
from mvalign.backbones.builder import Weights
from mvalign.backbones.codecs import Codec
from mvalign.backbones.conditioners import EstimatedVariables
from mvalign.backbones.heads.clocked import ClockedHead
from mvalign.backbones.heads.plain import Head
from mvalign.backbones.heads.tracks import Excerpts, TracksHead
from mvalign.backbones.pocket.backbone import Pocket
from mvalign.backbones.retoucher.backbone import ANY_SCHEDULE
from mvalign.causal import CausalModel
from mvalign.networks.clips.clock import Clock
from mvalign.networks.clips.config import ClipSpec
from mvalign.networks.clips.motion import MotionNetwork
from mvalign.networks.clips.network import ClipNetwork, Untracked
from mvalign.networks.clips.painter import FramePainter
from mvalign.networks.weights import restore, save_network, stored_network
from mvalign.networks.winograd import use_winograd

FOLDER, MOTION = "clip", "motion"


class Clips(Backbone):
    def __init__(self, spec: ClipSpec, causal: CausalModel, frames: int = 1, pocket: Pocket | None = None) -> None:
        """It draws by tracks, and trains on so many `frames` of a clip at a time; or `pocket` draws by the clock."""
        self.clips = self.spec = spec
        state = [len(values) for values in causal.values.values()], len(causal.numbers)
        network: nn.Module
        head: Head
        if pocket:
            use_winograd(pocket.network)
            network = Untracked()
            head = ClockedHead(pocket, Clock(pocket.spec.architecture, spec.frames, *state), state[0])
        else:
            self.motion = MotionNetwork(spec, *state)
            head = TracksHead(FramePainter(spec, *state), self.motion, Excerpts(frames, spec.architecture.landmarks))
            network = ClipNetwork(spec)
        super().__init__(Codec(), EstimatedVariables(causal), network, head, ANY_SCHEDULE, spec.size)

    @property
    def methods(self) -> tuple[str, ...]:
        return ("twin",)

    def to(self, device: torch.device) -> "Clips":
        self.network.to(device)
        if self.motion:
            self.motion.to(device).eval()
        return self

    def save(self, folder: Path) -> None:
        save_network(folder / FOLDER, self.network, self.spec, self.half)
        if self.motion:
            save_network(folder / MOTION, self.motion, self.spec, half=False)

    @staticmethod
    def load(folder: Path, causal: CausalModel, device: torch.device, trained: Weights | None = None) -> "Clips":
        with stored_network(folder / FOLDER, ClipSpec) as (spec, weights):
            pocket = Pocket(spec.pocket, causal, weights.get("pocket.painter.palette")) if spec.pocket else None
            backbone = Clips(spec, causal, pocket=pocket)
            backbone.network.load_state_dict(weights)
        if backbone.motion:
            with stored_network(folder / MOTION, ClipSpec) as (_, weights):
                backbone.motion.load_state_dict(weights)
        restore(backbone.to(device).network, trained or {}, folder)
        return backbone
