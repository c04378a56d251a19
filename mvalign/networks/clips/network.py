"""The network of clips: it finds the landmarks of each frame, and says what the edit asks for."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from mvalign.contrasts.clips.stills import background
from mvalign.contrasts.contrast import Pixels
from mvalign.networks.clips.config import ClipSpec
from mvalign.networks.clips.tracker import Tracker
from mvalign.networks.conditions import NUMBER_FEATURES, state_features
from mvalign.networks.layers import pad_to
from mvalign.networks.protocol import Output, Reference

BACKGROUND, LAST, FIRST = range(3)
STILLS = 3
"""A latent is (batch, frame, 3, y, x). It starts with these three pictures of its clip, before the frames to edit."""
AT_ONCE = 32


class Observed(NamedTuple):
    """Of the first frame and then of those to edit, but for the conditions."""

    landmarks: Tensor
    """(batch, frame, landmark, 3)"""
    attention: Tensor
    """(batch, frame, landmark, y, x)"""
    factual: Tensor
    target: Tensor


class ClipNetwork(nn.Module):
    def __init__(self, spec: ClipSpec) -> None:
        super().__init__()
        self.patch = spec.architecture.patch
        self.tracker = Tracker(spec.architecture.landmarks, self.patch)

    def forward(self, noisy: Tensor, t: Tensor, condition: Tensor, reference: Reference) -> Output:
        """It reads no noise and draws no latent: all that it finds is in its features."""
        landmarks, attention = self.track(reference.latent[:, FIRST:])
        return Output(reference.latent, features=Observed(landmarks, attention, reference.condition, condition))

    def track(self, clips: Tensor) -> tuple[Tensor, Tensor]:
        found = [self.tracker(pad_to(part, 2 * self.patch)) for part in clips.flatten(0, 1).split(AT_ONCE)]
        landmarks, attention = (torch.cat(parts).unflatten(0, clips.shape[:2]) for parts in zip(*found, strict=True))
        return landmarks, attention


class Untracked(nn.Module):
    """For a head that draws by the clock, and needs only the conditions."""

    def forward(self, noisy: Tensor, t: Tensor, condition: Tensor, reference: Reference) -> Output:
        return Output(reference.latent, features=(reference.condition, condition))


def with_stills(clip: Pixels, times: Iterable[int]) -> Pixels:
    return np.concatenate([background(clip)[None], clip[np.array([len(clip) - 1, 0, *times])]])


def change_features(factual: Tensor, target: Tensor, counts: Sequence[int]) -> Tensor:
    """Of two conditions of `EstimatedVariables`: each state, their difference, and whether the first was read."""
    before, after = (torch.cat(state_features(one[:, :-1], counts), 1) for one in (factual, target))
    return torch.cat([before, after, (4 * (after - before)).tanh(), factual[:, -1:]], 1)


def change_width(counts: Sequence[int], numbers: int) -> int:
    return 3 * (sum(counts) + NUMBER_FEATURES * numbers) + 1
