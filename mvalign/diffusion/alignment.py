"""The terms of the multiverse alignment loss, Eq. 12, and the denoising loss beside them. See docs/method.md."""

from collections.abc import Iterable

import torch
from torch import Tensor

from mvalign.diffusion.samplers import DDIM, Denoiser, Solver, invert
from mvalign.diffusion.schedule import Schedule
from mvalign.diffusion.tensors import flat, paired

FLOOR = 1e-4
"""A squared error below which there is little to gain: 46 dB."""


def denoising(
    schedule: Schedule,
    output: Tensor,
    clean: Tensor,
    noise: Tensor,
    t: Tensor,
    min_snr: float | None = None,
    root: bool = False,
    snr_floor: float | None = None,
) -> Tensor:
    """Squared error on what the network predicts.

    With a bound, it is the error on the clean latent instead, weighed by the SNR held from `snr_floor` to `min_snr`.
    """
    squares = (output - schedule.target(clean, noise, t)) ** 2
    error = root_mean(squares) if root else _mean(squares)
    if min_snr is None and snr_floor is None:
        return error
    return error * schedule.snr(t).clamp(snr_floor, min_snr) / schedule.error_gain(t)


def seed_consistency(
    denoiser: Denoiser, schedule: Schedule, clean: Tensor, steps: int, solver: Solver = DDIM
) -> Tensor:
    """L1 (Eq. 5): parallel worlds should invert to the same seed. The denoiser takes (pair x world, ...)."""
    steps = min(steps + solver.order - 1, len(schedule))  # The second-order inversion makes no pass at its last step.
    first, second = paired(invert(denoiser, schedule, flat(clean), steps, solver)).unbind(1)
    return _mean((first - second) ** 2)


def structure_alignment(predicted_noise: Tensor, weight: Tensor, region: Tensor | float = 1.0) -> Tensor:
    """L2: from the same noise, both worlds should predict the same noise. `region` is (pair, 1, ..., y, x)."""
    first, second = predicted_noise.unbind(1)
    return weight * _mean(region * (first - second) ** 2)


def structure_weights(
    schedule: Schedule, noisiest: float = 1.0, gamma: float = 1.0, max_snr: float | None = None
) -> Tensor:
    """I.10.7's weight of each timestep: SNR^-gamma inside S, scaled so that a uniform t gives the mean over S.

    S is the `noisiest` share of the timesteps, or else those up to `max_snr`.
    """
    t = torch.arange(len(schedule))
    snr = schedule.snr(t)
    if max_snr is None:
        inside = t >= round(len(schedule) * (1 - noisiest))
    else:
        inside = snr <= max_snr
    # With no signal left, the two worlds have one input and nothing to weigh.
    emphasis = (snr**-gamma).nan_to_num(posinf=0)
    return inside * emphasis * len(schedule) / inside.sum()


def text_consistency(pictures: Tensor, captions: Tensor) -> Tensor:
    """I.9: the predicted counterfactual should match its caption. Both are CLIP's unit vectors, (pair, width)."""
    return 1 - (pictures * captions).sum(1)


def subspace_consistency(features: Iterable[Tensor]) -> Tensor:
    """I.9.1: both worlds should pass through the same features. Each is (pair, world, ...)."""
    return torch.stack([_mean((layer[:, 0].float() - layer[:, 1].float()) ** 2) for layer in features]).mean(0)


def root_mean(squares: Tensor) -> Tensor:
    """Of each picture, averaged over a pair. The root evens out the noise levels, whose errors are far apart."""
    return (squares.flatten(2).mean(2) + FLOOR).sqrt().mean(1)


def _mean(x: Tensor) -> Tensor:
    return x.flatten(1).mean(1)
