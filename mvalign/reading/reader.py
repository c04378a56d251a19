"""The reader tells the state that a picture shows. It is a network of its own, so it serves every backbone."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn import functional as F

from mvalign.causal import CausalModel
from mvalign.config import ReaderArchitecture, Section
from mvalign.contrasts.contrast import Pixels, evenly
from mvalign.contrasts.pictures import fit
from mvalign.errors import InputError
from mvalign.networks.layers import normalise
from mvalign.networks.pixels import to_tensor
from mvalign.networks.readers import PoolingNetwork, VotingNetwork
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
    voting: bool = False
    widening: dict[str, PositiveFloat] = {}  # noqa: RUF012
    """By how much the error of each number was larger on held-out pictures than the network expects."""


class Reader:
    def __init__(self, spec: ReaderSpec, causal: CausalModel) -> None:
        self.spec, self.causal = spec, causal
        self.size, self.frames = spec.size, spec.frames
        self.counts = [len(variable.values) or 2 for variable in causal.variables.values()]
        """Of each variable's outputs: a category's logits, or what `number_of` takes."""
        self.network: PoolingNetwork | VotingNetwork
        if spec.voting:
            self.network = VotingNetwork(spec.architecture, spec.frames or 1, self.counts)
        else:
            exact = bool(causal.numbers)
            self.network = PoolingNetwork(spec.architecture, spec.size, spec.frames or 1, self.counts, exact)

    @torch.inference_mode()
    def look(self, pictures: Pixels) -> ReaderOutput:
        """A batch of any size."""
        if self.frames:
            pictures = pictures[:, evenly(pictures.shape[1], self.frames)]
        fitted, rows = fit(pictures, self.size), []
        for start in range(0, len(fitted), AT_ONCE):
            seen = self.network(to_tensor(fitted[start : start + AT_ONCE], self.network.head.weight.device))
            rows.append(torch.cat([seen.outputs, normalise(seen.cells).mean((2, 3))], 1).cpu().double().numpy())
        outputs = np.concatenate(rows)
        if not np.isfinite(outputs).all():
            raise InputError("The reader's output is not finite. Its weights are damaged.")
        *parts, features = np.split(outputs, np.cumsum(self.counts), 1)
        found, numbers = dict(zip(self.causal.names, parts, strict=True)), {}
        for name, number in self.causal.numbers.items():
            value, error = (part.numpy() for part in number_of(torch.from_numpy(found.pop(name))))
            error = error * number.span / 2 * self.spec.widening.get(name, 1)
            numbers[name] = Estimates(number.unscaled(value), error, number.span)
        return ReaderOutput({name: _softmax(logits) for name, logits in found.items()}, features, numbers)

    def read(self, picture: Pixels, given: Mapping[str, Any] | None = None) -> Reading:
        return interpret(self.causal, self.look(picture[None]), dict(given or {}))

    def save(self, folder: Path, half: bool) -> None:
        save_network(folder, self.network, self.spec, half)

    @staticmethod
    def load(folder: Path, causal: CausalModel, device: torch.device) -> "Reader":
        with stored_network(folder, ReaderSpec) as (spec, weights):
            reader = Reader(spec, causal)
            reader.network.load_state_dict(weights)
        reader.network.to(device).eval()
        return reader


def number_of(outputs: Tensor) -> tuple[Tensor, Tensor]:
    """A number and its expected absolute error, with its range as -1 to 1, from its (..., 2) outputs."""
    return NUMBER_GAIN * outputs[..., 0], 0.1 * F.softplus(outputs[..., 1]) + 1e-4


def _softmax(logits: NDArray[np.float64]) -> NDArray[np.float64]:
    odds = np.exp(logits - logits.max(1, keepdims=True))
    return odds / odds.sum(1, keepdims=True)
