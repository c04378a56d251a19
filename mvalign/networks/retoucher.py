"""A small UNet that predicts an edit coarsely, from a thumbnail. `pixel_transform.py` applies that at any size.

Places are (x, y) from the top left corner, in units of `SCALE` pixels of the thumbnail.
"""

import itertools
from typing import NamedTuple

import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from mvalign.causal import CausalModel
from mvalign.config import RetoucherArchitecture, Section
from mvalign.networks.conditions import NUMBER_FEATURES, state_features
from mvalign.networks.layers import Block, depth_to_space, in_fp32, normalise, pad_to, zeroed
from mvalign.networks.protocol import Output, Reference

CELL = 4
"""Pixels of the thumbnail, a side."""
SCALE = 24
PIXEL_LAYERS = 3
GEOMETRY = 6
"""Features of a pixel's place beside a landmark."""


class RetoucherSpec(Section):
    """`retoucher/config.json`"""

    architecture: RetoucherArchitecture
    original_size: tuple[PositiveInt, PositiveInt]
    """Of the pictures that it trained on, before any shrinking."""
    reach: float = -5.0
    """The least log odds at which a cell's pixels are looked at."""
    threshold: float = 0.0
    """The log odds at which a pixel is changed."""


class CoarsePrediction(NamedTuple):
    reach: Tensor
    """(batch, y, x): the log odds that some pixel of a cell changes."""
    attention: Tensor
    """(batch, landmark, y, x): the log of each cell's say in where a landmark lies."""
    details: Tensor
    """(batch, y, x, channel), for half cells. The last three are the thumbnail's colour."""
    landmarks: Tensor
    """(batch, landmark, 2)"""
    shapes: Tensor
    """(batch, geometry, shape): the weights of the factual state's shapes, and then of the target's."""
    modulation: Tensor
    """(batch, layer, 2, width)"""


class States(nn.Module):
    """A vector for each of the two states, and one for the edit."""

    def __init__(self, causal: CausalModel, width: int) -> None:
        super().__init__()
        self.counts = [len(values) for values in causal.values.values()]
        features = sum(self.counts) + NUMBER_FEATURES * len(causal.numbers) + 1
        self.embedding = nn.Parameter(torch.randn(2, features, width) / len(causal.names) ** 0.5 / 2)
        self.alone = nn.Sequential(nn.SiLU(), nn.Linear(width, width), nn.SiLU(), nn.Linear(width, width))
        self.together = nn.Sequential(nn.Linear(2 * width, width), nn.SiLU())

    def forward(self, factual: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        """(batch, 2, width) and (batch, width)"""
        features = torch.stack([self._features(factual), self._features(target)], 1)
        states = features @ self.embedding[0]
        states = states + self.alone(states)
        change = (4 * (features[:, 1] - features[:, 0])).tanh() @ self.embedding[1]  # A small one must be heard too.
        return states, self.together(states.flatten(1)) + F.silu(change)

    def _features(self, condition: Tensor) -> Tensor:
        categories, numbers = state_features(condition[:, :-1], self.counts)
        return torch.cat([numbers, 0.25 * condition[:, -1:], categories], 1)


class Retoucher(nn.Module):
    """It has no layer for a position, so it takes any proportions. The names of its layers are those in weights."""

    def __init__(self, spec: RetoucherSpec, causal: CausalModel) -> None:
        super().__init__()
        self.spec = spec
        sizes = spec.architecture
        channels, context, width = sizes.channels, sizes.context, sizes.width
        self.states = States(causal, context)
        self.gather = nn.Conv2d(3, channels[0], CELL + 2, CELL, 1)
        self.down = nn.ModuleList(Block(count, context) for count in channels)
        self.descend = nn.ModuleList(nn.Conv2d(fine, coarse, 2, 2) for fine, coarse in itertools.pairwise(channels))
        self.overview = nn.Linear(channels[-1], context)
        self.ascend = nn.ModuleList(nn.Conv2d(coarse, 4 * fine, 1) for fine, coarse in itertools.pairwise(channels))
        self.up = nn.ModuleList(Block(count, context) for count in channels)
        self.details = nn.Conv2d(channels[0], 4 * sizes.detail, 1)
        self.head = nn.ModuleDict(
            {
                "cells": zeroed(nn.Conv2d(channels[0], 1 + 3 * sizes.landmarks, 1)),
                "shapes": nn.Linear(context, (1 + GEOMETRY * sizes.landmarks) * sizes.shapes),
                "modulation": zeroed(nn.Linear(context, 2 * width * PIXEL_LAYERS)),
            }
        )
        nn.init.normal_(self.head["cells"].get_parameter("weight"), std=0.02)
        nn.init.normal_(self.head["shapes"].get_parameter("bias"), std=1.0)
        self.to(memory_format=torch.channels_last)

    def forward(self, noisy: Tensor, t: Tensor, condition: Tensor, reference: Reference) -> Output:
        """It reads no noise and draws no latent: all that it predicts is in its features."""
        return Output(reference.latent, features=self._predict(reference.latent, reference.condition, condition))

    def _predict(self, thumbnails: Tensor, factual: Tensor, target: Tensor) -> CoarsePrediction:
        thumbnails = pad_to(thumbnails, 4 * CELL)
        with in_fp32(thumbnails):
            states, context = self.states(factual, target)
            shapes = 0.3 * self.head["shapes"](states).unflatten(2, (-1, self.spec.architecture.shapes))
        cells, context = self._cells(thumbnails, context)
        details = torch.cat([depth_to_space(self.details(cells), 2).float(), F.avg_pool2d(thumbnails, CELL // 2)], 1)
        modulation = self.head["modulation"](context).unflatten(1, (PIXEL_LAYERS, 2, -1))
        with in_fp32(thumbnails):
            found = self.head["cells"](cells.float())
            attention, landmarks = _landmarks(found[:, 1:])
        return CoarsePrediction(
            2 * found[:, 0], attention, details.movedim(1, -1), landmarks, torch.cat([*shapes.unbind(1)], 2), modulation
        )

    def _cells(self, thumbnails: Tensor, context: Tensor) -> tuple[Tensor, Tensor]:
        skips = [self.down[0](5 * self.gather(thumbnails), context)]
        for descend, block in zip(self.descend, self.down[1:], strict=True):
            skips.append(block(descend(skips[-1]), context))
        context = context + self.overview(normalise(skips[-1]).mean((2, 3)))
        x = self.up[-1](skips.pop(), context)
        for ascend, block in zip(self.ascend[::-1], self.up[-2::-1], strict=True):
            x = block(skips.pop() + depth_to_space(ascend(normalise(x)), 2), context)
        return normalise(x), context


def _landmarks(found: Tensor) -> tuple[Tensor, Tensor]:
    """Each cell votes for where a landmark lies, and says how sure it is."""
    rows, columns = found.shape[-2:]
    sure, across, down = found.unflatten(1, (3, -1)).unbind(1)
    attention = (2 * sure).flatten(2).log_softmax(2).view_as(sure)
    x, y = ((torch.arange(count, device=found.device) + 0.5) * (CELL / SCALE) for count in (columns, rows))
    votes = torch.stack([x + 0.2 * across, y[:, None] + 0.2 * down], -1)
    return attention, (attention.exp()[..., None] * votes).sum((2, 3))
