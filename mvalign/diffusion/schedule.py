"""How much signal and noise there is at each timestep, and what a denoiser's output means. In fp32 or better."""

import math
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from mvalign.diffusion.tensors import sent
from mvalign.errors import InputError

Prediction = Literal["noise", "v", "clean", "flow"]
"""v is signal x noise - sigma x clean, and the flow is noise - clean."""
CLEAN = -1
"""The timestep before the first."""
DROWNED = 80
"""The noise, to the signal, beyond which a solver needs no more steps."""


@dataclass(frozen=True)
class Schedule:
    """noisy = signal x clean + sigma x noise. The squares of the two scales need not sum to 1."""

    levels: Tensor
    """signal², for each timestep and then for `CLEAN`, so that a timestep indexes it."""
    prediction: Prediction
    noise_levels: Tensor
    """sigma², likewise."""

    @staticmethod
    def of(alphas_cumprod: Tensor, prediction: Prediction, final: float = 1.0) -> "Schedule":
        """A schedule that preserves variance."""
        levels = torch.cat([alphas_cumprod, alphas_cumprod.new_tensor([final])])
        return Schedule(levels, prediction, 1 - levels)

    @staticmethod
    def cosine(snr_divisor: float, length: int = 1000) -> "Schedule":
        """A cosine schedule made noisier: neighbouring pixels are alike, so a picture survives much noise."""
        snr = torch.tan((torch.arange(length, dtype=torch.float64) + 1) / (length + 1) * math.pi / 2) ** -2
        return Schedule.of((snr / (snr + snr_divisor)).float(), "clean")

    @staticmethod
    def geometric(least: float, most: float, length: int = 1000) -> "Schedule":
        """Noise that grows by the same factor at each timestep, from `least` to `most` times the signal."""
        variance = torch.linspace(2 * math.log(least), 2 * math.log(most), length, dtype=torch.float64).exp()
        variance = torch.cat([variance, variance.new_zeros(1)])
        return Schedule((1 / (1 + variance)).float(), "clean", (variance / (1 + variance)).float())

    @staticmethod
    def rectified_flow(length: int = 1000) -> "Schedule":
        """A straight line from the picture to the noise."""
        sigma = torch.linspace(0, 1, length + 1).roll(-1)
        return Schedule((1 - sigma) ** 2, "flow", sigma**2)

    def __len__(self) -> int:
        return len(self.levels) - 1

    def timesteps(self, steps: int) -> list[int]:
        """Exactly `steps` timesteps, rising evenly to the last, so that even one step reaches the seed."""
        if not 1 <= steps <= len(self):
            raise InputError(f"The number of steps must be from 1 to {len(self)}, not {steps}.")
        return [round(len(self) * (step + 1) / steps) - 1 for step in range(steps)]

    def ladder(self, steps: int, least_noise: float) -> list[int]:
        """Up to `steps` timesteps, from the first with this much noise to the signal, to the last.

        The noise grows by the same factor from each to the next, up to where no picture is left.
        """
        last, levels = self.timesteps(steps)[-1], self.log_noise().clamp(max=math.log(DROWNED))
        first = min(int((levels < math.log(least_noise)).sum()), last)
        wanted = torch.linspace(levels[first], levels[last], steps)[:-1]
        return sorted({last, *(levels - wanted[:, None]).abs().argmin(1).tolist()})

    def log_noise(self) -> Tensor:
        """ln(sigma / signal) at each timestep."""
        return -0.5 * self.snr(torch.arange(len(self))).log()

    def snr(self, t: Tensor) -> Tensor:
        return sent(self.levels, t.device)[t] / sent(self.noise_levels, t.device)[t]

    def scales(self, t: Tensor | int, like: Tensor) -> tuple[Tensor, Tensor]:
        """Signal and sigma at `t`, to multiply `like` with. A tensor `t` has its leading axes."""
        return _at(self.levels, t, like).sqrt(), _at(self.noise_levels, t, like).sqrt()

    def mix(self, clean: Tensor, noise: Tensor, t: Tensor | int) -> Tensor:
        signal, sigma = self.scales(t, clean)
        return signal * clean + sigma * noise

    def split(self, output: Tensor, noisy: Tensor, t: Tensor | int) -> tuple[Tensor, Tensor]:
        """The clean latent and the noise that a denoiser's output implies."""
        signal, sigma = self.scales(t, noisy)
        if self.prediction == "noise":
            return (noisy - sigma * output) / signal, output
        if self.prediction == "clean":
            return output, (noisy - signal * output) / sigma
        if self.prediction == "flow":
            return (noisy - sigma * output) / (signal + sigma), (noisy + signal * output) / (signal + sigma)
        power = _at(self.levels + self.noise_levels, t, noisy)
        return (signal * noisy - sigma * output) / power, (signal * output + sigma * noisy) / power

    def target(self, clean: Tensor, noise: Tensor, t: Tensor | int) -> Tensor:
        """What a perfect denoiser outputs."""
        if self.prediction == "noise":
            return noise
        if self.prediction == "clean":
            return clean
        if self.prediction == "flow":
            return noise - clean
        signal, sigma = self.scales(t, clean)
        return signal * noise - sigma * clean

    def error_gain(self, t: Tensor) -> Tensor:
        """The squared error of an output whose clean latent is off by 1."""
        snr = self.snr(t)
        if self.prediction == "noise":
            return snr
        if self.prediction == "clean":
            return torch.ones_like(snr)
        if self.prediction == "flow":
            return (snr.sqrt() + 1) ** 2
        return (snr + 1) * _at(self.levels + self.noise_levels, t, snr)


def _at(table: Tensor, t: Tensor | int, like: Tensor) -> Tensor:
    found = sent(table, like.device)[t]
    return found.reshape(*found.shape, *[1] * (like.ndim - found.ndim))
