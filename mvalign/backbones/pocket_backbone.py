"""The pocket network as a `Backbone`."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from mvalign.backbones.backbone import Backbone
from mvalign.causal import CausalModel
from mvalign.config import OptimizerConfig
from mvalign.contrasts.contrast import Pixels
from mvalign.contrasts.prompt import Prompt
from mvalign.diffusion.schedule import Schedule
from mvalign.diffusion.tensors import sent, to_tensor
from mvalign.networks.conditions import condition_of
from mvalign.networks.muon import Muon
from mvalign.networks.pocket.config import PocketSpec
from mvalign.networks.pocket.network import PocketNetwork
from mvalign.networks.pocket.palette import ColourTerm
from mvalign.networks.weights import save_network, stored_network


class Pocket(Backbone):
    """Its latents are the pixels, and its condition the variables."""

    network: PocketNetwork

    def __init__(self, spec: PocketSpec, causal: CausalModel, palette: Tensor | None = None) -> None:
        self.spec, self.causal, self.palette = spec, causal, palette
        self.size, self.twins, self.latent_shape = spec.size, spec.twins, (3, spec.size[1], spec.size[0])
        if spec.preconditioned:
            self.schedule = Schedule.geometric(*spec.noise_range)
        else:
            self.schedule = Schedule.cosine(spec.snr_divisor)
        counts = [len(values) for values in causal.values.values()]
        self.network = PocketNetwork(spec, self.schedule, counts, palette, len(causal.numbers))
        if palette is not None:
            self.twin_term = ColourTerm(palette.numpy())

    def encode(self, pictures: Pixels) -> Tensor:
        return to_tensor(pictures, self.device)

    def decode(self, latents: Tensor) -> Tensor:
        return latents

    def condition(self, prompts: Sequence[Prompt]) -> Tensor:
        return sent(condition_of(self.causal, prompts), self.device)

    def optimizer(self, config: OptimizerConfig) -> torch.optim.Optimizer:
        return Muon(self.network, config)

    def start_from(self, other: "Pocket") -> None:
        """Take the weights of a network of the same shape. A painter of other colours starts anew."""
        weights = other.network.state_dict()
        if self.palette is None or other.palette is None or not self.palette.equal(other.palette):
            weights = {name: value for name, value in weights.items() if not name.startswith("painter.")}
        self.network.load_state_dict(weights, strict=False)
        if other.twins and not self.twins:
            self.network.context.always_as_twin(len(other.schedule) - 1)

    def save(self, folder: Path) -> None:
        save_network(folder / "unet", self.network, self.spec, self.half)

    @staticmethod
    def load(folder: Path, causal: CausalModel, device: torch.device) -> "Pocket":
        with stored_network(folder / "unet", PocketSpec) as (spec, weights):
            pocket = Pocket(spec, causal, weights.get("painter.palette"))
            pocket.network.load_state_dict(weights)
        pocket.network.to(device)
        return pocket
