"""Cross-world denoising, a term of ours beside Eq. 12. See docs/method.md.

In an edit the picture and the condition disagree, which never happens in ordinary denoising, and a denoiser then
believes the picture. So in some pairs each world's input comes from the other, while its condition and target stay.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from mvalign.diffusion.alignment import root_mean
from mvalign.diffusion.schedule import Schedule
from mvalign.diffusion.tensors import leading, sent, swapped

WHOLLY = 0.5
"""The share of crossed inputs that are the other world's entirely. The rest are a blend."""
TYPICAL_AREA = 0.05
LEAST_AREA = 0.005


class Crossing(NamedTuple):
    """What each world takes from the other. Both are (pair, world), and 0 where a pair is not crossed."""

    blend: Tensor
    """The other's share of the picture."""
    angle: Tensor
    """0 leaves the noise alone, and a right angle replaces it by the other's edges."""

    @staticmethod
    def random(pairs: int, with_edges: float = 0.6, random: np.random.Generator | None = None) -> "Crossing":
        """`with_edges` is the share of worlds that get some of the other's edges in their noise."""
        random = np.random.default_rng(random)
        wholly, blend, edged, angle = torch.from_numpy(random.random((4, pairs, 2), np.float32))
        return Crossing(blend.where(wholly >= WHOLLY, 1), (edged < with_edges) * angle * math.pi / 2)


def crossed_input(schedule: Schedule, clean: Tensor, noise: Tensor, t: Tensor, crossing: Crossing) -> Tensor:
    """The noisy latent of each world, made from the other's picture. `noise` is (pair, 1, ...), and `t` (pair,)."""
    blend, angle = (leading(sent(part, clean.device).to(clean.dtype), clean) for part in crossing)
    other = swapped(clean)
    noise = angle.cos() * noise + angle.sin() * edges(other.flatten(0, 1)).view_as(other)
    return schedule.mix(torch.lerp(clean, other, blend), noise, t)


def cross_world_error(predicted: Tensor, clean: Tensor, changed: Tensor) -> Tensor:
    """The error of each predicted clean latent against its own world: everywhere, and again where the worlds differ.

    `changed` is (pair, 1, ..., y, x). The second part is scaled to a typical area, so that a small edit counts as much.
    """
    squares = (predicted - clean) ** 2
    area = changed.flatten(1).float().mean(1).clamp(min=LEAST_AREA)
    return root_mean(squares) + root_mean(squares * changed[:, None] * leading(TYPICAL_AREA / area, squares))


def edges(latents: Tensor) -> Tensor:
    """Fine detail at about unit power. An inverted seed is no white noise: it resembles its picture much like this."""

    def blurred(x: Tensor) -> Tensor:
        return F.avg_pool2d(x.flatten(1, -3), 5, 1, 2, count_include_pad=False).view_as(x)

    detail = latents - blurred(latents)
    return detail / (blurred(detail.square().mean(1, keepdim=True)) + 0.003).sqrt()
