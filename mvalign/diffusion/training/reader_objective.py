"""Training a reader: a cross-entropy for each variable."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from mvalign.contrasts.contrast import Pixels, World
from mvalign.diffusion.config import SMALL_SIDE, ReaderArchitecture, ReaderConfig, patch_for
from mvalign.diffusion.data import TrainingData
from mvalign.diffusion.editing.reader import Reader
from mvalign.diffusion.muon import Muon
from mvalign.diffusion.tensors import Term, to_tensor
from mvalign.diffusion.training.batches import Pairs
from mvalign.diffusion.training.degradation import degraded

VALIDATION_CONTRASTS = 128


class ReaderTask:
    name = "reader"
    accumulation = 1

    def __init__(
        self, data: TrainingData, config: ReaderConfig, seed: int, device: torch.device, processes: int = 1
    ) -> None:
        size = data.size_within(SMALL_SIDE)
        architecture = config.architecture or ReaderArchitecture(patch_for(size))
        self.network = Reader(architecture, size, data.train.causal).to(device)
        self.data, self.config, self.device = data.at(size), config, device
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
        errors = [F.cross_entropy(*answer, reduction="sum") for answer in self._answers(network, pictures, worlds)]
        return {"reading": Term(1.0, torch.stack(errors).mean(), 2 * self.pairs.total)}

    @torch.no_grad()
    def review(self) -> dict[str, Any]:
        source = self.data.validation
        worlds: list[World] = []
        for index in range(min(len(source), VALIDATION_CONTRASTS)):
            worlds += source[index].worlds
        if not worlds:
            return {}
        answers = self._answers(self.network, [world.picture for world in worlds], worlds)
        right = [(logits.argmax(1) == codes).float().mean().item() for logits, codes in answers]
        return {"accuracy": float(np.mean(right)), "worst_accuracy": min(right)}

    def _answers(self, network: Any, pictures: list[Pixels], worlds: list[World]) -> list[tuple[Tensor, Tensor]]:
        """For each variable, the logits and the true codes."""
        codes = torch.from_numpy(np.stack([self.network.causal.encode(world.state) for world in worlds]))
        logits = network(to_tensor(np.stack(pictures), self.device))
        return list(zip(logits.split(self.network.counts, 1), codes.to(self.device).T, strict=True))
