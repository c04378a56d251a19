"""Stable Diffusion as a `Backbone`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map

from mvalign.backbones.backbone import Backbone
from mvalign.backbones.stable import anchors, buckets
from mvalign.backbones.stable.cache import Cache
from mvalign.backbones.stable.text import Captions, TextEncoder
from mvalign.config import OptimizerConfig
from mvalign.contrasts.contrast import Pixels
from mvalign.contrasts.prompt import Prompt
from mvalign.diffusion.schedule import Schedule
from mvalign.diffusion.tensors import Tree, each, sent, to_tensor
from mvalign.networks.diffusers_unet import LoadedNetwork, Network
from mvalign.pretrained import export, lora
from mvalign.pretrained.base import Base, StableSpec

LEAST_TWIN_LR = 3e-4
"""The twin's layers start from nothing, and would hardly move at a fine-tune's learning rate."""


@dataclass
class Stable(Backbone):
    base: Base
    network: Network
    vae: Any
    text: TextEncoder
    captions: Captions = field()  # Without the protocol's default.
    schedule: Schedule
    size: tuple[int, int]
    latents: Cache
    lora_rank: int = 0

    def __post_init__(self) -> None:
        (width, height), factor = self.size, self.base.layout.factor
        self.latent_shape = self.vae.config.latent_channels, height // factor, width // factor
        self.twins = self.network.twin is not None

    def encode(self, pictures: Pixels) -> Tensor:
        """Each is encoded alone, so that its batch cannot change its rounding."""
        latents = []
        for picture in pictures:
            content = repr(picture.shape).encode() + picture.tobytes()
            latents.append(sent(self.latents.get(content, partial(self._encode, picture)), self.vae.device))
        return torch.stack(latents)

    def decode(self, latents: Tensor) -> Tensor:
        """One at a time: at 512 pixels a picture takes gigabytes."""
        return torch.cat([self.vae.decode(one).sample for one in (latents / self.vae.config.scaling_factor).split(1)])

    def condition(self, prompts: Sequence[Prompt]) -> Tree:
        causal = self.captions.causal
        if not causal.numbers or self.captions.style == "column":
            return self.text([self.captions(prompt) for prompt in prompts])
        blends = []
        for prompt in prompts:
            corners, weights = zip(*anchors.blend(causal, prompt), strict=True)
            encoded = self.text([self.captions(corner) for corner in corners])
            blends.append(each(partial(_weighted_sum, weights), encoded))
        return tree_map(lambda *tensors: torch.stack(tensors), *blends)

    def size_for(self, picture: tuple[int, int]) -> tuple[int, int]:
        return buckets.bucket(picture, self.size, self.base.layout.factor)

    def optimizer(self, config: OptimizerConfig) -> torch.optim.Optimizer:
        groups: list[dict[str, Any]] = [{"params": [p for p in self.network.unet.parameters() if p.requires_grad]}]
        if self.network.twin:
            groups.append({"params": list(self.network.twin.parameters()), "lr": max(config.lr, LEAST_TWIN_LR)})
        return torch.optim.AdamW(groups, config.lr, weight_decay=config.weight_decay, fused=True)

    def layers(self) -> dict[str, nn.Module]:
        return dict(self.network.unet.named_modules())

    def scale_lora(self, scale: float) -> None:
        if self.lora_rank and isinstance(self.network, LoadedNetwork):
            self.network.lora_scale = scale
            self.network.read_again()
        else:
            super().scale_lora(scale)

    def save(self, folder: Path) -> None:
        if self.network.twin:
            self.network.twin.save(folder)
        if self.lora_rank:
            lora.save(self.network, folder)
        else:
            export.save_pipeline(self.network, self.base, self.size, folder)
        self._spec(with_base=bool(self.lora_rank)).write(folder)

    def save_outline(self, folder: Path) -> None:
        self._spec(with_base=True).write(folder)

    def _spec(self, *, with_base: bool) -> StableSpec:
        spec = StableSpec(size=self.size, captions=self.captions.style, column=self.captions.column, twin=self.twins)
        if with_base:
            return spec.model_copy(update={"base": self.base.name, "base_fingerprint": self.base.fingerprint})
        return spec

    @torch.no_grad()
    def _encode(self, picture: Pixels) -> Tensor:
        """The posterior's mean: a sample would put noise between parallel worlds."""
        posterior = self.vae.encode(to_tensor(picture[None], self.vae.device)).latent_dist
        return (posterior.mode()[0] * self.vae.config.scaling_factor).contiguous()


def _weighted_sum(weights: Sequence[float], tensor: Tensor) -> Tensor:
    """Over the first axis."""
    return (tensor * sent(torch.tensor(weights), tensor.device).view(-1, *[1] * (tensor.ndim - 1))).sum(0)
