"""The two networks that read a picture's state. The names of their layers are those in stored weights."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mvalign.config import ReaderArchitecture
from mvalign.networks.layers import AttentionPool, Positions, blocks, in_fp32, normalise, pad_to, sharpened

VOTER_WIDTH = 128
BLACK = 0.06
"""What is added to a pixel's brightness, from 0 to 1, before its log is taken."""


class Readout(NamedTuple):
    outputs: Tensor
    """(batch, output): each variable's in turn."""
    cells: Tensor
    """(batch, channel, y, x): the last features."""
    votes: Tensor | None = None
    """(batch, cell, output)"""
    attention: Tensor | None = None
    """(batch, cell, variable): the log of each vote's share."""


class PoolingNetwork(nn.Module):
    """It learns what each place shows, and sums the whole picture up. That suits a screen with a layout."""

    def __init__(
        self, architecture: ReaderArchitecture, size: tuple[int, int], frames: int, counts: Sequence[int], exact: bool
    ) -> None:
        """`counts` are the outputs of each variable. An `exact` head runs in fp32."""
        super().__init__()
        patch, (fine, coarse), depths = architecture.patch, architecture.channels, architecture.blocks
        columns, rows = (math.ceil(side / (2 * patch)) for side in size)
        self.cell, self.exact = 2 * patch, exact
        self.gather = nn.Conv2d(3 * frames, fine, patch + 2, patch, 1)
        self.body = nn.Sequential(
            nn.SiLU(),
            Positions(fine, 2 * rows, 2 * columns),
            *blocks(depths[0], fine),
            nn.Conv2d(fine, coarse, 2, 2),
            Positions(coarse, rows, columns),
            *blocks(depths[1], coarse),
            AttentionPool(coarse, 32, 8),
            nn.Flatten(),
        )
        self.ponder = nn.Sequential(nn.Linear(256, 256), nn.SiLU(), nn.Linear(256, 256))
        self.head = nn.Linear(256, sum(counts))
        self.to(memory_format=torch.channels_last)

    def forward(self, pictures: Tensor) -> Readout:
        cells = self.body[:-2](self.gather(_stacked(pictures, self.cell)))
        seen = self.body[-2:](cells)
        pondered = seen + self.ponder(seen)
        if not self.exact:
            return Readout(self.head(pondered).float(), cells)
        with in_fp32(seen):
            return Readout(self.head(pondered.float()), cells)


class VotingNetwork(nn.Module):
    """Each cell votes on each variable by what lies around it. Only the last two layers know its place.

    It sees the log of the brightness, in which a shadow is the same step on any backdrop.
    """

    def __init__(self, architecture: ReaderArchitecture, frames: int, counts: Sequence[int]) -> None:
        super().__init__()
        patch, (fine, coarse), depths = architecture.patch, architecture.channels, architecture.blocks
        self.cell, self.variables = 2 * patch, len(counts)
        self.owners = [variable for variable, count in enumerate(counts) for _ in range(count)]
        self.gather = nn.Conv2d(3 * frames, fine, patch + 2, patch, 1)
        self.body = nn.Sequential(
            nn.SiLU(), *blocks(depths[0], fine), nn.Conv2d(fine, coarse, 2, 2), *blocks(depths[1], coarse)
        )
        self.features = nn.Linear(coarse, VOTER_WIDTH)
        self.place = nn.Linear(2, VOTER_WIDTH)
        self.head = nn.Linear(VOTER_WIDTH, len(counts) + sum(counts))
        self.to(memory_format=torch.channels_last)

    def forward(self, pictures: Tensor, shifts: Tensor | None = None) -> Readout:
        """`shifts` are the (batch, 2) pixels, x and y, by which the pictures were moved. Places move with them."""
        logs = 0.7 * ((pictures + 1) / 2 + BLACK).log() + 0.7
        cells = self.body(self.gather(_stacked(logs, self.cell)))
        features = self.features(normalise(cells).flatten(2).mT)
        with in_fp32(cells):
            found = self.head(F.silu(features + self.place(self._places(cells, shifts))))
        sure, votes = found.tensor_split([self.variables], 2)
        attention = (2 * sure).log_softmax(1)
        return Readout((attention.exp()[..., self.owners] * votes).sum(1), cells, votes, attention)

    def _places(self, cells: Tensor, shifts: Tensor | None) -> Tensor:
        """Of the cells' centres, from -1 to 1."""
        rows, columns = cells.shape[-2:]
        y, x = (torch.arange(count, device=cells.device) + 0.5 for count in (rows, columns))
        centres = torch.stack(torch.meshgrid(x, y, indexing="xy"), -1).flatten(0, 1)
        if shifts is not None:
            centres = centres - shifts[:, None] / self.cell
        return 2 * centres / max(rows, columns) - 1


def _stacked(pictures: Tensor, cell: int) -> Tensor:
    """Of a clip: the first frame, and how each other differs from it."""
    if pictures.ndim == 4:
        return pad_to(2 * sharpened(pictures), cell)
    first = pictures[:, :1]
    return pad_to(2 * torch.cat([sharpened(first[:, 0]), 4 * (pictures[:, 1:] - first).flatten(1, 2)], 1), cell)
