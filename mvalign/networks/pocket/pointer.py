"""Copying from the factual picture: what moves, repeats or keeps its dye need not be remembered, only pointed at."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mvalign.networks.pocket.palette import packed

AIM = 64
BINS = 32


class Pointer(nn.Module):
    """Attention over the factual pixels within `reach` of a pixel, read out as a share for each palette colour."""

    keys: Tensor
    nearest: Tensor

    def __init__(self, palette: Tensor, width: int, reach: tuple[int, int]) -> None:
        super().__init__()
        self.reach = reach
        across, down = reach
        offsets = torch.cartesian_prod(torch.arange(2 * down + 1), torch.arange(2 * across + 1))
        centres = (torch.cartesian_prod(*[torch.arange(BINS)] * 3) + 0.5) * (256 / BINS)
        self.register_buffer("keys", packed(palette.long()), persistent=False)
        self.register_buffer("nearest", torch.cdist(centres, palette.float()).argmin(1), persistent=False)
        self.aim = nn.Linear(width, AIM)
        self.head = nn.Linear(AIM, len(offsets))
        self.head.bias.data = -1.5 * (offsets - offsets.float().mean(0)).norm(dim=1).log1p()  # Near pixels first.

    def forward(self, hidden: Tensor, colours: Tensor, probes: Tensor) -> Tensor:
        """(batch, probes, palette) from the factual `colours`. What is short of 1 points outside the picture."""
        outside = len(self.keys)
        found = windows(colours, probes, self.reach, outside)
        attention = self.head(2 * self.aim(hidden)).softmax(-1, torch.float32)
        return attention.new_zeros(*probes.shape, outside + 1).scatter_add_(2, found, attention)[..., :outside]

    def colours(self, pictures: Tensor) -> Tensor:
        """Each pixel's place in the palette, or that of a near colour."""
        pixels = ((pictures.float().movedim(1, -1) + 1) * 127.5).round().clamp(0, 255).long()
        wanted = packed(pixels).contiguous()
        exact = torch.searchsorted(self.keys, wanted).clamp(max=len(self.keys) - 1)
        return torch.where(self.keys[exact] == wanted, exact, self.nearest[packed(pixels // (256 // BINS), BINS)])


def windows(maps: Tensor, probes: Tensor, reach: tuple[int, int], outside: int) -> Tensor:
    """(batch, probes, window): what the (batch, y, x) `maps` hold around each probe, row by row."""
    across, down = reach
    padded = F.pad(maps, (across, across, down, down), value=outside)
    everywhere = padded.unfold(1, 2 * down + 1, 1).unfold(2, 2 * across + 1, 1)
    batch = torch.arange(len(maps), device=maps.device)[:, None]
    return everywhere[batch, probes // maps.shape[-1], probes % maps.shape[-1]].flatten(2)
