"""What the network is shown, and how its heads become a picture, with and without preconditioning."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from mvalign.diffusion.schedule import Schedule
from mvalign.networks.protocol import Reference


class Inputs(NamedTuple):
    noisy: Tensor
    factual: Tensor
    """Its edges are sharpened on the way in."""
    copied: Tensor
    """What the copy head multiplies."""


class Plain(nn.Module):
    """No path leads from the noisy input to the output, so even with no noise it cannot return a picture."""

    def inputs(self, noisy: Tensor, t: Tensor, reference: Reference) -> Inputs:
        factual = reference.latent * _rows(reference.shown)
        # At the last timestep the input is noise alone, and would only disturb the view of the twin.
        fading = torch.where(reference.shown, torch.cos((t + 1) / 2000 * math.pi), 1)
        return Inputs(noisy * _rows(fading), factual, factual)

    def output(self, drawn: Tensor, mask: Tensor, noisy: Tensor, t: Tensor, reference: Reference) -> Tensor:
        return drawn


class Preconditioned(Plain):
    """With x = clean + sigma noise, it returns drawn + gate (x - drawn), and the gate opens as sigma falls.

    A picture without a twin is its own: the network sees x where it would see the factual picture, and the mask head
    closes the gate where x should not be believed. So what it has learned as a twin carries over.
    """

    signals: Tensor
    sigmas: Tensor

    def __init__(self, schedule: Schedule) -> None:
        super().__init__()
        self.register_buffer("signals", schedule.levels.sqrt(), persistent=False)
        self.register_buffer("sigmas", (schedule.noise_levels / schedule.levels).sqrt(), persistent=False)

    def inputs(self, noisy: Tensor, t: Tensor, reference: Reference) -> Inputs:
        x, sigma = noisy / _rows(self.signals[t]), _rows(self.sigmas[t])
        spread = 1 + 13 * sigma**2  # Sharpening makes noise this much louder than a picture.
        alone = x * (sigma / (0.25 + sigma**2)), x / spread.sqrt(), x / spread
        with_twin = super().inputs(noisy, t, reference)
        return Inputs(*(torch.where(_rows(reference.shown), *both) for both in zip(with_twin, alone, strict=True)))

    def output(self, drawn: Tensor, mask: Tensor, noisy: Tensor, t: Tensor, reference: Reference) -> Tensor:
        x, sigma = noisy / _rows(self.signals[t]), _rows(self.sigmas[t])
        # For a drawing that is off by s, the best gate is s² / (s² + sigma²). The mask head says what s is.
        gate = torch.sigmoid(2 * torch.log(0.2 / sigma) - 0.5 * mask - 2) * ~_rows(reference.shown)
        return drawn + gate * (x - drawn)


def _rows(values: Tensor) -> Tensor:
    return values[:, None, None, None]
