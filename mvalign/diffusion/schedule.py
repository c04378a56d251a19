"""How much signal and noise there is at each timestep, and what a denoiser's output means. In fp32 or better."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor

from mvalign.diffusion.tensors import leading, sent
from mvalign.errors import InputError

Prediction = Literal["noise", "v", "clean"]
"""v is signal x noise - sigma x clean."""
PREDICTIONS: dict[str, Prediction] = {"epsilon": "noise", "v_prediction": "v", "sample": "clean"}
"""By diffusers' names."""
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
    def from_scheduler(scheduler: Any) -> "Schedule":
        """That of a scheduler of diffusers, such as `DDPMScheduler`, which has betas."""
        prediction = scheduler.config.get("prediction_type", "epsilon")
        if not hasattr(scheduler, "alphas_cumprod") or prediction not in PREDICTIONS:
            raise InputError(f"{type(scheduler).__name__} has no schedule of betas. Give one that has, such as DDPM's.")
        return Schedule.of(scheduler.alphas_cumprod.float().cpu(), PREDICTIONS[prediction])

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

    def __len__(self) -> int:
        return len(self.levels) - 1

    def timesteps(self, steps: int) -> list[int]:
        """Exactly `steps` timesteps, rising evenly to the last, so that even one step reaches the seed."""
        if not 1 <= steps <= len(self):
            raise InputError(f"The number of steps must be from 1 to {len(self)}, not {steps}.")
        return [round(len(self) * (step + 1) / steps) - 1 for step in range(steps)]

    def log_spaced(self, steps: int, least_noise: float, most_noise: float | None = None) -> list[int]:
        """Up to `steps` timesteps, between these amounts of noise to the signal; by default up to the last timestep.

        The noise grows by the same factor from each to the next, up to where no picture is left.
        """
        last = self.timesteps(steps)[-1]
        if most_noise:
            last = self.timestep_at(most_noise)
        first = min(self.timestep_at(least_noise), last)
        levels = self.log_noise().clamp(max=math.log(DROWNED))
        wanted = torch.linspace(levels[first], levels[last], steps)[:-1]
        return sorted({last, *(levels - wanted[:, None]).abs().argmin(1).tolist()})

    def timestep_at(self, noise: float) -> int:
        """The first with this much noise to the signal, or else the last."""
        return min(int((self.log_noise() < math.log(noise)).sum()), len(self) - 1)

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
        power = _at(self.levels + self.noise_levels, t, noisy)
        return (signal * noisy - sigma * output) / power, (signal * output + sigma * noisy) / power

    def target(self, clean: Tensor, noise: Tensor, t: Tensor | int) -> Tensor:
        """What a perfect denoiser outputs."""
        if self.prediction == "noise":
            return noise
        if self.prediction == "clean":
            return clean
        signal, sigma = self.scales(t, clean)
        return signal * noise - sigma * clean

    def output_for(self, clean: Tensor, noisy: Tensor, t: Tensor | int) -> Tensor:
        """The output that implies this clean latent."""
        signal, sigma = self.scales(t, noisy)
        return self.target(clean, (noisy - signal * clean) / sigma, t)

    def error_gain(self, t: Tensor) -> Tensor:
        """The squared error of an output whose clean latent is off by 1."""
        snr = self.snr(t)
        if self.prediction == "noise":
            return snr
        if self.prediction == "clean":
            return torch.ones_like(snr)
        return (snr + 1) * _at(self.levels + self.noise_levels, t, snr)


def _at(table: Tensor, t: Tensor | int, like: Tensor) -> Tensor:
    return leading(sent(table, like.device)[t], like)
