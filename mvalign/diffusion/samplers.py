"""Samplers, as plain functions of a denoiser that is already bound to its condition."""

import itertools
from collections.abc import Callable

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from mvalign.diffusion.backbone import Network
from mvalign.diffusion.schedule import CLEAN, Schedule

Denoiser = Callable[[Tensor, int], Tensor]
"""(noisy latents, timestep) -> the output that the schedule names."""


def bind(network: Network, condition: Tensor, guidance: float = 1.0, empty: Tensor | None = None) -> Denoiser:
    """The network under one condition, with classifier-free guidance away from the `empty` one."""

    def plain(noisy: Tensor, t: int, condition: Tensor = condition) -> Tensor:
        return network(noisy, torch.full((len(noisy),), t, device=noisy.device), condition).value

    def guided(noisy: Tensor, t: int) -> Tensor:
        assert empty is not None
        free, led = plain(torch.cat([noisy, noisy]), t, torch.cat([empty.expand_as(condition), condition])).chunk(2)
        return free + guidance * (led - free)

    return plain if guidance == 1 else guided


def _strides(schedule: Schedule, steps: int) -> list[tuple[int, int]]:
    return list(itertools.pairwise([CLEAN, *schedule.timesteps(steps)]))


def sample(denoiser: Denoiser, schedule: Schedule, seed: Tensor, steps: int) -> Tensor:
    """DDIM with eta = 0: from a seed to its clean latent."""
    latent = seed
    for low, high in reversed(_strides(schedule, steps)):
        latent = schedule.mix(*schedule.split(denoiser(latent, high), latent, high), low)
    return latent


def invert(denoiser: Denoiser, schedule: Schedule, latent: Tensor, steps: int) -> Tensor:
    """DDIM inversion: the seed of a clean latent. It is differentiable, and keeps one step's activations at a time."""

    def rise(latent: Tensor, low: int, high: int) -> Tensor:
        output = denoiser(latent, high)
        if schedule.prediction == "clean" and schedule.levels[low] == 1:  # No noise yet to tell the direction by.
            return schedule.mix(latent, schedule.split(output, latent, high)[1], high)
        return schedule.mix(*schedule.split(output, latent, low), high)

    for stride in _strides(schedule, steps):
        recompute = torch.is_grad_enabled()
        latent = checkpoint(rise, latent, *stride, use_reentrant=False) if recompute else rise(latent, *stride)
    return latent


def replay(
    factual: Denoiser, target: Denoiser, schedule: Schedule, latent: Tensor, steps: int, noise: Callable[[], Tensor]
) -> Tensor:
    """Add again, under the target, what each DDPM step had to add to reproduce the factual latent.

    The factual path is known, so only the edited path's offset from it is carried. With equal denoisers that is 0.
    """

    def mean(denoiser: Denoiser, noisy: Tensor, low: int, high: int) -> Tensor:
        clean, direction = schedule.split(denoiser(noisy, high), noisy, high)
        (signal, sigma), (next_signal, next_sigma) = schedule.scales(high, noisy), schedule.scales(low, noisy)
        return next_signal * clean + signal * next_sigma**2 / (next_signal * sigma) * direction

    offset = torch.zeros_like(latent)
    for low, high in reversed(_strides(schedule, steps)):
        noisy = schedule.mix(latent, noise(), high)
        offset = mean(target, noisy + offset, low, high) - mean(factual, noisy, low, high)
    return latent + offset
