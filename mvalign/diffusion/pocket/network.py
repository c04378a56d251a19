"""The pocket denoiser. It predicts the clean picture and, shown the factual one, which pixels change and to what."""

import itertools
import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mvalign.diffusion.backbone import Output, Twin
from mvalign.diffusion.layers import Block, Glance, Positions, normalise, pad_to, sharpened, spread, zeroed
from mvalign.diffusion.pocket.architecture import Architecture
from mvalign.diffusion.pocket.painter import Painter

WAVES = 16


class Context(nn.Module):
    """The timestep and the state as one vector. Code -1 is a variable that is withheld."""

    offsets: Tensor

    def __init__(self, counts: Sequence[int], width: int) -> None:
        super().__init__()
        starts = list(itertools.accumulate((count + 1 for count in counts), initial=0))
        self.register_buffer("offsets", torch.tensor(starts[:-1], dtype=torch.long) + 1, persistent=False)
        # A value has three vectors: for where it holds, for where an edit brings it, and for where one takes it away.
        self.embedding = nn.Parameter(torch.randn(3, starts[-1], width) * 0.5)
        self.embedding.data[0] /= math.sqrt(max(len(counts), 1))
        self.time = nn.Linear(2 * WAVES + 1, width)
        self.mix = nn.Sequential(nn.Linear(width, 2 * width), nn.SiLU(), nn.Linear(2 * width, width))

    def forward(self, t: Tensor, codes: Tensor, twin: Twin | None) -> Tensor:
        angles = t[:, None] * torch.logspace(-3, -1, WAVES, device=t.device)
        shown = twin.shown[:, None] if twin else torch.zeros_like(t[:, None], dtype=torch.bool)
        vector = self.time(torch.cat([angles.sin(), angles.cos(), 4.0 * shown], 1))
        vector = vector + F.embedding(codes + self.offsets, self.embedding[0]).sum(1)
        if twin:
            changed = shown & (codes != twin.condition) & (codes >= 0)
            new, old = (
                F.embedding(c + self.offsets, e)
                for c, e in zip((codes, twin.condition), self.embedding[1:], strict=True)
            )
            vector = vector + ((new + old) * changed[..., None]).sum(1)
        return vector + self.mix(vector)


class PocketNetwork(nn.Module):
    def __init__(
        self, architecture: Architecture, size: tuple[int, int], counts: Sequence[int], palette: Tensor | None
    ) -> None:
        super().__init__()
        patch, (fine, coarse), context = architecture.patch, architecture.channels, architecture.context
        columns, rows = (math.ceil(side / (2 * patch)) for side in size)
        self.patch = patch
        self.context = Context(counts, context)
        self.gather = nn.Sequential(nn.Conv2d(6, fine, patch + 2, patch, 1), Positions(fine, 2 * rows, 2 * columns))
        self.descend = nn.Sequential(nn.Conv2d(fine, coarse, 2, 2), Positions(coarse, rows, columns))
        self.glance = nn.Sequential(Glance(coarse, 12, 12), nn.Flatten(), nn.Linear(12 * 12, context))
        self.ascend = nn.Conv2d(coarse, 4 * fine, 1)
        self.down, self.middle, self.up = (
            nn.ModuleList(Block(width, context) for _ in range(count))
            for width, count in zip((fine, coarse, fine), architecture.blocks, strict=True)
        )
        self.head = zeroed(nn.Conv2d(fine, 5 * patch**2, 3, padding=1))
        self.head.get_parameter("bias").data.view(-1, 5)[:, 4] = -3  # Most pixels do not change.
        self.painter = None if palette is None else Painter(palette, architecture)
        self.to(memory_format=torch.channels_last)

    def forward(self, noisy: Tensor, t: Tensor, codes: Tensor, twin: Twin | None = None) -> Output:
        height, width = noisy.shape[-2:]
        factual = twin.latent * twin.shown[:, None, None, None] if twin else torch.zeros_like(noisy)
        # At the last timestep the input is noise alone, and would only disturb the view of the twin.
        fading = torch.where(twin.shown, torch.cos((t + 1) / 2000 * math.pi), 1)[:, None, None, None] if twin else 1
        pictures = pad_to(torch.cat([noisy * fading, sharpened(factual)], 1), 2 * self.patch)
        cells, context = self._cells(pictures, self.context(t, codes, twin))
        drawn, copy, mask = spread(self.head(cells), self.patch)[..., :height, :width].float().split([3, 1, 1], 1)
        value = 0.3 * (drawn + copy * factual)
        if not (twin and self.painter):
            return Output(value, mask)
        if twin.probes is not None:
            return Output(value, mask, self.painter(cells, context, factual, twin.probes))
        return Output(*self.painter.paint(cells, context, factual, value, mask))

    def _cells(self, pictures: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        x, context = 2 * self.gather(pictures), F.silu(state)
        for block in self.down:
            x = block(x, context)
        skip, x = x, self.descend(x)
        for index, block in enumerate(self.middle):
            x = block(x, context)
            if index == 0:  # From here on, every cell also knows the picture as a whole.
                context = F.silu(state + 2 * self.glance(x))
        x = skip + 2 * spread(self.ascend(normalise(x)), 2)
        for block in self.up:
            x = block(x, context)
        return normalise(x), context
