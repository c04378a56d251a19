"""Layers that the pocket denoiser and the reader share. Feature maps are (batch, channel, y, x), channels last."""

from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

M = TypeVar("M", bound=nn.Module)
BRANCH = 0.3
"""What a block adds is scaled down, or it would soon drown the picture's detail."""


def zeroed(module: M) -> M:
    for parameter in module.parameters():
        nn.init.zeros_(parameter)
    return module


def in_fp32(tensor: Tensor) -> torch.autocast:
    """bf16 keeps only three digits of a number or a place."""
    return torch.autocast(tensor.device.type, enabled=False)


def normalise(x: Tensor) -> Tensor:
    """Over the channels of each position, so that nothing depends on the picture's size."""
    return F.layer_norm(x.movedim(1, -1), x.shape[1:2]).movedim(-1, 1)


def silu(x: Tensor) -> Tensor:
    """In training, zero where SiLU is within 5e-8 of it. Further down it gives subnormal numbers, which make the
    backward pass many times as slow on Intel's processors, and a trained network goes there often. It overwrites `x`.
    """
    return F.silu(F.threshold(x, -20, 0, inplace=True) if x.requires_grad else x)


def pad_to(x: Tensor, multiple: int) -> Tensor:
    height, width = x.shape[-2:]
    if height % multiple or width % multiple:
        x = F.pad(x, (0, -width % multiple, 0, -height % multiple), mode="replicate")
    return x.contiguous(memory_format=torch.channels_last)


def sharpened(x: Tensor) -> Tensor:
    """Edges louder than flat colour, which would otherwise take up most of the first layer's range."""
    return 5 * x - 3.5 * F.avg_pool2d(x, 3, 1, 1, count_include_pad=False)


class Positions(nn.Module):
    """Adds a learned vector at each position."""

    def __init__(self, channels: int, height: int, width: int) -> None:
        super().__init__()
        self.embedding = nn.Parameter(0.3 * torch.randn(1, channels, height, width))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.embedding.to(x.dtype)


class Block(nn.Module):
    """A residual pair of convolutions. With `context` channels, a vector scales and shifts what lies between."""

    def __init__(self, channels: int, context: int = 0) -> None:
        super().__init__()
        self.first = nn.Conv2d(channels, channels, 3, padding=1)
        self.second = zeroed(nn.Conv2d(channels, channels, 3, padding=1))
        self.modulation = zeroed(nn.Linear(context, 2 * channels)) if context else None

    def forward(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        inner = self.first(normalise(x))
        if self.modulation:
            scale, shift = self.modulation(context)[..., None, None].chunk(2, 1)
            inner = torch.addcmul(shift, inner, scale + 1)
        return torch.add(x, self.second(silu(inner)), alpha=BRANCH)


def blocks(count: int, channels: int, context: int = 0) -> nn.ModuleList:
    return nn.ModuleList(Block(channels, context) for _ in range(count))


class AttentionPool(nn.Module):
    """Sums a map up in one vector: each head looks where it has learned to, and reports its own channels."""

    def __init__(self, channels: int, heads: int, width: int) -> None:
        super().__init__()
        self.heads = heads
        self.look = nn.Conv2d(channels, heads * (1 + width), 1)

    def forward(self, x: Tensor) -> Tensor:
        """(batch, heads, width)"""
        found = self.look(normalise(x)).float().flatten(2).unflatten(1, (self.heads, -1))
        return (found[:, :, :1].softmax(-1) * found[:, :, 1:]).sum(-1)


def depth_to_space(x: Tensor, factor: int) -> Tensor:
    """It reads a cell's channels as (y, x, channel), which keeps the channels last in memory."""
    batch, _, height, width = x.shape
    x = x.movedim(1, -1).reshape(batch, height, width, factor, -1).transpose(2, 3)
    return x.reshape(batch, height * factor, width * factor, -1).movedim(-1, 1)
