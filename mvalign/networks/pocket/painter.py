"""Choosing colours from a palette. Regression blurs edges and drifts by a few levels; a choice can be exact."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mvalign.networks.layers import depth_to_space
from mvalign.networks.pocket.config import Architecture, PainterRules
from mvalign.networks.pocket.pointer import Pointer
from mvalign.networks.pocket.proofreader import Choice, Proofreader
from mvalign.networks.protocol import Output

WIDTH = 160
AT_ONCE = 1024


class View(NamedTuple):
    """What the painter looks at, computed once for all the pixels of a picture."""

    detail: Tensor
    cells: Tensor
    context: Tensor
    padded: Tensor
    """The factual picture, with a border of one pixel."""
    colours: Tensor
    """Its pixels' places in the palette."""


class Painter(nn.Module):
    """A small network for one pixel at a time, so that it costs only where pixels change."""

    palette: Tensor

    def __init__(self, palette: Tensor, architecture: Architecture, rules: PainterRules, proofreads: bool) -> None:
        super().__init__()
        channels, patch, detail = architecture.channels[0], architecture.patch, architecture.detail
        self.register_buffer("palette", palette)
        self.patch, self.rules = patch, rules
        self.detail = nn.Conv2d(channels, detail * patch**2, 1)
        self.local = nn.Linear(detail + channels + 27, WIDTH)
        self.whole = nn.Linear(architecture.context, 2 * WIDTH)
        self.hidden = nn.Linear(WIDTH, WIDTH)
        self.pointer = Pointer(palette, WIDTH, architecture.reach)
        self.colour_embedding = nn.Parameter(0.5 * torch.randn(len(palette), WIDTH))
        self.head = nn.Linear(WIDTH, len(palette) + 1)
        self.proofreader = Proofreader(len(palette), WIDTH) if proofreads else None

    def view(self, cells: Tensor, context: Tensor, factual: Tensor) -> View:
        detail, padded = depth_to_space(self.detail(cells), self.patch), F.pad(factual, (1, 1, 1, 1), mode="replicate")
        return View(detail, cells, context, padded, self.pointer.colours(factual))

    def forward(self, view: View, probes: Tensor) -> Choice:
        """From a pixel's cell, its factual neighbours and the context."""
        batch = torch.arange(len(probes), device=probes.device)[:, None]
        y, x = probes // view.colours.shape[-1], probes % view.colours.shape[-1]
        detail = _pick(view.detail, batch, y, x)
        cell = _pick(view.cells, batch, y // self.patch, x // self.patch)
        near = torch.arange(9, device=probes.device)
        around = _pick(view.padded, batch[..., None], y[..., None] + near // 3, x[..., None] + near % 3).flatten(2)
        scale, shift = self.whole(view.context)[:, None].chunk(2, -1)
        features = torch.cat([3 * detail, cell, 4 * around.to(cell.dtype)], -1)
        hidden = torch.addcmul(shift, self.local(features), scale + 1)
        shares = self.pointer(F.silu(hidden), view.colours, probes)
        hidden = hidden + shares @ self.colour_embedding
        hidden = F.silu(hidden + self.hidden(F.silu(hidden)))
        # The head's last row is the trust in the pointer. Splitting its output instead would cost two large copies.
        logits = F.linear(hidden, self.head.weight[:-1], self.head.bias[:-1])
        trust = F.linear(hidden, self.head.weight[-1:], self.head.bias[-1:])
        logits = torch.addcmul(logits.float(), 2 * trust.float().sigmoid(), (shares + self.rules.absent).log())
        return Choice(probes, logits, hidden)

    def paint(self, regressed: Output, factual: Tensor, mask_only: bool) -> Output:
        """The regressed picture and its mask, with a second opinion on each pixel that might change."""
        assert regressed.mask is not None
        cells, context = regressed.features
        painted, odds = regressed.value.flatten(2).clone(), regressed.mask.flatten(1).clone()
        for index, candidates in enumerate(odds > self.rules.candidate):
            one = slice(index, index + 1)
            view = self.view(cells[one], context[one], factual[one])
            choices: Iterable[Choice] = (self(view, part) for part in candidates.nonzero().T.split(AT_ONCE, 1))
            if self.proofreader:
                choices = self.proofreader(view.colours, view.colours, list(choices))
            for (probes,), (logits,), _ in choices:
                own = view.colours.flatten()[probes, None]
                verdict = pooled_odds(odds[index, probes], logits, own, self.rules)
                odds[index, probes] = verdict - self.rules.threshold
                if not mask_only:
                    painted[index, :, probes] = self._colours(colour_chances(verdict, logits, own)).T
        return Output(painted.view_as(regressed.value), odds.view_as(regressed.mask))

    def _colours(self, chances: Tensor) -> Tensor:
        """The likeliest colour if that is sure, and else the expected one."""
        colours = self.palette / 127.5 - 1
        chance, best = chances.max(-1, keepdim=True)
        return torch.where(chance > self.rules.sure, colours[best[:, 0]], chances @ colours)


def pooled_odds(mask: Tensor, logits: Tensor, own: Tensor, rules: PainterRules) -> Tensor:
    """The log odds that each pixel changes, from the mask head and the painter.

    The mask head knows where an edit is. Only the painter knows whether the new colour happens to be the `own` one.
    """
    odds = (_others(logits, own).logsumexp(1) - logits.gather(1, own)[:, 0]).clamp(-rules.certain, rules.certain)
    return rules.mask_weight * mask + rules.painter_weight * odds + rules.prior


def colour_chances(odds: Tensor, logits: Tensor, own: Tensor) -> Tensor:
    """(pixels, palette), given the log `odds` that each pixel leaves its `own` colour."""
    changes = odds.sigmoid()[:, None]
    return (changes * _others(logits, own).softmax(1)).scatter(1, own, 1 - changes)


def _others(logits: Tensor, own: Tensor) -> Tensor:
    return logits.scatter(1, own, -1e4)


def _pick(maps: Tensor, batch: Tensor, y: Tensor, x: Tensor) -> Tensor:
    """`maps[batch, :, y, x]`, by rows, whose gradient is several times quicker."""
    _, channels, height, width = maps.shape
    rows = (batch * height + y) * width + x
    return maps.movedim(1, -1).reshape(-1, channels).index_select(0, rows.flatten()).view(*rows.shape, channels)
