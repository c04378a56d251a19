"""The pocket denoiser. It predicts the clean picture and, shown the factual one, which pixels change and to what."""

import itertools
import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mvalign.diffusion.backbones.pocket.config import PocketSpec
from mvalign.diffusion.backbones.pocket.painter import Painter
from mvalign.diffusion.backbones.pocket.palette import colour_error
from mvalign.diffusion.backbones.pocket.preconditioning import Plain, Preconditioned
from mvalign.diffusion.layers import (
    AttentionPool,
    Positions,
    blocks,
    depth_to_space,
    normalise,
    pad_to,
    sharpened,
    zeroed,
)
from mvalign.diffusion.schedule import Schedule
from mvalign.diffusion.tensors import Output
from mvalign.diffusion.twin import Twin

WAVES = 16


class Context(nn.Module):
    """The timestep and the state as one vector. Code -1 is a variable that is withheld."""

    offsets: Tensor
    frequencies: Tensor

    def __init__(self, counts: Sequence[int], width: int) -> None:
        super().__init__()
        starts = list(itertools.accumulate((count + 1 for count in counts), initial=0))
        self.register_buffer("offsets", torch.tensor(starts[:-1], dtype=torch.long) + 1, persistent=False)
        self.register_buffer("frequencies", torch.logspace(-3, -1, WAVES), persistent=False)
        # A value has three vectors: for where it holds, for where an edit brings it, and for where one takes it away.
        self.embedding = nn.Parameter(torch.randn(3, starts[-1], width) * 0.5)
        self.embedding.data[0] /= math.sqrt(max(len(counts), 1))
        self.time = nn.Linear(2 * WAVES + 1, width)
        self.mix = nn.Sequential(nn.Linear(width, 2 * width), nn.SiLU(), nn.Linear(2 * width, width))

    def forward(self, t: Tensor, codes: Tensor, twin: Twin) -> Tensor:
        shown = twin.shown[:, None]
        vector = self._timed(t, shown)
        vector = vector + F.embedding(codes + self.offsets, self.embedding[0]).sum(1)
        changed = shown & (codes != twin.condition) & (codes >= 0)
        brought, taken = self.embedding[1:]
        change = F.embedding(codes + self.offsets, brought) + F.embedding(twin.condition + self.offsets, taken)
        vector = vector + (change * changed[..., None]).sum(1)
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


class PocketNetwork(nn.Module):
    """The names of its layers are those in stored weights."""

    def __init__(self, spec: PocketSpec, schedule: Schedule, counts: Sequence[int], palette: Tensor | None) -> None:
        super().__init__()
        architecture = spec.architecture
        patch, (fine, coarse), context = architecture.patch, architecture.channels, architecture.context
        columns, rows = (math.ceil(side / (2 * patch)) for side in spec.size)
        self.patch = patch
        self.conditioning = Preconditioned(schedule) if spec.preconditioned else Plain()
        self.context = Context(counts, context)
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
