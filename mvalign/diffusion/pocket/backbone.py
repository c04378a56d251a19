"""The pocket network as a `Backbone`."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from mvalign.causal import CausalModel
from mvalign.contrasts.contrast import Pixels
from mvalign.diffusion.backbone import Prompt, to_tensor
from mvalign.diffusion.pocket.architecture import Architecture
from mvalign.diffusion.pocket.network import PocketNetwork
from mvalign.diffusion.schedule import Schedule
from mvalign.diffusion.weights import save_network, stored_network

if TYPE_CHECKING:
    from mvalign.diffusion.training.config import OptimizerConfig

SNR_DIVISOR = 9.0


class Pocket:
    """Its latents are the pixels, and its condition the codes of the variables. `half` stores the weights as fp16."""

    def __init__(
        self,
        architecture: Architecture,
        size: tuple[int, int],
        causal: CausalModel,
        *,
        twins: bool = True,
        palette: Tensor | None = None,
        half: bool = False,
        device: torch.device | str = "cpu",
    ) -> None:
        self.architecture, self.size, self.causal, self.device = architecture, size, causal, device
        self.twins, self.palette, self.half = twins, palette, half
        self.schedule = Schedule.cosine(SNR_DIVISOR)
        counts = [len(variable.values) for variable in causal.variables.values()]
        self.network = PocketNetwork(architecture, size, counts, palette).to(device)

    def encode(self, pictures: Pixels) -> Tensor:
        return to_tensor(pictures, self.device)

    def decode(self, latents: Tensor) -> Tensor:
        return latents

    def condition(self, prompts: Sequence[Prompt]) -> Tensor:
        return torch.from_numpy(np.stack([self.causal.encode(prompt.state) for prompt in prompts])).to(self.device)

    def optimizer(self, config: "OptimizerConfig") -> torch.optim.Optimizer:
        from mvalign.diffusion.training.muon import Muon

        return Muon(self.network, config)

    def save(self, folder: Path) -> None:
        config = {"architecture": asdict(self.architecture), "size": self.size, "twins": self.twins}
        save_network(folder / "unet", self.network, config, self.half)

    @staticmethod
    def load(folder: Path, causal: CausalModel, device: torch.device) -> "Pocket":
        with stored_network(folder / "unet") as (config, weights):
            architecture, (width, height) = Architecture(**config["architecture"]), config["size"]
            palette = weights.get("painter.palette")
            pocket = Pocket(
                architecture, (width, height), causal, twins=config["twins"], palette=palette, device=device
            )
            pocket.network.load_state_dict(weights)
        return pocket
