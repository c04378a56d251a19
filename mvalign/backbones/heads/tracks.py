"""The head that paints a clip by its tracks. In training it is shown, a little off, where the true landmarks lie."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional as F

from mvalign.backbones.codecs import Codec
from mvalign.backbones.heads.plain import Errors, Head, Labelled, Labeller, Truth
from mvalign.contrasts.contrast import Pixels, evenly
from mvalign.contrasts.pictures.scaling import Mask
from mvalign.contrasts.training_data import TrainingData
from mvalign.diffusion.tensors import flat, paired, swapped
from mvalign.networks.clips import tracker
from mvalign.networks.clips.motion import KNOTS, MotionNetwork
from mvalign.networks.clips.network import AT_ONCE, STILLS, Observed, change_features, with_stills
from mvalign.networks.clips.painter import FramePainter, Motion
from mvalign.networks.layers import pad_to
from mvalign.networks.pixels import to_pixels
from mvalign.networks.protocol import Output

UNCHANGED = 0.02
"""The least that an unchanged pixel's error weighs against a changed one's."""
SAME_THING = 0.08
"""Landmarks this near to each other are off alike."""
LEAST_ERROR = 0.002


class FrameLabels(NamedTuple):
    """Each leads with (world, frame). The level is the same in all frames."""

    times: NDArray[np.int64]
    noise: NDArray[np.float32]
    """(..., landmark, 2), standard normal."""
    level: NDArray[np.float32]
    """How far the landmarks are off, as a share of the way that they moved."""


@dataclass(frozen=True)
class Excerpts:
    """A few frames of both worlds, from all over the clip."""

    frames: int
    landmarks: int
    tolerance: int = 0

    def __call__(self, clips: Sequence[Pixels], random: np.random.Generator) -> Labelled:
        times = ((np.arange(self.frames) + random.random(self.frames)) * len(clips[0]) / self.frames).astype(int)
        noise = random.standard_normal((2, self.frames, self.landmarks, 2), np.float32)
        level = np.exp(random.uniform(-5, -1, (2, 1))).astype(np.float32)
        pair = Labelled.of([with_stills(clip, times) for clip in clips], self.tolerance)
        return pair._replace(labels=FrameLabels(np.stack([times, times]), noise, level))


@dataclass(frozen=True)
class TracksHead(Head):
    painter: FramePainter
    motion: MotionNetwork
    excerpts: Excerpts

    def layers(self) -> dict[str, nn.Module]:
        return {"painter": self.painter}

    def labeller(self, data: TrainingData) -> Labeller:
        return replace(self.excerpts, tolerance=data.tolerance)

    def errors(self, output: Output, truth: Truth, area_power: float) -> Errors:
        seen: Observed = flat(output.features)
        latent = truth.reference.latent
        stills, frames = latent[:, :STILLS], latent[:, STILLS:]
        factual = seen.landmarks[:, 1:]
        target, errors = _jittered(factual, flat(swapped(paired(factual))), truth.labels)
        motion = Motion(seen.landmarks[:, :1].expand_as(factual), factual, target, errors)
        change = change_features(seen.factual, seen.target, self.motion.counts)
        drawn, mask = self.painter(stills, frames, truth.labels.times, change, motion)

        true = flat(truth.clean)[:, STILLS:]
        changed = truth.changed[:, 0, STILLS:, None].repeat_interleave(2, 0)
        weights = changed.maximum(mask.detach().sigmoid() + UNCHANGED)
        squares = ((drawn - true).square() * weights).flatten(1).mean(1)
        entropy = F.binary_cross_entropy_with_logits(mask, changed, reduction="none").flatten(1).mean(1)

        attention = seen.attention[:, 1:].flatten(0, 1)
        evidence = self._evidence(stills, frames)
        of_frames = {
            "stray": (0.05, tracker.stray_error(attention, evidence)),
            "coverage": (0.05, tracker.coverage_error(attention, evidence)),
            "spread": (0.5, tracker.spread_error(attention, factual.flatten(0, 1))),
        }
        terms = {"picture": (10.0, (squares + 1e-6).sqrt()), "mask": (1.0, (entropy + 1e-3).sqrt())}
        terms |= {name: (weight, values.view(len(frames), -1).mean(1)) for name, (weight, values) in of_frames.items()}
        return paired(terms)

    def inputs(self, pictures: Pixels) -> Pixels:
        return np.stack([with_stills(clip, np.arange(len(clip))) for clip in pictures])

    def render(self, output: Output, latent: Tensor, pictures: Pixels, codec: Codec, raw: bool) -> tuple[Pixels, Mask]:
        seen: Observed = output.features
        motion, parted = self._predicted(seen)
        change = change_features(seen.factual, seen.target, self.motion.counts)
        edits = np.empty_like(pictures)
        masks = np.empty(pictures.shape[:-1], bool)
        times = torch.arange(pictures.shape[1], device=latent.device)[None]
        for clip in range(len(pictures)):
            for start in range(0, pictures.shape[1], AT_ONCE):
                row, part = np.s_[clip : clip + 1], np.s_[start : start + AT_ONCE]
                frames, moves = latent[row, STILLS:][:, part], Motion(*(one[row, part] for one in motion))
                drawn, mask = self.painter(latent[row, :STILLS], frames, times[:, part], change[row], moves)
                edits[row, part] = to_pixels(drawn)
                masks[row, part] = (mask[:, :, 0] > 0).cpu().numpy()
        return edits, masks & parted[..., None, None].cpu().numpy()

    def _predicted(self, seen: Observed) -> tuple[Motion, Tensor]:
        """With whether the change has had an effect by each frame."""
        factual = seen.landmarks[:, 1:]
        first = seen.landmarks[:, :1].expand_as(factual)
        frames = factual.shape[1]
        knots = evenly(frames, KNOTS)
        shift, errors, _, logits = self.motion(factual[:, knots], seen.factual, seen.target)
        between = np.stack([np.interp(np.arange(frames), knots, one) for one in np.eye(len(knots))], 1)
        shift, errors = (torch.einsum("tk,bk...->bt...", factual.new_tensor(between), one) for one in (shift, errors))
        target = factual + shift
        target[..., 2].clamp_(0, 1)
        parted = (logits > 0).cumsum(1) > 0
        return Motion(first, factual, target, errors), parted[:, np.searchsorted(knots, np.arange(frames))]

    def _evidence(self, stills: Tensor, frames: Tensor) -> Tensor:
        """(batch x frame, y, x): how likely each cell is to show a moving thing. It is then unlike the stills."""
        unlike = (frames[:, :, None] - stills[:, None]).abs().amax(3).flatten(0, 1)
        cells = F.avg_pool2d(pad_to((3 * unlike - 0.2).clamp(0, 1), 2 * self.painter.patch), self.painter.patch)
        return cells.mean(1).square()


def _jittered(factual: Tensor, target: Tensor, labels: FrameLabels) -> tuple[Tensor, Tensor]:
    """The landmarks as the motion network might predict them, and their errors. So the painter learns when to blur."""
    with torch.no_grad():
        places = target[..., :2]
        errors = labels.level[..., None] * ((places - factual[..., :2]).norm(dim=-1).clamp(max=0.2) + LEAST_ERROR)
        alike = (-(places[..., None, :] - places[..., None, :, :]).square().sum(-1) / (2 * SAME_THING**2)).exp()
        noise = errors[..., None] * (F.normalize(alike, dim=-1) @ labels.noise)
    return target + F.pad(noise, (0, 1)), errors
