"""Cross-world denoising, a term of ours beside Eq. 12. See docs/method.md.

In an edit the picture and the condition disagree, which never happens in ordinary denoising, and a denoiser then
believes the picture. So in some pairs each world's input comes from the other, while its condition and target stay.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from mvalign.diffusion.schedule import Schedule
from mvalign.diffusion.tensors import Batch

WHOLLY = 0.5
"""The share of crossed inputs that are the other world's entirely. The rest are a blend."""
TYPICAL_AREA, LEAST_AREA = 0.05, 0.005
FLOOR = 1e-4
"""A squared error below which there is little to gain: 46 dB."""


class Crossing(NamedTuple):
    """What each world of a pair takes from the other. Each is (world,), or (pair, world) in a batch."""

    blend: np.ndarray
    """The other's share of the picture."""
    echo: np.ndarray
    """An angle: 0 leaves the noise alone, and a right angle replaces it by the other's edges."""

    @staticmethod
    def none() -> "Crossing":
        return Crossing(np.zeros(2, np.float32), np.zeros(2, np.float32))

    @staticmethod
    def random(random: np.random.Generator, echoes: float) -> "Crossing":
        wholly, blend, echoed, angle = random.random((4, 2), np.float32)
        return Crossing(np.maximum(blend, wholly < WHOLLY), (echoed < echoes) * angle * np.float32(np.pi / 2))


def noisy_inputs(schedule: Schedule, batch: Batch) -> Tensor:
    """(pair, world, channel, y, x). A pair that is not crossed gets its own pictures under its own noise."""
    if batch.crossing is None:
        return schedule.mix(batch.clean, batch.noise, batch.t)
    blend, echo = (part[..., None, None, None] for part in batch.crossing)
    other = batch.clean.flip(1)
    noise = echo.cos() * batch.noise + echo.sin() * edges(other.flatten(0, 1)).view_as(other)
    return schedule.mix(torch.lerp(batch.clean, other, blend), noise, batch.t)


def edges(latents: Tensor) -> Tensor:
    """Fine detail at about unit power. An inverted seed is no white noise: it echoes its picture much like this."""

    def blurred(x: Tensor) -> Tensor:
        return F.avg_pool2d(x, 5, 1, 2, count_include_pad=False)

    detail = latents - blurred(latents)
    return detail / (blurred(detail.square().mean(1, keepdim=True)) + 0.003).sqrt()


def cross_world(predicted: Tensor, clean: Tensor, changed: Tensor) -> Tensor:
    """The error of each predicted clean latent against its own world: everywhere, and again where the worlds differ.

    `changed` is (pair, 1, y, x). The second part is scaled to a typical area, so that a small edit counts as much.
    """
    squares, changed = (predicted - clean) ** 2, changed[:, None]
    area = changed.mean((2, 3, 4), keepdim=True).clamp(min=LEAST_AREA)
    return root_mean(squares) + root_mean(squares * changed * (TYPICAL_AREA / area))


def root_mean(squares: Tensor) -> Tensor:
    """Of each picture, averaged over a pair. The root evens out the noise levels, whose errors are far apart."""
    return (squares.mean((2, 3, 4)) + FLOOR).sqrt().mean(1)
