"""Finding the things that move, with no labels. A landmark is (x, y, presence), in units of the frame's longer side."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mvalign.networks.layers import in_fp32

WIDTH = 16
FLOOR = 0.02
"""The share of the evidence that is taken to be false, such as a place that a thing has just left."""


class Tracker(nn.Module):
    """It sees one frame at a time, so equal frames have equal landmarks."""

    def __init__(self, landmarks: int, patch: int) -> None:
        super().__init__()
        self.gather = nn.Conv2d(3, WIDTH, patch + 2, patch, 1, padding_mode="replicate")
        self.near = nn.Conv2d(WIDTH, WIDTH, 3, padding=1)
        self.far = nn.Conv2d(WIDTH, WIDTH, 3, padding=2, dilation=2)
        self.head = nn.Conv2d(WIDTH, landmarks, 1)

    def forward(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        """(frame, landmark, 3), and each landmark's attention over the cells, which sums to its presence."""
        x = F.silu(3 * self.gather(frames))
        x = x + F.silu(self.near(x))
        x = x + F.silu(self.far(x))
        logits = 4 * self.head(x).float().contiguous()
        with in_fp32(frames):
            attention = logits.flatten(2).softmax(2)
            presence = (0.5 * logits.flatten(2).logsumexp(2, keepdim=True) - 1).sigmoid()
            places = attention @ cell_centres(logits).flatten(0, 1)
        return torch.cat([places, presence], 2), (attention * presence).view_as(logits)


def cell_centres(cells: Tensor) -> Tensor:
    """(y, x, 2), with the frame's centre at 0."""
    rows, columns = cells.shape[-2:]
    down, across = (torch.arange(count, device=cells.device) - (count - 1) / 2 for count in (rows, columns))
    return torch.stack(torch.meshgrid(across, down, indexing="xy"), -1) / max(rows, columns)


def squared_distances(landmarks: Tensor, cells: Tensor) -> Tensor:
    """(frame, landmark, y, x)"""
    centres = cell_centres(cells)
    across = centres[:1, :, 0] - landmarks[..., 0, None, None]
    down = centres[:, :1, 1] - landmarks[..., 1, None, None]
    return across.square() + down.square()


def coverage_error(attention: Tensor, evidence: Tensor) -> Tensor:
    """(frame,): cross-entropy from the cells that move to the landmarks, so that every moving thing gets some."""
    covered = F.avg_pool2d(attention.mean(1, keepdim=True), 3, 1, 1)[:, 0]
    surprise = -(covered * covered[0].numel() + FLOOR).log()
    return (evidence * surprise).sum((1, 2)) / (evidence.sum((1, 2)) + 1)


def stray_error(attention: Tensor, evidence: Tensor) -> Tensor:
    """(frame,): the attention on what stands still, so that a landmark with nothing to follow is absent."""
    near = F.max_pool2d(10 * evidence[:, None], 3, 1, 1).clamp(max=1)
    return (attention * (1 - near)).sum((2, 3)).mean(1)


def spread_error(attention: Tensor, landmarks: Tensor) -> Tensor:
    """(frame,): how far each landmark's attention lies from it, so that it keeps to one thing."""
    distances = (squared_distances(landmarks, attention) + 1e-3).sqrt()
    return (attention * distances).sum((2, 3)).mean(1)
