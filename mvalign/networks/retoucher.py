"""A small UNet makes a plan from a glance at the picture. A few layers then apply it to any pixel, at any size.

Places are (x, y) from the top left corner, in units of `SCALE` pixels of the glance.
"""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from mvalign.causal import CausalModel
from mvalign.config import RetoucherArchitecture, Section
from mvalign.contrasts.prompt import Prompt
from mvalign.networks.conditions import NUMBER_FEATURES, condition_of, number_features
from mvalign.networks.layers import Block, depth_to_space, normalise, pad_to, zeroed
from mvalign.networks.weights import save_network, stored_network

CELL = 4
"""Pixels of the glance, a side."""
SCALE = 24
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


class Plan(NamedTuple):
    reach: Tensor
    """(batch, y, x): the log odds that some pixel of a cell changes."""
    attention: Tensor
    """(batch, landmark, y, x): the log of each cell's say in where a landmark lies."""
    details: Tensor
    """(batch, y, x, channel), for half cells. The last three are the glance's colour."""
    landmarks: Tensor
    """(batch, landmark, 2)"""
    shapes: Tensor
    """(batch, geometry, shape): the weights of the factual state's shapes, and then of the target's."""
    modulation: Tensor
    """(batch, layer, 2, width)"""


class Stroke(NamedTuple):
    colours: Tensor
    """(batch, pixel, 3), from 0 to 1"""
    mask: Tensor
    """(batch, pixel): the log odds that it changes."""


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
        parts = [number_features(condition[:, len(self.counts) : -1]).flatten(1), 0.25 * condition[:, -1:]]
        for codes, count in zip(condition.T, self.counts, strict=False):
            parts.append(codes[:, None] == torch.arange(count, device=codes.device))
        return torch.cat(parts, 1)


class Retoucher(nn.Module):
    """It has no layer for a position, so it takes any proportions. The names of its layers are those in weights."""

    def __init__(self, spec: RetoucherSpec, causal: CausalModel) -> None:
        super().__init__()
        self.spec, self.causal, sizes = spec, causal, spec.architecture
        channels, context, width = sizes.channels, sizes.context, sizes.width
        self.states = States(causal, context)
        self.gather = nn.Conv2d(3, channels[0], CELL + 2, CELL, 1)
        self.down = nn.ModuleList(Block(count, context) for count in channels)
        self.descend = nn.ModuleList(nn.Conv2d(fine, coarse, 2, 2) for fine, coarse in itertools.pairwise(channels))
        self.overview = nn.Linear(channels[-1], context)
        self.ascend = nn.ModuleList(nn.Conv2d(coarse, 4 * fine, 1) for fine, coarse in itertools.pairwise(channels))
        self.up = nn.ModuleList(Block(count, context) for count in channels)
        self.details = nn.Conv2d(channels[0], 4 * sizes.detail, 1)
        self.layers = nn.ModuleList(nn.Linear(n, width) for n in (sizes.detail + 2 * sizes.shapes + 8, width, width))
        self.head = nn.ModuleDict(
            {
                "cells": zeroed(nn.Conv2d(channels[0], 1 + 3 * sizes.landmarks, 1)),
                "shapes": nn.Linear(context, (1 + GEOMETRY * sizes.landmarks) * sizes.shapes),
                "modulation": zeroed(nn.Linear(context, 2 * width * len(self.layers))),
                "stroke": zeroed(nn.Linear(width, 8)),
            }
        )
        nn.init.normal_(self.head["cells"].get_parameter("weight"), std=0.02)
        nn.init.normal_(self.head["shapes"].get_parameter("bias"), std=1.0)
        self.to(memory_format=torch.channels_last)

    def forward(
        self, glances: Tensor, factual: Tensor, target: Tensor, places: Tensor, colours: Tensor, centres: Tensor
    ) -> tuple[Plan, Stroke]:
        plan = self.plan(glances, factual, target)
        return plan, self.stroke(plan, places, colours, centres)

    def conditions(self, prompts: Sequence[Prompt]) -> Tensor:
        """The variables, and last whether they are estimated."""
        estimated = torch.tensor([[float(prompt.estimated)] for prompt in prompts])
        return torch.cat([condition_of(self.causal, prompts), estimated], 1).to(self.gather.weight.device)

    def plan(self, glances: Tensor, factual: Tensor, target: Tensor) -> Plan:
        """From (batch, 3, y, x) pictures in [-1, 1], and the conditions of both states."""
        glances = pad_to(glances, 4 * CELL)
        with _exactly(glances):
            states, context = self.states(factual, target)
            shapes = 0.3 * self.head["shapes"](states).unflatten(2, (-1, self.spec.architecture.shapes))
        cells, context = self._cells(glances, context)
        details = torch.cat([depth_to_space(self.details(cells), 2).float(), F.avg_pool2d(glances, CELL // 2)], 1)
        modulation = self.head["modulation"](context).unflatten(1, (len(self.layers), 2, -1))
        with _exactly(glances):
            found = self.head["cells"](cells.float())
            attention, landmarks = _landmarks(found[:, 1:])
        return Plan(
            2 * found[:, 0], attention, details.movedim(1, -1), landmarks, torch.cat([*shapes.unbind(1)], 2), modulation
        )

    def stroke(self, plan: Plan, places: Tensor, colours: Tensor, centres: Tensor) -> Stroke:
        """For (batch, pixel, 2) places with these colours. `centres` are (batch, 2), those of the pictures."""
        with _exactly(places):
            details, around = _sampled(plan.details, places * (2 * SCALE / CELL)).tensor_split([-3], 2)
            shapes = (_geometry(places, plan.landmarks) @ (4 * plan.shapes)).tanh()
            signed = 2 * colours - 1
            x = torch.cat([details, shapes, signed, 3 * (signed - around), 0.2 * (places - centres[:, None])], 2)
        for index, layer in enumerate(self.layers):
            scale, shift = plan.modulation[:, index, :, None].unbind(1)
            weight, bias = layer.parameters()
            gain = 2 * (scale + 1)  # Of the weights, which are fewer than the pixels.
            inner = F.silu(torch.baddbmm(shift + gain * bias, x, gain * weight.T))
            x = x + inner if index else inner
        gain, paint, cover, mask = self.head["stroke"](x).float().split([3, 3, 1, 1], 2)
        lit = colours * (0.5 * gain).clamp(max=4).exp()
        return Stroke(torch.lerp(lit, 0.5 + 0.3 * paint, (2 * cover - 2).sigmoid()), 2 * mask[..., 0])

    def save(self, folder: Path, half: bool) -> None:
        save_network(folder, self, self.spec, half)

    @staticmethod
    def load(folder: Path, causal: CausalModel, device: torch.device) -> "Retoucher":
        with stored_network(folder, RetoucherSpec) as (spec, weights):
            retoucher = Retoucher(spec, causal)
            retoucher.load_state_dict(weights)
        return retoucher.to(device).eval()

    def _cells(self, glances: Tensor, context: Tensor) -> tuple[Tensor, Tensor]:
        skips = [self.down[0](5 * self.gather(glances), context)]
        for descend, block in zip(self.descend, self.down[1:], strict=True):
            skips.append(block(descend(skips[-1]), context))
        context = context + self.overview(normalise(skips[-1]).mean((2, 3)))
        x = self.up[-1](skips.pop(), context)
        for ascend, block in zip(self.ascend[::-1], self.up[-2::-1], strict=True):
            x = block(skips.pop() + depth_to_space(ascend(normalise(x)), 2), context)
        return normalise(x), context


def _exactly(tensor: Tensor) -> torch.autocast:
    """bf16 keeps only three digits of a number or a place."""
    return torch.autocast(tensor.device.type, enabled=False)


def _landmarks(found: Tensor) -> tuple[Tensor, Tensor]:
    """Each cell votes for where a landmark lies, and says how sure it is."""
    rows, columns = found.shape[-2:]
    sure, across, down = found.unflatten(1, (3, -1)).unbind(1)
    attention = (2 * sure).flatten(2).log_softmax(2).view_as(sure)
    x, y = ((torch.arange(count, device=found.device) + 0.5) * (CELL / SCALE) for count in (columns, rows))
    votes = torch.stack([x + 0.2 * across, y[:, None] + 0.2 * down], -1)
    return attention, (attention.exp()[..., None] * votes).sum((2, 3))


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
