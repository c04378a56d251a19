"""Training a reader: a cross-entropy for each category, and an absolute error for each number."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from mvalign.config import SMALL_SIDE, ReaderArchitecture, ReaderConfig, patch_for
from mvalign.contrasts.contrast import Pixels, World
from mvalign.contrasts.training_data import TrainingData
from mvalign.networks.muon import Muon
from mvalign.networks.pixels import to_tensor
from mvalign.reading.reader import MOST_FRAMES, Reader, number_of
from mvalign.training.degradation import degraded
from mvalign.training.loop import Term
from mvalign.training.pairs import Pairs

VALIDATION_CONTRASTS = 128
NUMBER_WEIGHT, SPREAD_WEIGHT = 8, 0.1
Answers = list[tuple[Tensor, Tensor]]
"""For each variable, the network's outputs and the truth."""


class ReaderTask:
    name = "reader"
    accumulation = 1

    def __init__(
        self, data: TrainingData, config: ReaderConfig, seed: int, device: torch.device, processes: int = 1
    ) -> None:
        size = data.size_within(SMALL_SIDE)
        architecture = config.architecture or ReaderArchitecture(patch_for(size))
        frames = data.timing and min(data.timing.frames, MOST_FRAMES)
        self.network = Reader(architecture, size, data.train.causal, frames).to(device)
        self.data, self.config, self.device = data.at(size, frames), config, device
        self.batch, self.settings = config.batch, config.optimizer
        self.pairs = Pairs(self.data.train, seed, config.batch * processes)

    def optimizer(self) -> torch.optim.Optimizer:
        return Muon(self.network, self.settings)

    def terms(self, network: Any, step: int, places: range) -> dict[str, Term]:
        pictures, worlds = [], []
        for place in places:
            pair = self.pairs(step, place)
            for world in pair.worlds:
                worlds.append(world)
                if pair.random.random() < self.config.degraded:
                    pictures.append(degraded(world.picture, pair.random))
                else:
                    pictures.append(world.picture)
        categories, numbers = self._answers(network, pictures, worlds)
        errors = [F.cross_entropy(*answer, reduction="sum") for answer in categories]
        errors += [_number_error(*answer) for answer in numbers]
        return {"reading": Term(1.0, torch.stack(errors).mean(), 2 * self.pairs.total)}

    @torch.no_grad()
    def review(self) -> dict[str, Any]:
        source = self.data.validation
        worlds: list[World] = []
        for index in range(min(len(source), VALIDATION_CONTRASTS)):
            worlds += source[index].worlds
        if not worlds:
            return {}
        categories, numbers = self._answers(self.network, [world.picture for world in worlds], worlds)
        right = [(logits.argmax(1) == codes).float().mean().item() for logits, codes in categories]
        off = [(number_of(outputs)[0] - true).abs().mean().item() / 2 for outputs, true in numbers]
        figures: dict[str, float] = {}
        if right:
            figures |= {"accuracy": float(np.mean(right)), "worst_accuracy": min(right)}
        if off:
            figures["error_of_range"] = float(np.mean(off))
        return figures

    def _answers(self, network: Any, pictures: list[Pixels], worlds: list[World]) -> tuple[Answers, Answers]:
        """Of the categories, and of the numbers."""
        causal, categories, numbers = self.network.causal, [], []
        true = causal.worlds(np.stack([causal.encode(world.state) for world in worlds]))
        outputs = network(to_tensor(np.stack(pictures), self.device)).split(self.network.counts, 1)
        for name, found in zip(causal.names, outputs, strict=True):
            if name in causal.numbers:
                scaled = causal.numbers[name].scaled(true[name]).astype(np.float32)
                numbers.append((found, torch.from_numpy(scaled).to(self.device)))
            else:
                categories.append((found, torch.from_numpy(true[name]).to(self.device)))
        return categories, numbers


def _number_error(outputs: Tensor, true: Tensor) -> Tensor:
    """The absolute error, and Laplace's likelihood for the error that the network expects. That alone would let it
    give up on the hard pictures."""
    value, expected = number_of(outputs)
    error = (value - true).abs()
    return (NUMBER_WEIGHT * error + SPREAD_WEIGHT * (error.detach() / expected + expected.log())).sum()
