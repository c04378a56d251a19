"""Training the motion network of clips, on the tracks that the finished tracker finds."""

import itertools
import math
import time
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from mvalign.config import OptimizerConfig
from mvalign.contrasts.clips.stills import have_parted
from mvalign.contrasts.contrast import ContrastSource, World, evenly, spread
from mvalign.contrasts.prompt import Prompt
from mvalign.contrasts.training_data import ENDLESS
from mvalign.diffusion.tensors import flat, swapped
from mvalign.networks.clips.motion import KNOTS
from mvalign.networks.clips.network import ClipNetwork
from mvalign.networks.muon import Muon
from mvalign.training.editor_task import EditorTask
from mvalign.training.loop import Term

MOST_FRAMES = 200_000
"""That are tracked."""
FEWEST_PAIRS = 32
VALIDATION_CONTRASTS = 128
ESTIMATED = 0.5
"""The share of the edits whose factual numbers it has to read for itself."""
EARLY_WEIGHT = 8
"""Against a frame just after the first effect, which differs little, one before it weighs so much."""
MEAN_DISTANCE = 1.25
"""Of a standard normal point in the plane."""


class Tracks(NamedTuple):
    """Each leads with (pair, world)."""

    landmarks: Tensor
    conditions: Tensor
    parted: Tensor
    """For each knot, 1 if the worlds have differed by then."""


class MotionTask:
    name = "motion"
    batch = 32
    accumulation = 1
    settings = OptimizerConfig(lr=2e-3, matrix_lr=0.01, weight_decay=0.1)

    def __init__(self, editor: EditorTask, processes: int, most: int, deadline: float) -> None:
        """It tracks at `most` so many contrasts, and no more once the monotonic clock is past the `deadline`."""
        backbone, data = editor.backbone, editor.data
        assert backbone.motion and backbone.clips
        self.editor = editor
        self.network = backbone.motion
        self.seed = editor.config.seed
        self.pairs = self.batch * processes
        knots = evenly(backbone.clips.frames, KNOTS)
        most = min(most, MOST_FRAMES // (2 * len(knots)))
        training = self._tracks(itertools.islice(_distinct(data.train, self.seed), most), knots, deadline)
        assert training
        self.training = training
        self.validation = self._tracks(spread(data.validation, VALIDATION_CONTRASTS), knots)
        self.network.standardise_by(flat(training.landmarks))

    def optimizer(self) -> torch.optim.Optimizer:
        return Muon(self.network, self.settings)

    def terms(self, network: Any, step: int, places: range) -> dict[str, Term]:
        random = np.random.default_rng([self.seed, step])
        chosen = random.integers(len(self.training.landmarks), size=self.pairs)[places]
        estimated = torch.from_numpy(random.random((self.pairs, 2))[places] < ESTIMATED)
        tracks = Tracks(*(part[chosen] for part in self.training))
        factual = tracks.conditions.clone()
        factual[..., -1] = estimated
        errors = _errors(network, tracks, factual)
        del errors["widening"]
        return {name: Term(1.0, values, 2 * self.pairs) for name, values in errors.items()}

    def review(self) -> dict[str, Any]:
        """Only its previews show the whole edit: in the editor's, nothing moves yet."""
        return self._held_out_errors() | {"preview": self.editor.preview()}

    @torch.no_grad()
    def _held_out_errors(self) -> dict[str, Any]:
        if not self.validation:
            return {}
        errors = _errors(self.network, self.validation, self.validation.conditions)
        return {name: values.mean().item() for name, values in errors.items()}

    def calibrate(self) -> None:
        """Its errors are larger on unseen clips than it has learned to expect."""
        self.network.widening.fill_(self._held_out_errors().get("widening", 1))

    @torch.no_grad()
    def _tracks(
        self, contrasts: Iterable[tuple[World, ...]], knots: np.ndarray, deadline: float = math.inf
    ) -> Tracks | None:
        """None if there is no pair."""
        backbone, found = self.editor.backbone, []
        for worlds in contrasts:
            if len(worlds) == 2:
                clips = np.stack([world.picture for world in worlds])
                landmarks, _ = cast(ClipNetwork, backbone.network).track(backbone.encode(clips[:, knots]))
                conditions = backbone.condition([Prompt.of(world) for world in worlds])
                parted = have_parted(clips[0], clips[1], self.editor.data.tolerance)[knots]
                found.append((landmarks, conditions, landmarks.new_tensor(parted).expand(2, -1)))
            if len(found) >= FEWEST_PAIRS and time.monotonic() > deadline:
                break
        return Tracks(*map(torch.stack, zip(*found, strict=True))) if found else None


def _distinct(source: ContrastSource, seed: int) -> Iterator[tuple[World, ...]]:
    """Each pair once. A simulator draws ahead, so its own come in order, and it may repeat them."""
    seen = set()
    for index in range(ENDLESS) if len(source) >= ENDLESS else np.random.default_rng(seed).permutation(len(source)):
        contrast = source[int(index)]
        if len(contrast.worlds) > 1 and contrast.id not in seen:
            seen.add(contrast.id)
            yield contrast.worlds[:2]


def _errors(network: Any, tracks: Tracks, factual: Tensor) -> dict[str, Tensor]:
    """Of each world's tracks, as predicted from the other's. A place counts as far as its landmark is present."""
    before, after = flat(tracks.landmarks), flat(swapped(tracks.landmarks))
    shift, expected, read, logits = network(before, flat(factual), flat(swapped(tracks.conditions)))
    parted = flat(tracks.parted)
    entropy = F.binary_cross_entropy_with_logits(
        logits, parted, EARLY_WEIGHT + (1 - EARLY_WEIGHT) * parted, reduction="none"
    )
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
        "parted": 0.2 * entropy.mean(1),
        "widening": (present * ratio).sum((1, 2)) / (present.sum((1, 2)) + 1e-6),
    }
