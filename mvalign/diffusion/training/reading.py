"""Training the reader."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from mvalign.contrasts.contrast import Pixels, World
from mvalign.diffusion.backbone import to_tensor
from mvalign.diffusion.reader import Reader
from mvalign.diffusion.training.batches import Pairs
from mvalign.diffusion.training.config import ReaderConfig
from mvalign.diffusion.training.data import TrainingData
from mvalign.diffusion.training.degradation import degraded
from mvalign.diffusion.training.muon import Muon

VALIDATION_CONTRASTS = 128


class Reading:
    """The reader's `Task`: a cross-entropy for each variable."""

    name = "reader"
    accumulation = 1

    def __init__(self, reader: Reader, data: TrainingData, config: ReaderConfig, seed: int, processes: int = 1) -> None:
        self.network, self.data, self.config = reader, data, config
        self.batch, self.settings, self.weights = config.batch, config.optimizer, {"reading": 1.0}
        self.pairs = Pairs(data.train, seed, config.batch * processes)

    def optimizer(self) -> torch.optim.Optimizer:
        return Muon(self.network, self.settings)

    def terms(self, network: Any, step: int, places: range) -> dict[str, Tensor]:
        pairs = [self.pairs(step, place) for place in places]
        pictures = [
            degraded(world.picture, pair.random) if pair.random.random() < self.config.degraded else world.picture
            for pair in pairs
            for world in pair.worlds
        ]
        judged = self._judged(network, pictures, [world for pair in pairs for world in pair.worlds])
        total = torch.stack([F.cross_entropy(logits, codes, reduction="sum") for logits, codes in judged]).mean()
        return {"reading": total / (2 * self.pairs.total)}

    @torch.no_grad()
    def review(self) -> dict[str, Any]:
        source = self.data.validation
        worlds = [world for index in range(min(len(source), VALIDATION_CONTRASTS)) for world in source[index].worlds]
        if not worlds:
            return {}
        judged = self._judged(self.network, [world.picture for world in worlds], worlds)
        right = [(logits.argmax(1) == codes).float().mean().item() for logits, codes in judged]
        return {"accuracy": float(np.mean(right)), "worst_accuracy": min(right)}

    def _judged(self, network: Any, pictures: list[Pixels], worlds: list[World]) -> list[tuple[Tensor, Tensor]]:
        """For each variable, the logits and the true codes."""
        device = self.network.head.weight.device
        codes = torch.from_numpy(np.stack([self.network.causal.encode(world.state) for world in worlds])).to(device)
        logits = network(to_tensor(np.stack(pictures), device))
        return list(zip(logits.split(self.network.counts, 1), codes.T, strict=True))
