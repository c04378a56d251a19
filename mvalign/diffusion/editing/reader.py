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
from mvalign.diffusion.layers import AttentionPool, Positions, blocks, normalise, pad_to, sharpened
from mvalign.diffusion.tensors import to_tensor
from mvalign.diffusion.weights import save_network, stored_network
from mvalign.errors import InputError

SEEN = 0.9
"""A value that the network gives less than this is reported as inferred."""
SET_EARLIER = 0.2
"""The odds of a value that the rules could not have produced, against one that they could."""
RULED_OUT = 0.02
"""The picture contradicts a given value that the network gives less than this."""
LEAST_CHANCE = 1e-5
"""Of a mistake. The network's certainty beyond this means nothing."""
BEAM, AT_ONCE = 8, 32


@dataclass(frozen=True)
class Reading:
    state: State
    confidence: dict[str, float]
    """The network's probability of each value in `state`; 1 for what was given."""
    notes: tuple[str, ...] = ()
    """On given values that the picture or the rules contradict."""
    familiar: bool = True
    """False for a picture that is unlike the training data. The state is then a guess."""

    @property
    def inferred(self) -> tuple[str, ...]:
        """The variables that the picture does not settle, and that were inferred from the rest."""
        return tuple(name for name, confidence in self.confidence.items() if confidence < SEEN)


@dataclass(frozen=True)
class Impressions:
    """What the network makes of a batch of pictures."""

    beliefs: dict[str, NDArray[np.float64]]
    """For each variable, (batch, values) probabilities."""
    features: NDArray[np.float64]
    """(batch, channel): the last feature map's mean."""

    @property
    def doubts(self) -> NDArray[np.float64]:
        """(batch,): the log of the chance that the likeliest value is wrong, averaged over the variables."""
        return np.mean([np.log(1 - belief.max(1) + LEAST_CHANCE) for belief in self.beliefs.values()], 0)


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
        return self._logits(self._cells(pictures))

    def _cells(self, pictures: Tensor) -> Tensor:
        return self.body[:-2](self.gather(pad_to(2 * sharpened(pictures), 2 * self.architecture.patch)))

    def _logits(self, cells: Tensor) -> Tensor:
        seen = self.body[-2:](cells)
        return self.head(seen + self.ponder(seen)).float()

    @torch.inference_mode()
    def look(self, pictures: Pixels) -> Impressions:
        """A batch of any size."""
        fitted, rows = fit(pictures, self.size), []
        for start in range(0, len(fitted), AT_ONCE):
            cells = self._cells(to_tensor(fitted[start : start + AT_ONCE], self.head.weight.device))
            rows.append(torch.cat([self._logits(cells), normalise(cells).mean((2, 3))], 1).cpu().double().numpy())
        outputs = np.concatenate(rows)
        if not np.isfinite(outputs).all():
            raise InputError("The reader's output is not finite. Its weights are damaged.")
        *logits, features = np.split(outputs, np.cumsum(self.counts), 1)
        return Impressions(dict(zip(self.causal.names, map(_softmax, logits), strict=True)), features)

    def read(self, picture: Pixels, given: Mapping[str, str] | None = None) -> Reading:
        return interpret(self.causal, self.look(picture[None]), given or {})

    def save(self, folder: Path, half: bool) -> None:
        save_network(folder, self, ReaderSpec(architecture=self.architecture, size=self.size), half)

    @staticmethod
    def load(folder: Path, causal: CausalModel, device: torch.device) -> "Reader":
        with stored_network(folder, ReaderSpec) as (spec, weights):
            reader = Reader(spec.architecture, spec.size, causal)
            reader.load_state_dict(weights)
        return reader.to(device).eval()


def _softmax(logits: NDArray[np.float64]) -> NDArray[np.float64]:
    odds = np.exp(logits - logits.max(1, keepdims=True))
    return odds / odds.sum(1, keepdims=True)


def interpret(causal: CausalModel, impression: Impressions | None, given: Mapping[str, str]) -> Reading:
    """The state of one picture. Without an impression of it, every variable must be given."""
    beliefs, notes = {}, []
    if impression:
        beliefs = {name: belief[0].tolist() for name, belief in impression.beliefs.items()}
    for name, value in given.items():
        values = causal[name].values
        if impression and beliefs[name][values.index(value)] < RULED_OUT:
            seen = values[np.argmax(beliefs[name])]
            notes.append(f"The picture looks like {name}={seen}, not the given {value}. The given value is used.")
        beliefs[name] = [float(value == other) for other in values]
    state = reconcile(causal, beliefs)
    for name, value in given.items():
        if not causal.chance(name, state):
            causes = ", ".join(f"{parent}={state[parent]}" for parent in causal[name].parents)
            where = f" where {causes}" if causes else ""
            notes.append(f"The rules would not produce the given {name}={value}{where}. It counts as set earlier.")
    confidence = {name: beliefs[name][causal[name].codes[value]] for name, value in state.items()}
    return Reading(state, confidence, tuple(notes))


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
