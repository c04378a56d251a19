"""The pocket denoiser. It predicts the clean picture and, shown the factual one, which cells change and to what."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from mvalign.diffusion.schedule import Schedule
from mvalign.networks.layers import Positions, depth_to_space, pad_to, sharpened, zeroed
from mvalign.networks.pocket.config import PocketSpec
from mvalign.networks.pocket.context import Context
from mvalign.networks.pocket.preconditioning import Plain, Preconditioned
from mvalign.networks.pocket.unet import CellUNet
from mvalign.networks.protocol import Output, Reference


class Hints(NamedTuple):
    """What another network adds to the first cells and to the state's vector."""

    cells: Tensor
    state: Tensor


class PocketNetwork(CellUNet):
    """The names of its layers are those in stored weights."""

    def __init__(
        self, spec: PocketSpec, schedule: Schedule, counts: Sequence[int], numbers: int, latent_shape: Sequence[int]
    ) -> None:
        super().__init__()
        architecture = spec.architecture
        patch, fine, context = architecture.patch, architecture.channels[0], architecture.context
        channels, *sides = latent_shape
        rows, columns = (math.ceil(side / (2 * patch)) for side in sides)
        self.patch = patch
        self.conditioning = Preconditioned(schedule) if spec.preconditioned else Plain()
        self.context = Context(counts, numbers, context, harmonics=spec.harmonics)
        self.gather = nn.Sequential(
            nn.Conv2d(2 * channels, fine, patch + 2, patch, 1), Positions(fine, 2 * rows, 2 * columns)
        )
        self.build(architecture.channels, architecture.blocks, context, rows, columns)
        self.head = zeroed(nn.Conv2d(fine, (channels + 2) * patch**2, 3, padding=1))
        self.head.get_parameter("bias").data.view(-1, channels + 2)[:, -1] = -3  # Most pixels do not change.
        self.to(memory_format=torch.channels_last)

    def forward(
        self,
        noisy: Tensor,
        t: Tensor,
        condition: Tensor,
        reference: Reference | None = None,
        hints: Hints | None = None,
    ) -> Output:
        """Its features are the last cells and the context vector."""
        channels, height, width = noisy.shape[1:]
        if reference is None:
            reference = Reference(torch.zeros_like(noisy), condition, torch.zeros_like(t, dtype=torch.bool))
        seen, factual, copied = self.conditioning.inputs(noisy, t, reference)
        pictures = pad_to(torch.cat([seen, sharpened(factual)], 1), 2 * self.patch)
        cells, state = 2 * self.gather(pictures), self.context(t, condition, reference)
        if hints:
            cells, state = cells + hints.cells, state + hints.state
        cells, context = self.cells(cells, state)
        outputs = depth_to_space(self.head(cells), self.patch)[..., :height, :width].float()
        drawn, copy, mask = outputs.split([channels, 1, 1], 1)
        value = self.conditioning.output(0.3 * (drawn + copy * copied), mask, noisy, t, reference)
        return Output(value, mask, (cells, context))
