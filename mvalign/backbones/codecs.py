"""Codecs: pictures to latents and back."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from mvalign.backbones.cache import Cache
from mvalign.contrasts.contrast import Pixels
from mvalign.contrasts.pictures.scaling import Size, fit
from mvalign.diffusion.tensors import sent
from mvalign.errors import InputError
from mvalign.networks.pixels import to_tensor


class Codec:
    """This one leaves the pixels as they are."""

    channels = 3
    factor = 1
    """Pixels a side to a cell of the latent."""
    lossy = False
    """Whether a picture comes back changed, which puts a ceiling on every edit."""

    def encode(self, pictures: Pixels, device: torch.device) -> Tensor:
        """(batch, height, width, 3) bytes as fp32 latents, (batch, channel, y, x)."""
        return to_tensor(pictures, device)

    def decode(self, latents: Tensor) -> Tensor:
        """As (batch, 3, height, width) in about [-1, 1]. Gradients pass through."""
        return latents

    def latent_shape(self, size: Size) -> tuple[int, ...]:
        width, height = size
        return self.channels, height // self.factor, width // self.factor


class Grey(Codec):
    channels = 1

    def encode(self, pictures: Pixels, device: torch.device) -> Tensor:
        return to_tensor(pictures, device).mean(1, keepdim=True)

    def decode(self, latents: Tensor) -> Tensor:
        return latents.expand(-1, 3, -1, -1)


class Autoencoder(Codec):
    """Any `AutoencoderKL`, frozen. It never leaves fp32, since half precision overflows in it."""

    lossy = True

    def __init__(self, vae: Any, name: str = "The VAE") -> None:
        self.name = name
        self.vae = vae.requires_grad_(False).eval()
        self.channels = vae.config.latent_channels
        self.factor = 2 ** (len(vae.config.block_out_channels) - 1)
        self.cache = Cache()

    def encode(self, pictures: Pixels, device: torch.device) -> Tensor:
        """Each is encoded alone, so that its batch cannot change its rounding."""
        latents = []
        for picture in pictures:
            content = repr(picture.shape).encode() + picture.tobytes()
            latents.append(sent(self.cache.get(content, partial(self._encode, picture)), device))
        return torch.stack(latents)

    def decode(self, latents: Tensor) -> Tensor:
        """One at a time: at 512 pixels a picture takes gigabytes."""
        return torch.cat([self.vae.decode(one).sample for one in (latents / self.vae.config.scaling_factor).split(1)])

    @torch.no_grad()
    def check(self, picture: Pixels) -> None:
        """Refuse a VAE that returns NaN, by a round trip of a small copy of the picture."""
        side = 8 * self.factor
        if not self.decode(self._encode(fit(picture, (side, side)))[None]).isfinite().all():
            raise InputError(
                f"{self.name} returns values that are not finite, even in fp32. Its weights are damaged, perhaps by "
                "being saved in fp16. Put another in vae/, such as stabilityai/sd-vae-ft-mse for version 1.x."
            )

    @torch.no_grad()
    def _encode(self, picture: Pixels) -> Tensor:
        """The posterior's mean: a sample would put noise between parallel worlds."""
        posterior = self.vae.encode(to_tensor(picture[None], self.vae.device)).latent_dist
        return (posterior.mode()[0] * self.vae.config.scaling_factor).contiguous()
