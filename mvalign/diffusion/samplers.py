"""Samplers, as plain functions of a denoiser that is already bound to its condition. See docs/method.md."""

import itertools
from collections.abc import Callable

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from mvalign.diffusion.schedule import CLEAN, Schedule
from mvalign.diffusion.tensors import Network, Tree, after_one

Denoiser = Callable[[Tensor, int], Tensor]
"""(noisy latents, timestep) -> the output that the schedule names."""


def counterfactual(
    factual: Denoiser, target: Denoiser, schedule: Schedule, latent: Tensor, steps: int
) -> tuple[Tensor, Tensor]:
    """Algorithm 2: the same seed, rendered in another world. Returns the seed and the edited latent."""
    seed = invert(factual, schedule, latent, steps)  # Abduction.
    edited = sample(target, schedule, seed, steps)  # Action, which is the target's condition, and prediction.
    return seed, edited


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
        if schedule.prediction == "clean" and schedule.noise_levels[low] == 0:  # No noise yet to tell the direction by.
            return schedule.mix(latent, schedule.split(output, latent, high)[1], high)
        return schedule.mix(*schedule.split(output, latent, low), high)

    for low, high in _strides(schedule, steps):
        if torch.is_grad_enabled():
            latent = checkpoint(rise, latent, low, high, use_reentrant=False)
        else:
            latent = rise(latent, low, high)
    return latent


def replay(
    factual: Denoiser, target: Denoiser, schedule: Schedule, latent: Tensor, steps: int, noise: Callable[[], Tensor]
) -> Tensor:
    """Add again, under the target, what each DDPM step had to add to reproduce the factual latent.

    The factual path is known, so only the edited path's offset from it is carried. With equal denoisers that is 0.
    """

    def mean(denoiser: Denoiser, noisy: Tensor, low: int, high: int) -> Tensor:
        clean, direction = schedule.split(denoiser(noisy, high), noisy, high)
        signal, sigma = schedule.scales(high, noisy)
        next_signal, next_sigma = schedule.scales(low, noisy)
        return next_signal * clean + signal * next_sigma**2 / (next_signal * sigma) * direction

    offset = torch.zeros_like(latent)
    for low, high in reversed(_strides(schedule, steps)):
        noisy = schedule.mix(latent, noise(), high)
        offset = mean(target, noisy + offset, low, high) - mean(factual, noisy, low, high)
    return latent + offset


def bind(network: Network, condition: Tree, guidance: float = 1.0, empty: Tree = None) -> Denoiser:
    """The network under one condition, with classifier-free guidance away from the `empty` one."""

    def plain(noisy: Tensor, t: int, condition: Tree = condition) -> Tensor:
        return network(noisy, torch.full((len(noisy),), t, device=noisy.device), condition).value

    def guided(noisy: Tensor, t: int) -> Tensor:
        free, led = plain(torch.cat([noisy, noisy]), t, after_one(empty, condition)).chunk(2)
        return free + guidance * (led - free)

    return plain if guidance == 1 else guided


def _strides(schedule: Schedule, steps: int) -> list[tuple[int, int]]:
    return list(itertools.pairwise([CLEAN, *schedule.timesteps(steps)]))
