"""What makes a UNet a twin: input channels for the factual latent, as InstructPix2Pix has them, and a mask head."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

WIDTH = 64
MASK_BIAS = -2.0
"""Most cells do not change."""


class TwinLayers(nn.Module):
    """They lie beside the UNet and reach it through hooks, so its keys are the same whether it trains or is frozen."""

    def __init__(self, conv_in: nn.Conv2d, scaling: float) -> None:
        """`conv_in` is the UNet's, and `scaling` that of the VAE's latents."""
        super().__init__()
        channels = conv_in.in_channels
        features = conv_in.out_channels
        kernel = conv_in.kernel_size[0]
        self.scaling = scaling
        self.factual = nn.Conv2d(channels, features, kernel, padding=kernel // 2, bias=False)
        last = nn.Conv2d(WIDTH, 1, 1)
        self.mask = nn.Sequential(nn.Conv2d(features + channels, WIDTH, 3, padding=1), nn.SiLU(), last)
        nn.init.zeros_(self.factual.weight)
        assert last.bias is not None
        nn.init.constant_(last.bias, MASK_BIAS)

    @contextmanager
    def attached(self, unet: Any, factual: Tensor) -> Iterator[list[Tensor]]:
        """A pass of the UNet in here sees the factual latents, and leaves its mask's logits in the list."""
        masks: list[Tensor] = []

        def see(_layer: nn.Module, _inputs: Any, output: Tensor) -> Tensor:
            return output + self.factual(factual)

        def mask(_layer: nn.Module, inputs: tuple[Tensor]) -> None:
            masks.append(self.mask(torch.cat([inputs[0], factual], 1)))

        with unet.conv_in.register_forward_hook(see), unet.conv_out.register_forward_pre_hook(mask):
            yield masks

    def widened(self, conv_in: Tensor) -> Tensor:
        """The UNet's first kernel with ours appended. The stock pipeline feeds it a latent that is not scaled."""
        return torch.cat([conv_in, self.factual.weight * self.scaling], 1)


def narrow(unet: Any) -> None:
    """Take from a stored twin's UNet the channels that `widened` appended."""
    layer = unet.conv_in
    layer.in_channels //= 2
    layer.weight = nn.Parameter(layer.weight.detach()[:, : layer.in_channels].clone())
