"""Gaussian data has a denoiser in closed form: an oracle that needs no weights."""

import torch

SD = (1 - torch.linspace(0.00085**0.5, 0.012**0.5, 1000, dtype=torch.float64) ** 2).cumprod(0)


def gaussian(schedule, mean, spread):
    def denoiser(noisy, t):
        signal, sigma = schedule.scales(t, noisy)
        clean = mean + signal * spread**2 / (signal**2 * spread**2 + sigma**2) * (noisy - signal * mean)
        return schedule.target(clean, (noisy - signal * clean) / sigma, t)

    return denoiser
