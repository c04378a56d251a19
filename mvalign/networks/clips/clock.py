"""Telling a model of pictures the time, and what the rest of the clip shows."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mvalign.networks.clips.network import STILLS, change_width
from mvalign.networks.layers import in_fp32, pad_to, sharpened, zeroed
from mvalign.networks.pocket.config import Architecture
from mvalign.networks.pocket.network import Hints

HARMONICS = 64
"""Of the time, at most."""
WIDTH = 256


class Clock(nn.Module):
    """Its hints start at zero, where the model of pictures edits as it did."""

    def __init__(self, pocket: Architecture, frames: int, counts: Sequence[int], numbers: int) -> None:
        super().__init__()
        self.frames = frames
        self.patch = pocket.patch
        self.stills = zeroed(nn.Conv2d(3 * STILLS, pocket.channels[0], pocket.patch + 2, pocket.patch, 1))
        self.ask = nn.Linear(change_width(counts, numbers), WIDTH)
        self.time = nn.Linear(min(frames, HARMONICS), WIDTH)
        self.gate = nn.Linear(WIDTH, WIDTH)
        self.mix = nn.ModuleList(nn.Linear(WIDTH, WIDTH) for _ in range(2))
        self.state = zeroed(nn.Linear(WIDTH, pocket.context))
        self.head = zeroed(nn.Linear(WIDTH, 1))

    def forward(self, stills: Tensor, times: Tensor, change: Tensor) -> tuple[Hints, Tensor]:
        """With the logits that each frame changes at all. `stills` and `change` may have one row for all."""
        with in_fp32(change):
            asked = 2 * self.ask(change)
            # The states say when things happen, so they scale the time's features.
            x = asked + 4 * self.time(time_features(times, self.frames)) * (1 + 2 * self.gate(F.silu(asked)))
            for layer in self.mix:
                x = x + 2 * layer(F.silu(x))
            state, changes = self.state(F.silu(x)), self.head(F.silu(x))[:, 0]
        return Hints(self.stills(sharpened(pad_to(stills.flatten(1, 2), 2 * self.patch))), state), changes


def time_features(times: Tensor, frames: int) -> Tensor:
    """(time, harmonic), of the frames' numbers."""
    harmonics = torch.arange(min(frames, HARMONICS), device=times.device)
    return ((times[:, None] + 0.5) * harmonics * (math.pi / frames)).cos() / (1 + harmonics / 8).sqrt()
