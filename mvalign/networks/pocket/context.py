"""The timestep and the state as one vector."""

import itertools
import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mvalign.networks.conditions import LINEAR_FEATURES, NUMBER_FEATURES, number_features
from mvalign.networks.protocol import Reference

WAVES = 16


class Context(nn.Module):
    offsets: Tensor
    frequencies: Tensor

    def __init__(self, counts: Sequence[int], numbers: int, width: int, *, harmonics: bool = True) -> None:
        """`counts` has the number of values of each category."""
        super().__init__()
        starts = list(itertools.accumulate((count + 1 for count in counts), initial=0))
        self.register_buffer("offsets", torch.tensor(starts[:-1], dtype=torch.long) + 1, persistent=False)
        self.register_buffer("frequencies", torch.logspace(-3, -1, WAVES), persistent=False)
        # A value has three vectors: for where it holds, for where an edit brings it, and for where one takes it away.
        self.embedding = nn.Parameter(torch.randn(3, starts[-1], width) * 0.5)
        self.embedding.data[0] /= math.sqrt(max(len(counts) + numbers, 1))
        self.time = nn.Linear(2 * WAVES + 1, width)
        self.mix = nn.Sequential(nn.Linear(width, 2 * width), nn.SiLU(), nn.Linear(2 * width, width))
        features = NUMBER_FEATURES if harmonics else LINEAR_FEATURES
        self.numbers = Numbers(numbers, features, len(counts) + numbers, width) if numbers else None

    def forward(self, t: Tensor, condition: Tensor, reference: Reference) -> Tensor:
        shown, categories = reference.shown[:, None], len(self.offsets)
        codes, factual = condition[:, :categories].long(), reference.condition[:, :categories].long()
        vector = self._timed(t, shown)
        vector = vector + F.embedding(codes + self.offsets, self.embedding[0]).sum(1)
        changed = shown & (codes != factual) & (codes >= 0)
        brought, taken = self.embedding[1:]
        change = F.embedding(codes + self.offsets, brought) + F.embedding(factual + self.offsets, taken)
        vector = vector + (change * changed[..., None]).sum(1)
        if self.numbers:
            vector = vector + self.numbers(condition[:, categories:], reference.condition[:, categories:], shown)
        return vector + self.mix(vector)

    @torch.no_grad()
    def always_as_twin(self, t: int) -> None:
        """Read every timestep as a twin reads this one, until training tells them apart."""
        device = self.offsets.device
        self.time.bias.copy_(self._timed(torch.tensor([t], device=device), torch.tensor([[True]], device=device))[0])
        self.time.weight.zero_()

    def _timed(self, t: Tensor, shown: Tensor) -> Tensor:
        angles = t[:, None] * self.frequencies
        return self.time(torch.cat([angles.sin(), angles.cos(), 4.0 * shown], 1))


class Numbers(nn.Module):
    """A vector for each smooth feature of a number: where it holds, by how much an edit moves it, and from where."""

    def __init__(self, count: int, features: int, variables: int, width: int) -> None:
        super().__init__()
        self.embedding = nn.Parameter(torch.randn(3, count, features, width) * 0.4)
        self.embedding.data[0] /= math.sqrt(variables)

    def forward(self, numbers: Tensor, factual: Tensor, shown: Tensor) -> Tensor:
        now, before = (number_features(values)[..., : self.embedding.shape[2]] for values in (numbers, factual))
        changed = (shown & ((numbers - factual).abs() > 0))[..., None]
        features = torch.stack([now, changed * (now - before), changed * before], 1)
        # In fp32, since bf16 keeps only three digits of a number.
        return (features[..., None] * self.embedding).sum((1, 2, 3))
