"""Drawing one frame of the edit, once it is known where its landmarks lie."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mvalign.networks.clips.clock import HARMONICS, time_features
from mvalign.networks.clips.config import ClipSpec
from mvalign.networks.clips.network import FIRST, STILLS, change_width
from mvalign.networks.clips.tracker import squared_distances
from mvalign.networks.layers import Positions, depth_to_space, in_fp32, pad_to, sharpened, zeroed
from mvalign.networks.pocket.unet import CellUNet
from mvalign.networks.winograd import use_winograd

VIEWS = 3
"""The factual frame, that frame with its things moved, and the first frame with its things moved."""
REACH = 0.05
"""The radius at which a landmark's heat has halved."""


class Motion(NamedTuple):
    """The landmarks of the frames to draw, (batch, frame, landmark, 3)."""

    first: Tensor
    """Those of the factual clip's first frame, for every frame."""
    factual: Tensor
    target: Tensor
    errors: Tensor
    """(batch, frame, landmark): how far the target's places are expected to be off."""


class FramePainter(CellUNet):
    """Each pixel is a mixture of what the clip shows there, of what has moved there, and of fresh paint."""

    def __init__(self, spec: ClipSpec, counts: Sequence[int], numbers: int) -> None:
        super().__init__()
        shape = spec.architecture
        patch, fine, context = shape.patch, shape.channels[0], shape.context
        columns, rows = (math.ceil(side / (2 * patch)) for side in spec.size)
        self.patch = patch
        self.frames = spec.frames
        self.split = [STILLS + VIEWS + 1, 3, 3, 1]

        asked = change_width(counts, numbers) + min(spec.frames, HARMONICS) + 3 * shape.landmarks
        self.ask = nn.Linear(asked, context)
        self.mix = nn.ModuleList(nn.Linear(context, context) for _ in range(2))
        self.stills = nn.Sequential(
            nn.Conv2d(3 * STILLS, fine, patch + 2, patch, 1), Positions(fine, 2 * rows, 2 * columns)
        )
        self.gather = nn.Conv2d(3 * VIEWS, fine, patch + 2, patch, 1)
        self.heat = nn.Conv2d(2 * shape.landmarks, fine, 3, padding=1)
        self.build(shape.channels, shape.blocks, context, rows, columns)
        self.head = zeroed(nn.Conv2d(fine, sum(self.split) * patch**2, 1))
        use_winograd(self.to(memory_format=torch.channels_last))

    def forward(
        self, stills: Tensor, frames: Tensor, times: Tensor, change: Tensor, motion: Motion
    ) -> tuple[Tensor, Tensor]:
        """The edited frames, (batch, frame, 3, y, x), and the logits of their masks."""
        batch, count, _, height, width = frames.shape
        motion = Motion(*(part.flatten(0, 1) for part in motion))
        stills = pad_to(stills.flatten(1, 2), 2 * self.patch)
        x = self.stills(sharpened(stills)).repeat_interleave(count, 0)
        stills = stills.repeat_interleave(count, 0)
        views = pad_to(frames.flatten(0, 1), 2 * self.patch)
        before, after = (_heat(landmarks, x) for landmarks in (motion.factual, motion.target))
        x = x + 3 * self.heat(torch.cat([after, after - before], 1))
        moved = _moved(views, motion.factual, motion.target, after)
        from_first = _moved(stills[:, 3 * FIRST : 3 * FIRST + 3], motion.first, motion.target, after)
        views = torch.cat([views, moved, from_first], 1).contiguous(memory_format=torch.channels_last)

        context = self._context(change.repeat_interleave(count, 0), times.flatten(), motion)
        cells, _ = self.cells(x + 2 * self.gather(sharpened(views)), context)
        choice, paint, touch, mask = depth_to_space(self.head(cells), self.patch).float().split(self.split, 1)
        sources = torch.cat([stills, views, 0.5 * paint], 1).contiguous().unflatten(1, (-1, 3))
        drawn = (choice.contiguous().softmax(1)[:, :, None] * sources).sum(1) + 0.05 * touch
        drawn, mask = (part[..., :height, :width].unflatten(0, (batch, count)) for part in (drawn, 2 * mask - 2))
        return drawn, mask

    def _context(self, change: Tensor, times: Tensor, motion: Motion) -> Tensor:
        clock = time_features(times, self.frames)
        errors = (motion.errors + 1e-3).log() / 2 + 3
        with in_fp32(change):
            context = 2 * self.ask(torch.cat([change, clock, errors, motion.factual[..., 2], motion.target[..., 2]], 1))
            for layer in self.mix:
                context = context + layer(F.silu(context))
        return context


def _heat(landmarks: Tensor, cells: Tensor) -> Tensor:
    return landmarks[..., 2, None, None] / (1 + squared_distances(landmarks, cells) / REACH**2)


def _moved(frames: Tensor, before: Tensor, after: Tensor, heat: Tensor) -> Tensor:
    """Each pixel goes along with the landmarks near it, so a thing keeps its texture."""
    height, width = frames.shape[-2:]
    with in_fp32(frames):
        weights = heat**3 * before[..., 2, None, None] + 1e-9
        flow = torch.einsum("nkyx,nkd->ndyx", weights / weights.sum(1, keepdim=True), (before - after)[..., :2])
        flow = F.interpolate(flow, (height, width), mode="bilinear").movedim(1, -1)
        unmoved = F.affine_grid(torch.eye(2, 3, device=frames.device)[None], [1, 3, height, width], align_corners=False)
        places = unmoved + flow * flow.new_tensor([2 / width, 2 / height]) * max(height, width)
        return F.grid_sample(frames, places, padding_mode="border", align_corners=False)
