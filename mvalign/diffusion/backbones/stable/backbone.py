"""Stable Diffusion as a `Backbone`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from mvalign.contrasts.contrast import Pixels
from mvalign.diffusion.backbones.protocol import Backbone
from mvalign.diffusion.backbones.stable import export, lora
from mvalign.diffusion.backbones.stable.base import Base, StableSpec
from mvalign.diffusion.backbones.stable.cache import Cache
from mvalign.diffusion.backbones.stable.text import Captions, TextEncoder
from mvalign.diffusion.prompt import Prompt
from mvalign.diffusion.schedule import Schedule
from mvalign.diffusion.tensors import Output, to_tensor


class Network(nn.Module):
    """A UNet of diffusers as a `Network`: fp32 in and out, whatever it computes in."""

    def __init__(self, unet: Any, dtype: torch.dtype = torch.float32) -> None:
        super().__init__()
        self.unet, self.dtype = unet, dtype

    def forward(self, noisy: Tensor, t: Tensor, condition: Tensor) -> Output:
        return Output(self.unet(noisy.to(self.dtype), t, condition.to(self.dtype), return_dict=False)[0].float())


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

    def encode(self, pictures: Pixels) -> Tensor:
        """Each is encoded alone, so that its batch cannot change its rounding."""
        latents = []
        for picture in pictures:
            content = repr(picture.shape).encode() + picture.tobytes()
            latents.append(self.latents.get(content, partial(self._encode, picture)).to(self.vae.device))
        return torch.stack(latents)

    def decode(self, latents: Tensor) -> Tensor:
        """One at a time: at 512 pixels a picture takes gigabytes."""
        return torch.cat([self.vae.decode(one).sample for one in (latents / self.vae.config.scaling_factor).split(1)])

    def condition(self, prompts: Sequence[Prompt]) -> Tensor:
        return self.text([self.captions(prompt) for prompt in prompts])

    def layers(self) -> dict[str, nn.Module]:
        return dict(self.network.unet.named_modules())

    def save(self, folder: Path) -> None:
        spec = StableSpec(size=self.size, captions=self.captions.style, column=self.captions.column)
        if self.lora_rank:
            lora.save(self.network.unet, folder)
            spec = spec.model_copy(update={"base": self.base.name, "base_fingerprint": self.base.fingerprint})
        else:
            export.save_pipeline(self.network.unet, self.base, self.size, folder)
        spec.write(folder)

    @torch.no_grad()
    def _encode(self, picture: Pixels) -> Tensor:
        """The posterior's mean: a sample would put noise between parallel worlds."""
        posterior = self.vae.encode(to_tensor(picture[None], self.vae.device)).latent_dist
        return (posterior.mode()[0] * self.vae.config.scaling_factor).contiguous()
