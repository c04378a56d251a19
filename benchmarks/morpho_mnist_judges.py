"""The outside judges of Morpho-MNIST: the predictors of Melistas et al. (2024), and the measure of intensity.

They only score. `judge` is also a judge for `mvalign eval --judge`, with their folder in $MORPHO_MNIST.
"""

import functools
import os
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional as F

CONVOLUTIONS = {0: 1, 4: 2, 7: 1, 10: 2, 13: 1, 16: 2}
"""Each one's place in `cnn`, and its stride."""
THICKNESS, INTENSITY = (0.87598526, 6.255515), (66.601204, 254.90317)
"""The ranges that the predictors take as -1 to 1."""


def intensity(picture: np.ndarray) -> float:
    """The median of the pixels that are at least half way from the darkest to the brightest."""
    return float(np.median(picture[picture >= (int(picture.min()) + int(picture.max())) / 2]))


class Judges:
    def __init__(self, folder: Path) -> None:
        self.thickness, self.digit = (
            load_file(folder / f"{name}-judge.safetensors") for name in ("thickness", "digit")
        )

    def __call__(self, pictures: np.ndarray, intensities: np.ndarray) -> dict[str, np.ndarray]:
        """Of (count, 28, 28) pictures. The predictor of thickness is told the intensity that each should have."""
        x = F.pad(torch.tensor(pictures)[:, None].float(), (2, 2, 2, 2)) / 127.5 - 1
        told = torch.tensor(2 * (intensities - INTENSITY[0]) / np.ptp(INTENSITY) - 1).float()[:, None]
        thickness = (_predicted(self.thickness, x, told)[:, 0].numpy() + 1) / 2 * np.ptp(THICKNESS) + THICKNESS[0]
        digit = _predicted(self.digit, x, told[:, :0]).argmax(1).numpy()
        return {"thickness": thickness, "intensity": np.array(list(map(intensity, pictures))), "digit": digit}


def _predicted(weights: dict[str, Tensor], x: Tensor, told: Tensor) -> Tensor:
    def normed(x: Tensor, layer: str) -> Tensor:
        parts = (weights[f"{layer}.{part}"] for part in ("running_mean", "running_var", "weight", "bias"))
        return F.leaky_relu(F.batch_norm(x, *parts), 0.01)

    for place, stride in CONVOLUTIONS.items():
        kernel = weights[f"cnn.{place}.weight"]
        x = normed(F.conv2d(x, kernel, stride=stride, padding=kernel.shape[-1] // 2), f"cnn.{place + 1}")
    x = F.linear(torch.cat([x.mean((2, 3)), told], 1), weights["fc.0.weight"], weights.get("fc.0.bias"))
    return F.linear(normed(x, "fc.1"), weights["fc.3.weight"], weights.get("fc.3.bias"))


@functools.cache
def _judges() -> Judges:
    return Judges(Path(os.environ["MORPHO_MNIST"]))


def judge(picture: Image.Image) -> dict[str, float]:
    """Here the predictor of thickness is told the intensity that the picture has."""
    grey = np.asarray(picture.convert("L"))
    return {name: values[0] for name, values in _judges()(grey[None], np.array([intensity(grey)])).items()}
