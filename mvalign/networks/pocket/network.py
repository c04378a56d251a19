"""The pocket denoiser. It predicts the clean picture and, shown the factual one, which cells change and to what."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mvalign.diffusion.schedule import Schedule
from mvalign.networks.layers import (
    AttentionPool,
    Positions,
    blocks,
    depth_to_space,
    normalise,
    pad_to,
    sharpened,
    zeroed,
)
from mvalign.networks.pocket.config import PocketSpec
from mvalign.networks.pocket.context import Context
from mvalign.networks.pocket.preconditioning import Plain, Preconditioned
from mvalign.networks.protocol import Output, Reference


class PocketNetwork(nn.Module):
    """The names of its layers are those in stored weights."""

    def __init__(
        self, spec: PocketSpec, schedule: Schedule, counts: Sequence[int], numbers: int, latent_shape: Sequence[int]
    ) -> None:
        super().__init__()
        architecture = spec.architecture
        patch, (fine, coarse), context = architecture.patch, architecture.channels, architecture.context
        channels, *sides = latent_shape
        rows, columns = (math.ceil(side / (2 * patch)) for side in sides)
        self.patch = patch
        self.conditioning = Preconditioned(schedule) if spec.preconditioned else Plain()
        self.context = Context(counts, numbers, context, harmonics=spec.harmonics)
        self.gather = nn.Sequential(
            nn.Conv2d(2 * channels, fine, patch + 2, patch, 1), Positions(fine, 2 * rows, 2 * columns)
        )
        self.descend = nn.Sequential(nn.Conv2d(fine, coarse, 2, 2), Positions(coarse, rows, columns))
        self.glance = nn.Sequential(AttentionPool(coarse, 12, 12), nn.Flatten(), nn.Linear(12 * 12, context))
        self.ascend = nn.Conv2d(coarse, 4 * fine, 1)
        self.down = blocks(architecture.blocks[0], fine, context)
        self.middle = blocks(architecture.blocks[1], coarse, context)
        self.up = blocks(architecture.blocks[2], fine, context)
        self.head = zeroed(nn.Conv2d(fine, (channels + 2) * patch**2, 3, padding=1))
        self.head.get_parameter("bias").data.view(-1, channels + 2)[:, -1] = -3  # Most pixels do not change.
        self.to(memory_format=torch.channels_last)

    def forward(self, noisy: Tensor, t: Tensor, condition: Tensor, reference: Reference | None = None) -> Output:
        """Its features are the last cells and the context vector."""
        channels, height, width = noisy.shape[1:]
        if reference is None:
            reference = Reference(torch.zeros_like(noisy), condition, torch.zeros_like(t, dtype=torch.bool))
        seen, factual, copied = self.conditioning.inputs(noisy, t, reference)
        pictures = pad_to(torch.cat([seen, sharpened(factual)], 1), 2 * self.patch)
        cells, context = self._cells(pictures, self.context(t, condition, reference))
        outputs = depth_to_space(self.head(cells), self.patch)[..., :height, :width].float()
        drawn, copy, mask = outputs.split([channels, 1, 1], 1)
        value = self.conditioning.output(0.3 * (drawn + copy * copied), mask, noisy, t, reference)
        return Output(value, mask, (cells, context))

    def _cells(self, pictures: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        x, context = 2 * self.gather(pictures), F.silu(state)
        for block in self.down:
            x = block(x, context)
        skip, x = x, self.descend(x)
        for index, block in enumerate(self.middle):
            x = block(x, context)
            if index == 0:  # From here on, every cell also knows the picture as a whole.
                context = F.silu(state + 2 * self.glance(x))
        x = skip + 2 * depth_to_space(self.ascend(normalise(x)), 2)
        for block in self.up:
            x = block(x, context)
        return normalise(x), context
