"""A few layers that apply the retoucher's coarse prediction to any pixel, at any size."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mvalign.config import RetoucherArchitecture
from mvalign.networks.layers import in_fp32, zeroed
from mvalign.networks.retoucher import CELL, PIXEL_LAYERS, SCALE, CoarsePrediction


class PixelPrediction(NamedTuple):
    colours: Tensor
    """(batch, pixel, 3), from 0 to 1"""
    mask: Tensor
    """(batch, pixel): the log odds that it changes."""


class PixelTransform(nn.Module):
    """It gives each pixel a gain, a colour to paint over it, and whether it changes at all."""

    def __init__(self, sizes: RetoucherArchitecture) -> None:
        super().__init__()
        inputs = [sizes.detail + 2 * sizes.shapes + 8] + [sizes.width] * (PIXEL_LAYERS - 1)
        self.hidden = nn.ModuleList(nn.Linear(count, sizes.width) for count in inputs)
        self.last = zeroed(nn.Linear(sizes.width, 8))

    def forward(self, coarse: CoarsePrediction, places: Tensor, colours: Tensor, centres: Tensor) -> PixelPrediction:
        """For (batch, pixel, 2) places with these colours. `centres` are (batch, 2), those of the pictures."""
        with in_fp32(places):
            details, around = _sampled(coarse.details, places * (2 * SCALE / CELL)).tensor_split([-3], 2)
            shapes = (_geometry(places, coarse.landmarks) @ (4 * coarse.shapes)).tanh()
            signed = 2 * colours - 1
            x = torch.cat([details, shapes, signed, 3 * (signed - around), 0.2 * (places - centres[:, None])], 2)
        for index, layer in enumerate(self.hidden):
            scale, shift = coarse.modulation[:, index, :, None].unbind(1)
            weight, bias = layer.parameters()
            gain = 2 * (scale + 1)  # Of the weights, which are fewer than the pixels.
            inner = F.silu(torch.baddbmm(shift + gain * bias, x, gain * weight.T))
            x = x + inner if index else inner
        gain, paint, cover, mask = self.last(x).float().split([3, 3, 1, 1], 2)
        lit = colours * (0.5 * gain).clamp(max=4).exp()
        return PixelPrediction(torch.lerp(lit, 0.5 + 0.3 * paint, (2 * cover - 2).sigmoid()), 2 * mask[..., 0])


def _geometry(places: Tensor, landmarks: Tensor) -> Tensor:
    """(batch, pixel, feature). Their weighted sums have lines and conics as contours."""
    x, y = (places[:, :, None, axis] - landmarks[:, None, :, axis] for axis in (0, 1))
    distance = (x * x + y * y + 1e-4).sqrt()
    return torch.cat([torch.ones_like(x[..., :1]), x, y, distance, 0.5 * x * x, 0.5 * y * y, x * y], 2)


def _sampled(grid: Tensor, places: Tensor) -> Tensor:
    """Bilinearly, from a (batch, y, x, channel) grid, at places in its cells. MPS cannot train `grid_sample`."""
    batch, rows, columns, _ = grid.shape
    last = places.new_tensor([columns - 1, rows - 1])
    places = (places - 0.5).clamp(min=0).minimum(last)
    corner = places.floor().minimum(last - 1)
    right, lower = (places - corner).flatten(0, 1).unbind(1)
    first = (
        torch.arange(batch, device=grid.device)[:, None] * (rows * columns)
        + (corner[..., 1] * columns + corner[..., 0]).long()
    )
    corners = first.view(-1, 1) + first.new_tensor([0, 1, columns, columns + 1])
    weights = torch.stack([1 - lower, lower], 1)[:, :, None] * torch.stack([1 - right, right], 1)[:, None]
    values = grid.flatten(0, 2).index_select(0, corners.flatten()).unflatten(0, (-1, 4))
    return (values * weights.view(-1, 4, 1)).sum(1).unflatten(0, (batch, -1))
