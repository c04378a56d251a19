"""From the factual tracks and the change, the tracks of the other world."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mvalign.networks.clips.config import ClipSpec
from mvalign.networks.conditions import state_features
from mvalign.networks.layers import zeroed

KNOTS = 32
"""A longer clip's motion is predicted at so many frames, and interpolated between them."""
WIDTH, LOCAL, PASSED = 128, 64, 12
"""Channels for a whole clip, for one frame, and between the two."""
FEATURES = 7
DEPTH = 2


class Prediction(NamedTuple):
    shift: Tensor
    """(batch, knot, landmark, 3): what to add to the factual tracks."""
    errors: Tensor
    """(batch, knot, landmark): how far the places are expected to be off."""
    numbers: Tensor
    """(batch, number): the factual ones, as the tracks show them."""
    parted: Tensor
    """(batch, knot): the logits that the change has had an effect by then."""


class MotionNetwork(nn.Module):
    """The shift is its tracks for the target state less those for the factual one, so a small change shifts little."""

    centre: Tensor
    scale: Tensor
    widening: Tensor

    def __init__(self, spec: ClipSpec, counts: Sequence[int], numbers: int) -> None:
        super().__init__()
        knots, landmarks = min(spec.frames, KNOTS), spec.architecture.landmarks
        state = 3 * (sum(counts) + numbers)
        self.counts = counts
        self.register_buffer("centre", torch.zeros(landmarks, FEATURES))
        self.register_buffer("scale", torch.ones(FEATURES))
        self.register_buffer("widening", torch.ones(()))

        self.gather = nn.Sequential(
            nn.Linear(FEATURES * landmarks, 2 * PASSED), nn.SiLU(), nn.Flatten(), nn.Linear(2 * PASSED * knots, WIDTH)
        )
        self.ponder = nn.Sequential(nn.SiLU(), nn.Linear(WIDTH, WIDTH), nn.SiLU(), nn.Linear(WIDTH, WIDTH))
        self.ask = nn.Linear(state, WIDTH)
        self.modulation = zeroed(nn.Linear(state, DEPTH * WIDTH))
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.SiLU(), zeroed(nn.Linear(WIDTH, WIDTH))) for _ in range(DEPTH)
        )
        self.local = nn.Linear(FEATURES * landmarks, LOCAL)
        self.time_embedding = nn.Parameter(0.3 * torch.randn(knots, LOCAL))
        self.for_all = nn.Linear(WIDTH, 2 * LOCAL)
        self.for_each = nn.Sequential(
            nn.Linear(WIDTH, knots * PASSED), nn.Unflatten(-1, (knots, PASSED)), nn.Linear(PASSED, LOCAL)
        )
        self.last = nn.Sequential(nn.SiLU(), nn.Linear(LOCAL, LOCAL), nn.SiLU())
        self.head = nn.ModuleDict(
            {
                "tracks": zeroed(nn.Linear(LOCAL, 7 * landmarks)),
                "read": nn.Linear(WIDTH, numbers + 1),
                "parted": zeroed(nn.Linear(LOCAL, 1)),
            }
        )

    def standardise_by(self, tracks: Tensor) -> None:
        features = _features(tracks).flatten(0, 1)
        self.centre.copy_(features.mean(0))
        self.scale.copy_(features.std(0).mean(0) + 1e-3)
        self.scale[2] = 1  # A presence that hardly varies is not to be magnified.

    def forward(self, tracks: Tensor, factual: Tensor, target: Tensor) -> Prediction:
        """Where the factual numbers were read from the pixels, it takes its own, which are nearer."""
        features = ((_features(tracks) - self.centre) / self.scale).clamp(-5, 5).flatten(2)
        summary = 2 * self.gather(features)
        summary = summary + self.ponder(summary)
        read = 0.3 * self.head["read"](F.silu(summary))[:, :-1].float()

        given, asked = (condition[:, len(self.counts) : -1].nan_to_num() for condition in (factual, target))
        numbers = read.detach().where(factual[:, -1:] > 0, given)
        before = torch.cat([state_features(factual[:, :-1], self.counts)[0], numbers], 1)
        after = torch.cat([state_features(target[:, :-1], self.counts)[0], numbers.where(asked == given, asked)], 1)

        states = torch.stack([before, after])
        states = 2 * torch.cat([before.expand_as(states), states, states - before], -1)
        hidden = self._hidden(summary, self.local(features) + self.time_embedding, states)
        unmoved, moved = self._tracks(hidden)
        shift = (moved - unmoved)[..., :3]
        errors = (moved[..., 3] - 2).sigmoid() * (shift[..., :2].detach().norm(dim=-1) + 0.01) + 1e-4
        parted = 3 + 2 * self.head["parted"](hidden[1])[..., 0].float()  # Untrained, it holds no frame back.
        return Prediction(shift, self.widening * errors, read, parted)

    def _hidden(self, summary: Tensor, local: Tensor, states: Tensor) -> Tensor:
        """(state, batch, knot, channel)"""
        x = summary + self.ask(states)
        for block, scale in zip(self.blocks, self.modulation(states).chunk(DEPTH, -1), strict=True):
            x = x + block(F.layer_norm(x, [WIDTH]) * (1 + scale))
        x = F.silu(x)
        scale, shift = self.for_all(x)[..., None, :].chunk(2, -1)
        return self.last(local * (1 + scale) + shift + self.for_each(x))

    def _tracks(self, hidden: Tensor) -> Tensor:
        """(state, batch, knot, landmark, 4). A place is the sum of a free part and of the speeds so far."""
        found = self.head["tracks"](hidden).float()
        places, speeds, error = found.unflatten(-1, (-1, 7)).split([3, 3, 1], -1)
        moved = 0.03 * places + 0.01 * speeds.cumsum(2)
        return torch.cat([moved * moved.new_tensor([1, 1, 4]), error], -1)


def _features(tracks: Tensor) -> Tensor:
    """Each landmark's place, presence, speed and acceleration. An absent one has no place."""
    places, presence = tracks.split([2, 1], -1)
    both = presence * torch.cat([presence[:, :1], presence[:, :-1]], 1)
    speeds = both * places.diff(dim=1, prepend=places[:, :1])
    return torch.cat([presence * places, presence, speeds, speeds.diff(dim=1, append=speeds[:, -1:])], -1)
