"""Training a reader: a cross-entropy for each category, and an absolute error for each number."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from mvalign.config import SMALL_SIDE, ReaderArchitecture, ReaderConfig, patch_for
from mvalign.contrasts.contrast import World
from mvalign.contrasts.training_data import TrainingData
from mvalign.diffusion.tensors import sent
from mvalign.networks.muon import Muon
from mvalign.networks.pixels import to_tensor
from mvalign.networks.readers import Readout
from mvalign.reading.reader import MOST_FRAMES, Reader, ReaderSpec, number_of
from mvalign.training.loop import Term
from mvalign.training.pairs import Pairs
from mvalign.training.reader_examples import ReaderExamples

VALIDATION_CONTRASTS = 128
NUMBER_WEIGHT, SPREAD_WEIGHT = 8, 0.1
VOTING_CHANNELS = 32, 64


class ReaderTask:
    name = "reader"
    accumulation = 1

    def __init__(
        self,
        data: TrainingData,
        config: ReaderConfig,
        seed: int,
        device: torch.device,
        processes: int = 1,
        *,
        new_backdrops: bool = False,
    ) -> None:
        size = data.size_within(SMALL_SIDE)
        usual = ReaderArchitecture(patch_for(size))
        architecture = config.architecture or (replace(usual, channels=VOTING_CHANNELS) if config.voting else usual)
        frames = data.timing and min(data.timing.frames, MOST_FRAMES)
        spec = ReaderSpec(architecture=architecture, size=size, frames=frames, voting=config.voting)
        self.reader = Reader(spec, data.train.causal)
        self.network = self.reader.network.to(device)
        self.data, self.config, self.device = data.at(size, frames), config, device
        self.batch, self.settings = config.batch, config.optimizer
        self.pairs = Pairs(self.data.train, seed, config.batch * processes)
        self.examples = ReaderExamples(self.data, config, architecture.patch, new_backdrops)

    def optimizer(self) -> torch.optim.Optimizer:
        return Muon(self.network, self.settings)

    def terms(self, network: Any, step: int, places: range) -> dict[str, Term]:
        pairs = [self.pairs(step, place) for place in places]
        pictures, changed, shifts = map(np.stack, zip(*map(self.examples, pairs), strict=True))
        inputs = [to_tensor(pictures, self.device).flatten(0, 1)]
        if self.config.voting:
            inputs.append(self._for_both_worlds(shifts))
        seen = network(*inputs)
        truths = self._truths([world for pair in pairs for world in pair.worlds])
        total = 2 * self.pairs.total
        terms = {"reading": Term(1.0, self._errors(seen.outputs, truths).mean(1), total)}
        if self.config.voting:
            for name, (weight, values) in self._on_the_change(seen, truths, self._for_both_worlds(changed)).items():
                terms[name] = Term(weight, values, total)
        return terms

    @torch.no_grad()
    def review(self) -> dict[str, Any]:
        source = self.data.validation
        worlds: list[World] = []
        for index in range(min(len(source), VALIDATION_CONTRASTS)):
            worlds += source[index].worlds
        if not worlds:
            return {}
        outputs = self.network(to_tensor(np.stack([world.picture for world in worlds]), self.device)).outputs
        right, off = [], []
        for found, true in zip(outputs.split(self.reader.counts, 1), self._truths(worlds), strict=True):
            if true.is_floating_point():
                off.append((number_of(found)[0] - true).abs().mean().item() / 2)
            else:
                right.append((found.argmax(1) == true).float().mean().item())
        figures: dict[str, float] = {}
        if right:
            figures |= {"accuracy": float(np.mean(right)), "worst_accuracy": min(right)}
        if off:
            figures["error_of_range"] = float(np.mean(off))
        return figures

    def _on_the_change(self, seen: Readout, truths: list[Tensor], changed: Tensor) -> dict[str, tuple[float, Tensor]]:
        """A variable in which two worlds differ shows where they differ. Those cells should be heard, and be right."""
        assert seen.votes is not None and seen.attention is not None
        cells = F.max_pool2d(changed[:, None], self.network.cell, ceil_mode=True).flatten(1)[..., None]
        shares = cells / cells.sum(1, keepdim=True).clamp(min=1)
        differs = torch.stack([true[::2] != true[1::2] for true in truths], 1).repeat_interleave(2, 0) * cells.amax(1)
        heard = (seen.attention.exp() * cells).sum(1)
        attention = -2 * (heard + 1e-3).log() - (seen.attention * shares).sum(1)
        votes = (self._errors(seen.votes, [true[:, None] for true in truths]) * shares).sum(1)
        return {"attention": (0.1, (differs * attention).sum(1)), "votes": (0.5, (differs * votes).sum(1))}

    def _truths(self, worlds: list[World]) -> list[Tensor]:
        """For each variable: a category's codes, or a number with its range as -1 to 1."""
        causal = self.reader.causal
        true = causal.worlds(np.stack([causal.encode(world.state) for world in worlds]))
        scaled = {name: number.scaled(true[name]).astype(np.float32) for name, number in causal.numbers.items()}
        return [sent(torch.from_numpy(scaled.get(name, true[name])), self.device) for name in causal.names]

    def _errors(self, outputs: Tensor, truths: list[Tensor]) -> Tensor:
        """(..., variable)"""
        errors = []
        for found, true in zip(outputs.split(self.reader.counts, -1), truths, strict=True):
            if true.is_floating_point():
                errors.append(_number_error(found, true))
            else:
                errors.append(-found.log_softmax(-1).take_along_dim(true[..., None], -1)[..., 0])
        return torch.stack(errors, -1)

    def _for_both_worlds(self, array: np.ndarray) -> Tensor:
        return sent(torch.from_numpy(array.repeat(2, 0)).float(), self.device)


def _number_error(outputs: Tensor, true: Tensor) -> Tensor:
    """The absolute error, and Laplace's likelihood for the error that the network expects. That alone would let it
    give up on the hard pictures."""
    value, expected = number_of(outputs)
    error = (value - true).abs()
    return NUMBER_WEIGHT * error + SPREAD_WEIGHT * (error.detach() / expected + expected.log())
