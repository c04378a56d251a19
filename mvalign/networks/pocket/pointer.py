"""Copying from the factual picture: what moves, repeats or keeps its dye need not be remembered, only pointed at."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mvalign.networks.pocket.palette import packed

AIM = 64
BINS = 32


class Pointer(nn.Module):
    """Attention over the factual pixels within `reach` of a pixel, read out as a share for each palette colour."""

    offsets: Tensor
    keys: Tensor
    nearest: Tensor

    def __init__(self, palette: Tensor, width: int, reach: tuple[int, int]) -> None:
        super().__init__()
        self.reach = reach
        across, down = reach
        offsets = torch.cartesian_prod(torch.arange(2 * down + 1), torch.arange(2 * across + 1))
        centres = (torch.cartesian_prod(*[torch.arange(BINS)] * 3) + 0.5) * (256 / BINS)
        self.register_buffer("offsets", offsets, persistent=False)
        self.register_buffer("keys", packed(palette.long()), persistent=False)
        self.register_buffer("nearest", torch.cdist(centres, palette.float()).argmin(1), persistent=False)
        self.aim = nn.Linear(width, AIM)
        self.head = nn.Linear(AIM, len(offsets))
        self.head.bias.data = -1.5 * (offsets - offsets.float().mean(0)).norm(dim=1).log1p()  # Near pixels first.

    def forward(self, hidden: Tensor, colours: Tensor, y: Tensor, x: Tensor) -> Tensor:
        """(batch, probes, palette) from the factual `colours`. What is short of 1 points outside the picture."""
        across, down = self.reach
        colours = F.pad(colours, (across, across, down, down), value=-1)
        width = colours.shape[-1]
        places = (y * width + x)[..., None] + (self.offsets[:, 0] * width + self.offsets[:, 1])
        found = colours.flatten(1).gather(1, places.flatten(1)).view_as(places)
        attention = self.head(2 * self.aim(hidden)).float().softmax(-1)
        return attention.new_zeros(*y.shape, len(self.keys)).scatter_add_(2, found.relu(), attention * (found >= 0))

    def colours(self, pictures: Tensor) -> Tensor:
        """Each pixel's place in the palette, or that of a near colour."""
        pixels = ((pictures.float().movedim(1, -1) + 1) * 127.5).round().clamp(0, 255).long()
        wanted = packed(pixels).contiguous()
        exact = torch.searchsorted(self.keys, wanted).clamp(max=len(self.keys) - 1)
        return torch.where(self.keys[exact] == wanted, exact, self.nearest[packed(pixels // (256 // BINS), BINS)])
