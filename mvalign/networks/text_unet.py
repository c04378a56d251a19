"""diffusers' `UNet2DConditionModel` as a `Network`."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from mvalign.diffusion.schedule import Schedule
from mvalign.diffusion.tensors import Tree, each, sent
from mvalign.networks.protocol import Output, Reference
from mvalign.networks.twin_layers import TwinLayers


class TextUNet(nn.Module):
    """fp32 in and out, whatever it computes in. `factor` is the pixels a side to a latent cell."""

    def __init__(self, unet: Any, schedule: Schedule, factor: int, twin: TwinLayers | None = None) -> None:
        super().__init__()
        self.unet, self.twin, self.schedule, self.factor, self.dtype = unet, twin, schedule, factor, torch.float32

    def forward(self, noisy: Tensor, t: Tensor, condition: Tree, reference: Reference | None = None) -> Output:
        if reference is None:
            return Output(self._denoise(noisy, t, condition))
        assert self.twin
        # In one step the input is all noise. A network that predicts noise would have to return it almost exactly,
        # since the clean latent is what is left over, times 15. So it is given zeros, and the noise is added after.
        blank = reference.shown & (t == len(self.schedule) - 1) & reference.one_step
        withheld = noisy * blank[:, None, None, None]
        factual = reference.latent * reference.shown[:, None, None, None]
        with self.twin.attached(self.unet, factual.to(self.dtype)) as masks:
            value = self._denoise(noisy - withheld, t, condition)
        _, sigma = self.schedule.scales(t, noisy)
        return Output(value + self.schedule.target(torch.zeros_like(noisy), withheld / sigma, t), masks[0].float())

    def _denoise(self, noisy: Tensor, t: Tensor, condition: Tree) -> Tensor:
        condition, added = each(lambda tensor: tensor.to(self.dtype), condition), None
        if not isinstance(condition, Tensor):  # SDXL is also told the picture's size, its crop, and the size to draw.
            condition, pooled = condition
            height, width = (cells * self.factor for cells in noisy.shape[-2:])
            frame = sent(torch.tensor([height, width, 0.0, 0.0, height, width]), noisy.device)
            added = {"text_embeds": pooled, "time_ids": frame.expand(len(noisy), -1)}
        return self.unet(noisy.to(self.dtype), t, condition, added_cond_kwargs=added, return_dict=False)[0].float()


class LoadedTextUNet(TextUNet):
    """For editing: it holds its weights in the precision that it computes in.

    `stored` loads them in fp32, with a LoRA at the scale that it is given.
    """

    def __init__(self, stored: Callable[[float], TextUNet], dtype: torch.dtype) -> None:
        found = stored(1.0)
        super().__init__(found.unet, found.schedule, found.factor, found.twin)
        self.stored, self.lora_scale, self.dtype = stored, 1.0, dtype
        self.to(dtype)

    @torch.inference_mode(False)
    def cast(self, dtype: torch.dtype) -> None:
        """Weights that were rounded are read again."""
        if dtype == self.dtype:
            return
        self.to(dtype)
        if self.dtype != torch.float32:
            self.read_again()
        self.dtype = dtype

    def read_again(self) -> None:
        self.load_state_dict(self.stored(self.lora_scale).state_dict())
