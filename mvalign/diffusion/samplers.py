"""Samplers, as plain functions of a denoiser that is already bound to its condition. See docs/method.md."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from mvalign.diffusion.schedule import CLEAN, Schedule

Denoiser = Callable[[Tensor, int], Tensor]
"""(noisy latents, timestep) -> the output that the schedule names."""


@dataclass(frozen=True)
class Solver:
    """How to follow the flow between a latent and its seed."""

    order: int = 1
    """1 is DDIM as diffusers has it. 2 is DPM-Solver++(2M), which asks the network at the latent's own level."""
    least_noise: float = 0.03
    """Order 2 takes a clean latent to have this much noise to its signal."""
    most_noise: float | None = None
    """Order 2 takes a latent with this much noise to its signal for the seed. By default, that of the last timestep."""
    recompute: bool = True
    """With gradients, keep one pass's activations at a time, and run each again in the backward pass."""

    def timesteps(self, schedule: Schedule, steps: int) -> list[int]:
        """Those at which it asks the network, rising."""
        if self.order == 2:
            return schedule.log_spaced(steps, self.least_noise, self.most_noise)
        return schedule.timesteps(steps)


DDIM = Solver()


def counterfactual(
    factual: Denoiser, target: Denoiser, schedule: Schedule, latent: Tensor, steps: int, solver: Solver = DDIM
) -> tuple[Tensor, Tensor]:
    """Algorithm 2: the same seed, rendered in another world. Returns the seed and the edited latent."""
    seed = invert(factual, schedule, latent, steps, solver)  # Abduction.
    edited = sample(target, schedule, seed, steps, solver)  # Action, which is the target's condition, and prediction.
    return seed, edited


def sample(denoiser: Denoiser, schedule: Schedule, seed: Tensor, steps: int, solver: Solver = DDIM) -> Tensor:
    """From a seed to its clean latent, with no further noise."""
    if solver.order == 2:
        return _multistep(denoiser, schedule, seed, [*reversed(solver.timesteps(schedule, steps)), CLEAN], solver)
    latent = seed
    for low, high in reversed(_strides(schedule, steps)):
        latent = schedule.mix(*schedule.split(_run(solver, denoiser, latent, high), latent, high), low)
    return latent


def invert(denoiser: Denoiser, schedule: Schedule, latent: Tensor, steps: int, solver: Solver = DDIM) -> Tensor:
    """The seed of a clean latent. It is differentiable, as `sample` is."""
    if solver.order == 2:
        timesteps = solver.timesteps(schedule, steps)
        start = schedule.mix(latent, torch.zeros_like(latent), timesteps[0])
        return _multistep(denoiser, schedule, start, timesteps, solver)

    def rise(latent: Tensor, low: int, high: int) -> Tensor:
        output = denoiser(latent, high)
        if schedule.prediction == "clean" and schedule.noise_levels[low] == 0:  # No noise yet to tell the direction by.
            return schedule.mix(latent, schedule.split(output, latent, high)[1], high)
        return schedule.mix(*schedule.split(output, latent, low), high)

    for low, high in _strides(schedule, steps):
        latent = _run(solver, rise, latent, low, high)
    return latent


def offset(
    abducting: Denoiser,
    factual: Denoiser,
    target: Denoiser,
    schedule: Schedule,
    latent: Tensor,
    steps: int,
    solver: Solver,
) -> Tensor:
    """Algorithm 2, carrying only the edit's offset from the inverted path. With equal denoisers that is 0.

    `abducting` is `factual` without guidance. Where they are one, the passes of the inversion serve again.
    """
    solver = replace(solver, order=2)
    path: dict[int, Tensor] = {}
    outputs: dict[int, Tensor] = {}

    def recording(noisy: Tensor, t: int) -> Tensor:
        path[t], outputs[t] = noisy, abducting(noisy, t)
        return outputs[t]

    def difference(away: Tensor, t: int) -> Tensor:
        if factual is not abducting or t not in outputs:
            outputs[t] = factual(path[t], t)
        return target(path[t] + away, t) - outputs[t]

    path[solver.timesteps(schedule, steps)[-1]] = invert(recording, schedule, latent, steps, solver)
    return latent + sample(difference, schedule, torch.zeros_like(latent), steps, solver)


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


def _multistep(denoiser: Denoiser, schedule: Schedule, latent: Tensor, timesteps: list[int], solver: Solver) -> Tensor:
    """Up or down these timesteps. Each step is DDIM's, towards a clean latent extrapolated to the step's middle."""
    levels = [*schedule.log_noise().tolist(), -math.inf]
    last_clean, last_stride = latent, math.inf
    for here, there in itertools.pairwise(timesteps):
        clean, _ = schedule.split(_run(solver, denoiser, latent, here), latent, here)
        stride, aim = levels[there] - levels[here], clean
        if math.isfinite(stride) and math.isfinite(last_stride):
            aim = clean + (clean - last_clean) * (stride / (2 * last_stride))
        signal, sigma = schedule.scales(here, latent)
        latent = schedule.mix(aim, (latent - signal * aim) / sigma, there)
        last_clean, last_stride = clean, stride
    return latent


def _run(solver: Solver, step: Callable[..., Tensor], *arguments: object) -> Tensor:
    if solver.recompute and torch.is_grad_enabled():
        return checkpoint(step, *arguments, use_reentrant=False)
    return step(*arguments)


def _strides(schedule: Schedule, steps: int) -> list[tuple[int, int]]:
    return list(itertools.pairwise([CLEAN, *schedule.timesteps(steps)]))
