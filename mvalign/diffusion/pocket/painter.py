"""Choosing colours from a palette. Regression blurs edges and drifts by a few levels; a choice can be exact."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mvalign.diffusion.layers import spread
from mvalign.diffusion.pocket.architecture import Architecture
from mvalign.diffusion.pocket.pointer import Pointer

WIDTH = 160
AT_ONCE = 1024
CANDIDATE, CERTAIN = -3.0, 12.0
"""In log odds: the least for which a pixel is looked at again, and the most that the painter is believed."""
MASK_SAY, PAINTER_SAY, PRIOR = 0.5, 0.75, -1.3
"""Fitted on the game's validation stream. The painter trains mostly on changed pixels, which the prior undoes."""
NEEDED = 0.8
"""The log odds at which a pixel is changed. Above 0, since spoiling an untouched pixel is the worse fault."""
SURE = 0.5
ABSENT = 2e-3
"""The share that a colour has where nothing points at it."""


class Painter(nn.Module):
    """A small network for one pixel at a time, so that it costs only where pixels change."""

    palette: Tensor

    def __init__(self, palette: Tensor, architecture: Architecture) -> None:
        super().__init__()
        channels, patch, detail = architecture.channels[0], architecture.patch, architecture.detail
        self.register_buffer("palette", palette)
        self.patch = patch
        self.detail = nn.Conv2d(channels, detail * patch**2, 1)
        self.local = nn.Linear(detail + channels + 27, WIDTH)
        self.whole = nn.Linear(architecture.context, 2 * WIDTH)
        self.hidden = nn.Linear(WIDTH, WIDTH)
        self.pointer = Pointer(palette, WIDTH, architecture.reach)
        self.colour_embedding = nn.Parameter(0.5 * torch.randn(len(palette), WIDTH))
        self.head = nn.Linear(WIDTH, len(palette) + 1)

    def forward(self, cells: Tensor, context: Tensor, factual: Tensor, probes: Tensor) -> Tensor:
        """(batch, probes, palette) logits, from a pixel's cell, its factual neighbours and the context."""
        batch = torch.arange(len(cells), device=cells.device)[:, None]
        y, x = probes // factual.shape[-1], probes % factual.shape[-1]
        detail = _pick(spread(self.detail(cells), self.patch), batch, y, x)
        cell = _pick(cells, batch, y // self.patch, x // self.patch)
        near = torch.arange(9, device=cells.device)
        padded = F.pad(factual, (1, 1, 1, 1), mode="replicate")
        around = _pick(padded, batch[..., None], y[..., None] + near // 3, x[..., None] + near % 3).flatten(2)
        scale, shift = self.whole(context)[:, None].chunk(2, -1)
        features = torch.cat([3 * detail, cell, 4 * around.to(cell.dtype)], -1)
        hidden = torch.addcmul(shift, self.local(features), scale + 1)
        shares = self.pointer(F.silu(hidden), factual, y, x)
        hidden = hidden + shares @ self.colour_embedding
        hidden = F.silu(hidden + self.hidden(F.silu(hidden)))
        # The head's last row is the trust in the pointer. Splitting its output instead would cost two large copies.
        logits, trust = (F.linear(hidden, self.head.weight[r], self.head.bias[r]) for r in (slice(-1), slice(-1, None)))
        return torch.addcmul(logits.float(), 2 * trust.float().sigmoid(), (shares + ABSENT).log())

    def paint(
        self, cells: Tensor, context: Tensor, factual: Tensor, value: Tensor, mask: Tensor
    ) -> tuple[Tensor, Tensor]:
        """`value` and `mask`, with a second opinion on each pixel that might change.

        Such a pixel gets its likeliest colour if that is sure, and else its expected one.
        """
        painted, verdict = value.flatten(2).clone(), mask.flatten(1).clone()
        colours, own = self.palette / 127.5 - 1, self.pointer.colours(factual).flatten(1)
        for index, candidates in enumerate(verdict > CANDIDATE):
            one = slice(index, index + 1)
            for probes in candidates.nonzero()[:, 0].split(AT_ONCE):
                logits = self(cells[one], context[one], factual[one], probes[None])[0]
                odds, chances = pooled(verdict[index, probes], logits, own[index, probes, None])
                verdict[index, probes] = odds - NEEDED
                chance, best = chances.max(-1, keepdim=True)
                painted[index, :, probes] = torch.where(chance > SURE, colours[best[:, 0]], chances @ colours).T
        return painted.view_as(value), verdict.view_as(mask)


def pooled(mask: Tensor, logits: Tensor, own: Tensor) -> tuple[Tensor, Tensor]:
    """The log odds that each pixel changes, and its chance of each colour, from the mask head and the painter.

    The mask head knows where an edit is. Only the painter knows whether the new colour happens to be the `own` one.
    """
    others = logits.scatter(1, own, -1e4)
    odds = (others.logsumexp(1) - logits.gather(1, own)[:, 0]).clamp(-CERTAIN, CERTAIN)
    verdict = MASK_SAY * mask + PAINTER_SAY * odds + PRIOR
    changes = verdict.sigmoid()[:, None]
    return verdict, (changes * others.softmax(1)).scatter(1, own, 1 - changes)


def _pick(maps: Tensor, batch: Tensor, y: Tensor, x: Tensor) -> Tensor:
    """`maps[batch, :, y, x]`, by rows, whose gradient is several times quicker."""
    _, channels, height, width = maps.shape
    rows = (batch * height + y) * width + x
    return maps.movedim(1, -1).reshape(-1, channels).index_select(0, rows.flatten()).view(*rows.shape, channels)
