"""The terms of the loss. Tensors are (pair, world, channel, y, x), and each term gives one value a pair."""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.nn import functional as F

from mvalign.diffusion.samplers import Denoiser, invert
from mvalign.diffusion.schedule import Schedule
from mvalign.diffusion.training.config import LossConfig

BACKGROUND = 0.02
"""What a twin's unchanged pixel weighs against a changed one."""


def _mean(x: Tensor) -> Tensor:
    return x.flatten(1).mean(1)


def denoising(
    schedule: Schedule, output: Tensor, clean: Tensor, noise: Tensor, t: Tensor, min_snr: float | None
) -> Tensor:
    """Squared error on what the network predicts. Min-SNR weighs the error on the clean latent by min(SNR, gamma)."""
    error = _mean((output - schedule.target(clean, noise, t)) ** 2)
    if min_snr is None:
        return error
    snr = schedule.snr(t)
    implied = {"noise": snr, "v": snr + 1, "clean": torch.ones_like(snr)}[schedule.prediction]
    return error * snr.clamp(max=min_snr) / implied


def seed_consistency(denoiser: Denoiser, schedule: Schedule, clean: Tensor, steps: int) -> Tensor:
    """L1 (Eq. 5): parallel worlds should invert to the same seed. The denoiser takes (pair x world, ...)."""
    factual, counterfactual = invert(denoiser, schedule, clean.flatten(0, 1), steps).unflatten(0, (-1, 2)).unbind(1)
    return _mean((factual - counterfactual) ** 2)


def structure_weights(schedule: Schedule, config: LossConfig) -> Tensor:
    """I.10.7's weight of each timestep: SNR^-gamma inside S, scaled so that a uniform t gives the mean over S."""
    t = torch.arange(len(schedule))
    snr = schedule.snr(t)
    if config.structure_max_snr is None:
        inside = t >= round(len(schedule) * (1 - config.structure_noisiest))
    else:
        inside = snr <= config.structure_max_snr
    return inside * snr**-config.structure_gamma * len(schedule) / inside.sum()


def structure_alignment(predicted_noise: Tensor, weight: Tensor, region: Tensor | float = 1.0) -> Tensor:
    """L2: from the same noise, both worlds should predict the same noise. `region` is (pair, 1, y, x)."""
    factual, counterfactual = predicted_noise.unbind(1)
    return weight * _mean(region * (factual - counterfactual) ** 2)


def subspace_consistency(features: Iterable[Tensor]) -> Tensor:
    """I.9.1: both worlds should pass through the same features. Each is (pair, world, ...)."""
    return torch.stack([_mean((layer[:, 0].float() - layer[:, 1].float()) ** 2) for layer in features]).mean(0)


def twin_picture(predicted: Tensor, clean: Tensor, changed: Tensor) -> Tensor:
    """Charbonnier error, (pair, world), summed over the pixels; `changed` is (pair, 1, 1, y, x)."""
    return (((predicted - clean) ** 2 + 1e-4).sqrt() * (changed + BACKGROUND)).mean(2).sum((2, 3))


def twin_mask(logits: Tensor, changed: Tensor) -> Tensor:
    """Cross-entropy against the true difference, (pair, world), summed over the pixels."""
    return F.binary_cross_entropy_with_logits(logits, changed.expand_as(logits), reduction="none").sum((2, 3, 4))


def twin_colours(logits: Tensor, colours: Tensor, weights: Tensor) -> Tensor:
    """Cross-entropy at the probes, (pair, world). Each stands for `weights` pixels."""
    error = F.cross_entropy(logits.flatten(0, 2), colours.flatten(), reduction="none")
    return (error.view_as(colours).float() * weights).sum(2)
