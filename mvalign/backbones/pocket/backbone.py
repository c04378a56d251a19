"""The parts of the pocket backbone."""

from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor

from mvalign.backbones.backbone import Backbone
from mvalign.backbones.builder import Weights
from mvalign.backbones.codecs import Codec
from mvalign.backbones.conditioners import Variables
from mvalign.backbones.heads.palette import PaletteHead
from mvalign.backbones.heads.plain import Head
from mvalign.causal import CausalModel
from mvalign.diffusion.schedule import Schedule
from mvalign.errors import InputError, unknown
from mvalign.networks.pocket.config import PocketSpec
from mvalign.networks.pocket.network import PocketNetwork
from mvalign.networks.pocket.painter import Painter
from mvalign.networks.weights import restore, save_network, stored_network


def _palette_head(spec: PocketSpec, palette: Tensor | None) -> Head:
    if palette is None:
        raise InputError("These pictures have more colours than pocket.palette. Raise it, or drop pocket.head.")
    return PaletteHead(Painter(palette, spec.architecture, spec.painter, spec.proofreader))


CODECS: dict[str, Codec] = {"pixels": Codec()}
HEADS: dict[str, Callable[[PocketSpec, Tensor | None], Head]] = {"plain": lambda *_: Head(), "palette": _palette_head}


class Pocket(Backbone):
    network: PocketNetwork
    int8 = False

    def __init__(self, spec: PocketSpec, causal: CausalModel, palette: Tensor | None = None) -> None:
        self.spec = spec
        self.palette = palette
        head = spec.head or ("plain" if palette is None else "palette")
        if head not in HEADS:
            raise unknown("head", head, HEADS)
        if spec.codec not in CODECS:
            raise unknown("codec", spec.codec, CODECS)
        codec = CODECS[spec.codec]
        if spec.preconditioned:
            schedule = Schedule.geometric(*spec.noise_range)
        else:
            schedule = Schedule.cosine(spec.snr_divisor)
        counts = [len(values) for values in causal.values.values()]
        network = PocketNetwork(spec, schedule, counts, len(causal.numbers), codec.latent_shape(spec.size))
        twin = HEADS[head](spec, palette) if spec.twins else None
        super().__init__(codec, Variables(causal), network, twin, schedule, spec.size)

    def start_from(self, other: "Pocket") -> None:
        """Take the weights of a network of the same shape. A painter of other colours starts anew."""
        weights = other.network.state_dict()
        if self.palette is None or other.palette is None or not self.palette.equal(other.palette):
            weights = {name: value for name, value in weights.items() if not name.startswith("painter.")}
        self.network.load_state_dict(weights, strict=False)
        if other.head and not self.head:
            self.network.context.always_as_twin(len(other.schedule) - 1)

    def save(self, folder: Path) -> None:
        save_network(folder / "unet", self.network, self.spec, self.half, int8=self.int8)

    @staticmethod
    def load(folder: Path, causal: CausalModel, device: torch.device, trained: Weights | None = None) -> "Pocket":
        with stored_network(folder / "unet", PocketSpec) as (spec, weights):
            pocket = Pocket(spec, causal, weights.get("painter.palette"))
            pocket.network.load_state_dict(weights)
        restore(pocket.network.to(device), trained or {}, folder)
        return pocket
