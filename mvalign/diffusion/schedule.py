"""How much signal is left at each timestep, and what a denoiser's output means. All of it in fp32 or better."""

import math
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from mvalign.errors import InputError

Prediction = Literal["noise", "v", "clean"]
CLEAN = -1
"""The timestep before the first."""


@dataclass(frozen=True)
class Schedule:
    """`levels` holds alpha-bar for each timestep and then for `CLEAN`, so that a timestep indexes it."""

    levels: Tensor
    prediction: Prediction

    @staticmethod
    def of(alphas_cumprod: Tensor, prediction: Prediction, final: float = 1.0) -> "Schedule":
        return Schedule(torch.cat([alphas_cumprod, alphas_cumprod.new_tensor([final])]), prediction)

    @staticmethod
    def cosine(snr_divisor: float, length: int = 1000) -> "Schedule":
        """A cosine schedule made noisier: neighbouring pixels are alike, so a picture survives much noise."""
        snr = torch.tan((torch.arange(length, dtype=torch.float64) + 1) / (length + 1) * math.pi / 2) ** -2
        return Schedule.of((snr / (snr + snr_divisor)).float(), "clean")

    def __len__(self) -> int:
        return len(self.levels) - 1

    def timesteps(self, steps: int) -> list[int]:
        """Exactly `steps` timesteps, rising evenly to the last, so that even one step reaches the seed."""
        if not 1 <= steps <= len(self):
            raise InputError(f"The number of steps must be from 1 to {len(self)}, not {steps}.")
        return [round(len(self) * (step + 1) / steps) - 1 for step in range(steps)]

    def snr(self, t: Tensor) -> Tensor:
        level = self.levels.to(t.device)[t]
        return level / (1 - level)

    def scales(self, t: Tensor | int, like: Tensor) -> tuple[Tensor, Tensor]:
        """The weights of signal and noise at `t`, to multiply `like` with. A tensor `t` has its leading axes."""
        level = self.levels.to(like.device)[t]
        level = level.reshape(*level.shape, *[1] * (like.ndim - level.ndim))
        return level.sqrt(), (1 - level).sqrt()

    def mix(self, clean: Tensor, noise: Tensor, t: Tensor | int) -> Tensor:
        signal, sigma = self.scales(t, clean)
        return signal * clean + sigma * noise

    def split(self, output: Tensor, noisy: Tensor, t: Tensor | int) -> tuple[Tensor, Tensor]:
        """The clean picture and the noise that a denoiser's output implies."""
        signal, sigma = self.scales(t, noisy)
        if self.prediction == "noise":
            return (noisy - sigma * output) / signal, output
        if self.prediction == "v":
            return signal * noisy - sigma * output, signal * output + sigma * noisy
        return output, (noisy - signal * output) / sigma

    def target(self, clean: Tensor, noise: Tensor, t: Tensor | int) -> Tensor:
        """What a perfect denoiser outputs."""
        if self.prediction == "v":
            signal, sigma = self.scales(t, clean)
            return signal * noise - sigma * clean
        return noise if self.prediction == "noise" else clean
