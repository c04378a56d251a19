"""The reader tells the state that a picture shows. It is a network of its own, so it serves every backbone."""

import heapq
import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import PositiveInt
from torch import Tensor, nn

from mvalign.causal import CausalModel, State
from mvalign.contrasts.contrast import Pixels
from mvalign.contrasts.pictures import fit
from mvalign.diffusion.config import ReaderArchitecture, Section
from mvalign.diffusion.layers import AttentionPool, Positions, blocks, pad_to, sharpened
from mvalign.diffusion.tensors import to_tensor
from mvalign.diffusion.weights import save_network, stored_network

SEEN = 0.9
"""A value that the network gives less than this is reported as inferred."""
SET_EARLIER = 0.2
"""The odds of a value that the rules could not have produced, against one that they could."""
BEAM = 8


@dataclass(frozen=True)
class Reading:
    state: State
    confidence: dict[str, float]
    """The network's probability of each value in `state`; 1 for what was given."""

    @property
    def inferred(self) -> tuple[str, ...]:
        """The variables that the picture does not settle, and that were inferred from the rest."""
        return tuple(name for name, confidence in self.confidence.items() if confidence < SEEN)


class ReaderSpec(Section):
    """`reader/config.json`"""

    architecture: ReaderArchitecture
    size: tuple[PositiveInt, PositiveInt]


class Reader(nn.Module):
    def __init__(self, architecture: ReaderArchitecture, size: tuple[int, int], causal: CausalModel) -> None:
        super().__init__()
        self.architecture, self.size, self.causal = architecture, size, causal
        patch, (fine, coarse), depths = architecture.patch, architecture.channels, architecture.blocks
        columns, rows = (math.ceil(side / (2 * patch)) for side in size)
        self.counts = [len(variable.values) for variable in causal.variables.values()]
        self.gather = nn.Conv2d(3, fine, patch + 2, patch, 1)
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
        """(batch, values of every variable) logits; `counts` splits them."""
        seen = self.body(self.gather(pad_to(2 * sharpened(pictures), 2 * self.architecture.patch)))
        return self.head(seen + self.ponder(seen)).float()

    @torch.inference_mode()
    def read(self, picture: Pixels, given: Mapping[str, str] | None = None) -> Reading:
        logits = self(to_tensor(fit(picture, self.size)[None], self.head.weight.device))[0].cpu().double().numpy()
        beliefs = {}
        for name, part in zip(self.causal.names, np.split(logits, np.cumsum(self.counts)[:-1]), strict=True):
            beliefs[name] = _softmax(part)
        for name, value in (given or {}).items():
            beliefs[name] = [float(value == other) for other in self.causal[name].values]
        state = reconcile(self.causal, beliefs)
        return Reading(state, {name: beliefs[name][self.causal[name].codes[value]] for name, value in state.items()})

    def save(self, folder: Path, half: bool) -> None:
        save_network(folder, self, ReaderSpec(architecture=self.architecture, size=self.size), half)

    @staticmethod
    def load(folder: Path, causal: CausalModel, device: torch.device) -> "Reader":
        with stored_network(folder, ReaderSpec) as (spec, weights):
            reader = Reader(spec.architecture, spec.size, causal)
            reader.load_state_dict(weights)
        return reader.to(device).eval()


def _softmax(logits: NDArray[np.float64]) -> list[float]:
    odds = np.exp(logits - logits.max())
    return (odds / odds.sum()).tolist()


def reconcile(causal: CausalModel, beliefs: Mapping[str, list[float]]) -> State:
    """The state that best fits both the beliefs about each variable and the rules, by beam search."""
    beam: list[tuple[float, State]] = [(0.0, {})]
    for name in causal.order:
        grown, least = [], max(beliefs[name]) / 100
        for score, state in beam:
            for value, belief in zip(causal[name].values, beliefs[name], strict=True):
                if belief <= least:
                    continue
                extended, odds = state | {name: value}, score + math.log(belief)
                if not causal.chance(name, extended):
                    odds += math.log(SET_EARLIER)
                grown.append((odds, extended))
        beam = heapq.nlargest(BEAM, grown, key=lambda entry: entry[0])
    return {name: beam[0][1][name] for name in causal.names}
