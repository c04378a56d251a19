"""Training the motion network of clips, on the tracks that the finished tracker finds."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from mvalign.backbones.backbone import Backbone
from mvalign.config import OptimizerConfig
from mvalign.contrasts.contrast import World, evenly, spread
from mvalign.contrasts.prompt import Prompt
from mvalign.contrasts.training_data import TrainingData
from mvalign.diffusion.tensors import flat, swapped
from mvalign.networks.clips.motion import KNOTS
from mvalign.networks.muon import Muon
from mvalign.training.loop import Term

MOST_FRAMES = 200_000
"""That are tracked."""
VALIDATION_CONTRASTS = 128
ESTIMATED = 0.5
"""The share of the edits whose factual numbers it has to read for itself."""
MEAN_DISTANCE = 1.25
"""Of a standard normal point in the plane."""


class Tracks(NamedTuple):
    """Each leads with (pair, world)."""

    landmarks: Tensor
    conditions: Tensor


class MotionTask:
    name = "motion"
    batch = 32
    accumulation = 1
    settings = OptimizerConfig(lr=2e-3, matrix_lr=0.01, weight_decay=0.1)

    def __init__(self, backbone: Backbone, data: TrainingData, seed: int, processes: int) -> None:
        assert backbone.motion and backbone.clips
        self.network = backbone.motion
        self.seed = seed
        self.pairs = self.batch * processes
        knots = evenly(backbone.clips.frames, KNOTS)
        self.training = tracks_of(backbone, spread(data.train, MOST_FRAMES // (2 * len(knots))), knots)
        self.validation = tracks_of(backbone, spread(data.validation, VALIDATION_CONTRASTS), knots)
        assert self.training
        self.network.standardise_by(flat(self.training.landmarks))

    def optimizer(self) -> torch.optim.Optimizer:
        return Muon(self.network, self.settings)

    def terms(self, network: Any, step: int, places: range) -> dict[str, Term]:
        assert self.training
        random = np.random.default_rng([self.seed, step])
        chosen = random.integers(len(self.training.landmarks), size=self.pairs)[places]
        estimated = torch.from_numpy(random.random((self.pairs, 2))[places] < ESTIMATED)
        landmarks, conditions = (part[chosen] for part in self.training)
        factual = conditions.clone()
        factual[..., -1] = estimated
        errors = _errors(network, landmarks, factual, swapped(conditions))
        del errors["widening"]
        return {name: Term(1.0, values, 2 * self.pairs) for name, values in errors.items()}

    @torch.no_grad()
    def review(self) -> dict[str, Any]:
        if not self.validation:
            return {}
        landmarks, conditions = self.validation
        errors = _errors(self.network, landmarks, conditions, swapped(conditions))
        return {name: values.mean().item() for name, values in errors.items()}

    def calibrate(self) -> None:
        """Its errors are larger on unseen clips than it has learned to expect."""
        self.network.widening.fill_(self.review().get("widening", 1))


@torch.no_grad()
def tracks_of(backbone: Backbone, contrasts: Iterable[tuple[World, ...]], knots: np.ndarray) -> Tracks | None:
    """None if there is no pair."""
    found = []
    for worlds in contrasts:
        if len(worlds) == 2:
            landmarks, _ = backbone.network.track(backbone.encode(np.stack([one.picture[knots] for one in worlds])))
            found.append((landmarks, backbone.condition([Prompt.of(world) for world in worlds])))
    return Tracks(*map(torch.stack, zip(*found, strict=True))) if found else None


def _errors(network: Any, landmarks: Tensor, factual: Tensor, target: Tensor) -> dict[str, Tensor]:
    """Of each world's tracks, as predicted from the other's. A place counts as far as its landmark is present."""
    before, after = flat(landmarks), flat(swapped(landmarks))
    shift, expected, read = network(before, flat(factual), flat(target))
    off = before + shift - after
    present = after[..., 2]
    distance = (off[..., :2].square().sum(-1) + 1e-8).sqrt()
    ratio = distance.detach() / MEAN_DISTANCE / expected
    numbers = flat(factual)[:, -1 - read.shape[1] : -1]
    return {
        "places": 50 * (present * distance).mean((1, 2)),
        "presence": 2 * off[..., 2].abs().mean((1, 2)),
        "errors": 0.02 * (present * (ratio + expected.log())).mean((1, 2)),
        "numbers": (read - numbers).abs().sum(1) / max(1, read.shape[1]),
        "widening": (present * ratio).sum((1, 2)) / (present.sum((1, 2)) + 1e-6),
    }
