"""The pocket denoiser. It predicts the clean picture and, shown the factual one, which pixels change and to what."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mvalign.diffusion.schedule import Schedule
from mvalign.diffusion.tensors import Output
from mvalign.diffusion.twin import Twin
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
from mvalign.networks.pocket.painter import Painter
from mvalign.networks.pocket.palette import colour_error
from mvalign.networks.pocket.preconditioning import Plain, Preconditioned


class PocketNetwork(nn.Module):
    """The names of its layers are those in stored weights."""

    def __init__(
        self, spec: PocketSpec, schedule: Schedule, counts: Sequence[int], palette: Tensor | None, numbers: int = 0
    ) -> None:
        super().__init__()
        architecture = spec.architecture
        patch, (fine, coarse), context = architecture.patch, architecture.channels, architecture.context
        columns, rows = (math.ceil(side / (2 * patch)) for side in spec.size)
        self.patch = patch
        self.conditioning = Preconditioned(schedule) if spec.preconditioned else Plain()
        self.context = Context(counts, numbers, context, harmonics=spec.harmonics)
        self.gather = nn.Sequential(nn.Conv2d(6, fine, patch + 2, patch, 1), Positions(fine, 2 * rows, 2 * columns))
        self.descend = nn.Sequential(nn.Conv2d(fine, coarse, 2, 2), Positions(coarse, rows, columns))
        self.glance = nn.Sequential(AttentionPool(coarse, 12, 12), nn.Flatten(), nn.Linear(12 * 12, context))
        self.ascend = nn.Conv2d(coarse, 4 * fine, 1)
        self.down = blocks(architecture.blocks[0], fine, context)
        self.middle = blocks(architecture.blocks[1], coarse, context)
        self.up = blocks(architecture.blocks[2], fine, context)
        self.head = zeroed(nn.Conv2d(fine, 5 * patch**2, 3, padding=1))
        self.head.get_parameter("bias").data.view(-1, 5)[:, 4] = -3  # Most pixels do not change.
        self.painter = None if palette is None else Painter(palette, architecture, spec.painter)
        self.to(memory_format=torch.channels_last)

    def forward(self, noisy: Tensor, t: Tensor, codes: Tensor, twin: Twin | None = None) -> Output:
        height, width = noisy.shape[-2:]
        painter = self.painter if twin else None
        twin = twin or Twin(torch.zeros_like(noisy), codes, torch.zeros_like(t, dtype=torch.bool))
        seen, factual, copied = self.conditioning.inputs(noisy, t, twin)
        pictures = pad_to(torch.cat([seen, sharpened(factual)], 1), 2 * self.patch)
        cells, context = self._cells(pictures, self.context(t, codes, twin))
        heads = depth_to_space(self.head(cells), self.patch)[..., :height, :width].float()
        drawn, copy, mask = heads.split([3, 1, 1], 1)
        regressed = Output(self.conditioning.output(0.3 * (drawn + copy * copied), mask, noisy, t, twin), mask)
        if not painter:
            return regressed
        if twin.labels is None:
            return painter.paint(cells, context, factual, regressed, twin.mask_only)
        logits = painter(painter.view(cells, context, factual), twin.labels.places)
        return regressed._replace(own_loss=colour_error(logits, twin.labels))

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
