"""The reader tells the state that a picture shows. It is a network of its own, so it serves every backbone."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from mvalign.causal import CausalModel
from mvalign.config import ReaderArchitecture, Section
from mvalign.contrasts.contrast import Pixels, evenly
from mvalign.contrasts.pictures import fit
from mvalign.errors import InputError
from mvalign.networks.layers import AttentionPool, Positions, blocks, in_fp32, normalise, pad_to, sharpened
from mvalign.networks.pixels import to_tensor
from mvalign.networks.weights import save_network, stored_network
from mvalign.reading.interpretation import Estimates, ReaderOutput, Reading, interpret

AT_ONCE = 32
MOST_FRAMES = 8
NUMBER_GAIN = 0.25
"""Of a number's output. The head's usual size is that of log odds, and its steps would be too coarse."""


class ReaderSpec(Section):
    """`reader/config.json`"""

    architecture: ReaderArchitecture
    size: tuple[PositiveInt, PositiveInt]
    frames: PositiveInt | None = None
    """How many frames of a clip it sees. None for pictures."""
    widening: dict[str, PositiveFloat] = {}  # noqa: RUF012
    """By how much the error of each number was larger on held-out pictures than the network expects."""


class Reader(nn.Module):
    def __init__(
        self, architecture: ReaderArchitecture, size: tuple[int, int], causal: CausalModel, frames: int | None = None
    ) -> None:
        super().__init__()
        self.frames = frames
        self.architecture, self.size, self.causal = architecture, size, causal
        self.widening: dict[str, float] = {}
        patch, (fine, coarse), depths = architecture.patch, architecture.channels, architecture.blocks
        columns, rows = (math.ceil(side / (2 * patch)) for side in size)
        self.counts = [len(variable.values) or 2 for variable in causal.variables.values()]
        self.gather = nn.Conv2d(3 * (frames or 1), fine, patch + 2, patch, 1)
        self.body = nn.Sequential(
            nn.SiLU(),
            Positions(fine, 2 * rows, 2 * columns),
            *blocks(depths[0], fine),
            nn.Conv2d(fine, coarse, 2, 2),
            Positions(coarse, rows, columns),
            *blocks(depths[1], coarse),
            AttentionPool(coarse, 32, 8),
            nn.Flatten(),
        )
        self.ponder = nn.Sequential(nn.Linear(256, 256), nn.SiLU(), nn.Linear(256, 256))
        self.head = nn.Linear(256, sum(self.counts))
        self.to(memory_format=torch.channels_last)

    def forward(self, pictures: Tensor) -> Tensor:
        """(batch, outputs), which `counts` splits: a category's logits, or what `number_of` takes."""
        return self._outputs(self._cells(pictures))

    def _cells(self, pictures: Tensor) -> Tensor:
        if self.frames:  # The first frame, and how each other differs from it.
            first = pictures[:, :1]
            seen = torch.cat([sharpened(first[:, 0]), 4 * (pictures[:, 1:] - first).flatten(1, 2)], 1)
        else:
            seen = sharpened(pictures)
        return self.body[:-2](self.gather(pad_to(2 * seen, 2 * self.architecture.patch)))

    def _outputs(self, cells: Tensor) -> Tensor:
        seen = self.body[-2:](cells)
        if not self.causal.numbers:
            return self.head(seen + self.ponder(seen)).float()
        pondered = seen + self.ponder(seen)
        with in_fp32(seen):
            return self.head(pondered.float())

    @torch.inference_mode()
    def look(self, pictures: Pixels) -> ReaderOutput:
        """A batch of any size."""
        if self.frames:
            pictures = pictures[:, evenly(pictures.shape[1], self.frames)]
        fitted, rows = fit(pictures, self.size), []
        for start in range(0, len(fitted), AT_ONCE):
            cells = self._cells(to_tensor(fitted[start : start + AT_ONCE], self.head.weight.device))
            rows.append(torch.cat([self._outputs(cells), normalise(cells).mean((2, 3))], 1).cpu().double().numpy())
        outputs = np.concatenate(rows)
        if not np.isfinite(outputs).all():
            raise InputError("The reader's output is not finite. Its weights are damaged.")
        *parts, features = np.split(outputs, np.cumsum(self.counts), 1)
        found, numbers = dict(zip(self.causal.names, parts, strict=True)), {}
        for name, number in self.causal.numbers.items():
            value, error = (part.numpy() for part in number_of(torch.from_numpy(found.pop(name))))
            error = error * number.span / 2 * self.widening.get(name, 1)
            numbers[name] = Estimates(number.unscaled(value), error, number.span)
        return ReaderOutput({name: _softmax(logits) for name, logits in found.items()}, features, numbers)

    def read(self, picture: Pixels, given: Mapping[str, Any] | None = None) -> Reading:
        return interpret(self.causal, self.look(picture[None]), dict(given or {}))

    def save(self, folder: Path, half: bool) -> None:
        spec = ReaderSpec(architecture=self.architecture, size=self.size, frames=self.frames, widening=self.widening)
        save_network(folder, self, spec, half)

    @staticmethod
    def load(folder: Path, causal: CausalModel, device: torch.device) -> "Reader":
        with stored_network(folder, ReaderSpec) as (spec, weights):
            reader = Reader(spec.architecture, spec.size, causal, spec.frames)
            reader.load_state_dict(weights)
        reader.widening = spec.widening
        return reader.to(device).eval()


def number_of(outputs: Tensor) -> tuple[Tensor, Tensor]:
    """A number and its expected absolute error, with its range as -1 to 1, from its (batch, 2) outputs."""
    return NUMBER_GAIN * outputs[:, 0], 0.1 * F.softplus(outputs[:, 1]) + 1e-4


def _softmax(logits: NDArray[np.float64]) -> NDArray[np.float64]:
    odds = np.exp(logits - logits.max(1, keepdims=True))
    return odds / odds.sum(1, keepdims=True)
