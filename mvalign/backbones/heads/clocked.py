"""The head that draws a clip by the clock: a model of pictures edits each frame, and is told its time."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mvalign.backbones.codecs import Codec
from mvalign.backbones.heads.plain import Errors, Head, Labelled, Labeller, Truth
from mvalign.backbones.pocket.backbone import Pocket
from mvalign.contrasts.contrast import Pixels
from mvalign.contrasts.noise import changed_pixels
from mvalign.contrasts.pictures.scaling import Mask
from mvalign.contrasts.training_data import TrainingData
from mvalign.diffusion.tensors import flat, paired
from mvalign.networks.clips.clock import Clock
from mvalign.networks.clips.network import AT_ONCE, STILLS, change_features, with_stills
from mvalign.networks.protocol import Output, Reference

CANDIDATES, LEAST_WORTH = 4, 0.01
UNCHANGED = -2.0
"""A frame whose log odds of changing are lower keeps every bit."""
MOST_REFINED = 0.2
"""A palette takes time for each pixel. Where more of them change, the colours stay as they were regressed."""


@dataclass(frozen=True)
class ClockedHead(Head):
    pocket: Pocket
    clock: Clock
    counts: Sequence[int]

    @property
    def inner(self) -> Head:
        assert self.pocket.head
        return self.pocket.head

    def layers(self) -> dict[str, nn.Module]:
        return {"pocket": self.pocket.network, "clock": self.clock}

    def labeller(self, data: TrainingData) -> Labeller:
        return partial(_one_moment, self.inner.labeller(data), data.tolerance)

    def errors(self, output: Output, truth: Truth, area_power: float) -> Errors:
        """Those of the model of pictures, on one frame of each clip."""
        times, labels = truth.labels
        latent = truth.reference.latent
        drawn, reference, changes = self._drawn(latent[:, :STILLS], latent[:, STILLS], times, *flat(output.features))
        frame = Truth(truth.clean[:, :, STILLS], truth.changed[:, 0], labels, reference)
        any_change = frame.changed.flatten(1).amax(1).repeat_interleave(2)
        entropy = F.binary_cross_entropy_with_logits(changes, any_change, reduction="none")
        return self.inner.errors(paired(drawn), frame, area_power) | {"frame_changes": (0.1, paired(entropy))}

    def inputs(self, pictures: Pixels) -> Pixels:
        return np.stack([with_stills(clip, range(len(clip))) for clip in pictures])

    def render(self, output: Output, latent: Tensor, pictures: Pixels, codec: Codec, raw: bool) -> tuple[Pixels, Mask]:
        edits = np.empty_like(pictures)
        masks = np.empty(pictures.shape[:-1], bool)
        for index, (clip, factual, target) in enumerate(zip(latent, *output.features, strict=True)):
            for start in range(0, pictures.shape[1], AT_ONCE):
                part = np.s_[index, start : start + AT_ONCE]
                frames = clip[STILLS + start : STILLS + start + AT_ONCE]
                times = start + torch.arange(len(frames), device=clip.device)
                drawn, reference, changes = self._drawn(clip[None, :STILLS], frames, times, factual[None], target[None])
                assert drawn.mask is not None
                if (drawn.mask > 0).float().mean() <= MOST_REFINED:
                    drawn = self.inner.refine(drawn, reference)
                edits[part], masks[part] = self.inner.render(drawn, frames, pictures[part], codec, raw)
                masks[part][(changes < UNCHANGED).cpu().numpy()] = False
        return edits, masks

    def _drawn(
        self, stills: Tensor, frames: Tensor, times: Tensor, factual: Tensor, target: Tensor
    ) -> tuple[Output, Reference, Tensor]:
        """The twin's one pass, and the logits that each frame changes."""
        hints, changes = self.clock(stills, times, change_features(factual, target, self.counts))
        factual, target = (condition[:, :-1].expand(len(frames), -1) for condition in (factual, target))
        reference = Reference(frames, factual, torch.ones_like(times, dtype=torch.bool))
        last = torch.full_like(times, len(self.pocket.schedule) - 1)
        return self.pocket.network(torch.zeros_like(frames), last, target, reference, hints), reference, changes


def _one_moment(
    inner: Labeller | None, tolerance: int, clips: Sequence[Pixels], random: np.random.Generator
) -> Labelled:
    """Among a few, a frame is chosen by how much of it changes, as a clip's score weighs it."""
    times = random.integers(len(clips[0]), size=CANDIDATES)
    worth = changed_pixels([clip[times] for clip in clips], tolerance).mean((1, 2)) + LEAST_WORTH
    time = int(random.choice(times, p=worth / worth.sum()))
    pictures = np.stack([with_stills(clip, [time]) for clip in clips])
    frames = list(pictures[:, STILLS])
    frame = inner(frames, random) if inner else Labelled.of(frames, tolerance)
    return Labelled(pictures, frame.changed[None], (np.array([time, time]), frame.labels if inner else ()))
