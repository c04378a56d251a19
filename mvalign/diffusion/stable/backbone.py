"""Stable Diffusion as a `Backbone`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from mvalign.contrasts.contrast import Pixels
from mvalign.diffusion.backbone import Output, Prompt, to_tensor
from mvalign.diffusion.schedule import Schedule
from mvalign.diffusion.stable import export, lora
from mvalign.diffusion.stable.base import Base, Notes
from mvalign.diffusion.stable.cache import Cache
from mvalign.diffusion.stable.text import Captions, TextEncoder

if TYPE_CHECKING:
    from mvalign.diffusion.training.config import OptimizerConfig


class Network(nn.Module):
    """A UNet of diffusers as a `Network`: fp32 in and out, whatever it computes in."""

    def __init__(self, unet: Any, dtype: torch.dtype = torch.float32) -> None:
        super().__init__()
        self.unet, self.dtype = unet, dtype

    def forward(self, noisy: Tensor, t: Tensor, condition: Tensor) -> Output:
        return Output(self.unet(noisy.to(self.dtype), t, condition.to(self.dtype), return_dict=False)[0].float())


@dataclass
class Stable:
    base: Base
    network: Network
    vae: Any
    text: TextEncoder
    captions: Captions
    schedule: Schedule
    size: tuple[int, int]
    latents: Cache
    lora_rank: int = 0
    twins: bool = False
    palette: Tensor | None = None

    def encode(self, pictures: Pixels) -> Tensor:
        """Each is encoded alone, so that its batch cannot change its rounding."""
        contents = (repr(picture.shape).encode() + picture.tobytes() for picture in pictures)
        found = map(self.latents.get, contents, (partial(self._encode, picture) for picture in pictures))
        return torch.stack([latent.to(self.vae.device) for latent in found])

    def decode(self, latents: Tensor) -> Tensor:
        """One at a time: at 512 pixels a picture takes gigabytes."""
        return torch.cat([self.vae.decode(one).sample for one in (latents / self.vae.config.scaling_factor).split(1)])

    def condition(self, prompts: Sequence[Prompt]) -> Tensor:
        return self.text([self.captions(prompt) for prompt in prompts])

    def optimizer(self, config: "OptimizerConfig") -> torch.optim.Optimizer:
        trained = [parameter for parameter in self.network.parameters() if parameter.requires_grad]
        return torch.optim.AdamW(trained, config.lr, weight_decay=config.weight_decay, fused=True)

    def save(self, folder: Path) -> None:
        notes = Notes(self.size, self.captions.style, self.captions.column)
        if self.lora_rank:
            lora.save(self.network.unet, folder)
            notes = replace(notes, base=self.base.name, base_fingerprint=self.base.fingerprint)
        else:
            export.save_pipeline(self.network.unet, self.base, self.size, folder)
        notes.write(folder)

    @torch.no_grad()
    def _encode(self, picture: Pixels) -> Tensor:
        """The posterior's mean: a sample would put noise between parallel worlds."""
        posterior = self.vae.encode(to_tensor(picture[None], self.vae.device)).latent_dist
        return (posterior.mode()[0] * self.vae.config.scaling_factor).contiguous()
