"""Batches of pairs. Every choice derives from (seed, step, place in the global batch), so a run resumes exactly and
does not depend on how the batch is shared out between processes and passes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from mvalign.causal import CausalModel
from mvalign.contrasts.contrast import ContrastSource, Pixels, World
from mvalign.diffusion.backbone import Backbone, Prompt
from mvalign.diffusion.training.config import DrawConfig
from mvalign.diffusion.training.data import ENDLESS
from mvalign.diffusion.training.degradation import degraded


@dataclass(frozen=True)
class Pair:
    worlds: tuple[World, World]
    parallel: bool
    """False for two lone pictures, which teach denoising alone."""
    random: np.random.Generator


@dataclass(frozen=True)
class Pairs:
    """A source of contrasts, taken `total` pairs a step, in a new order each epoch."""

    source: ContrastSource
    seed: int
    total: int

    def __call__(self, step: int, place: int) -> Pair:
        random = np.random.default_rng([self.seed, step, place])
        epoch, position = divmod(step * self.total + place, len(self.source))
        if len(self.source) >= ENDLESS:
            index = (self.seed * 10**9 + position) % len(self.source)
        else:
            index = int(_order(self.seed, epoch, len(self.source))[position])
        worlds = self.source[index].worlds
        if len(worlds) == 1:
            return Pair((worlds[0], self.source[int(random.integers(len(self.source)))].worlds[0]), False, random)
        first, second = sorted(random.choice(len(worlds), 2, replace=False))
        return Pair((worlds[first], worlds[second]), True, random)


@lru_cache(maxsize=4)
def _order(seed: int, epoch: int, count: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(count)


@dataclass(frozen=True)
class Batch:
    """Tensors lead with (pair, world), or with (pair,) where both worlds share them."""

    pairs: Sequence[Pair]
    prompts: Sequence[Prompt]
    """Two a pair."""
    pictures: Pixels
    clean: Tensor
    seen: Tensor
    """Each world as its twin sees it."""
    condition: Tensor
    noise: Tensor
    """(pair, 1, channel, y, x)"""
    t: Tensor
    changed: Tensor
    """(pair, height, width) bool, in pixels."""
    parallel: Tensor
    twin: Tensor
    """Each world is shown the other."""


def whole(world: World) -> Prompt:
    return Prompt(world.state, world.caption)


def collate(pairs: Sequence[Pair], backbone: Backbone, causal: CausalModel, draw: DrawConfig, tolerance: int) -> Batch:
    pictures = np.stack([[world.picture for world in pair.worlds] for pair in pairs])
    clean = backbone.encode(pictures.reshape(-1, *pictures.shape[2:])).unflatten(0, (-1, 2))
    last = len(backbone.schedule) - 1
    twins, timesteps, prompts = [], [], []
    for pair in pairs:
        twin, one_step, causes_only, unconditional = pair.random.random(4)
        twins.append(backbone.twins and pair.parallel and twin < draw.twin)
        timesteps.append(last if twins[-1] and one_step < draw.twin_one_step else pair.random.integers(last + 1))
        if not twins[-1] and unconditional < draw.unconditional:
            prompts += [Prompt(), Prompt()]
        else:
            prompts += _prompts(pair, causal, causes_only < draw.causes_only, twins[-1])
    noise = np.stack([pair.random.standard_normal((1, *clean.shape[2:]), np.float32) for pair in pairs])
    changed = (np.abs(pictures[:, 0].astype(np.int16) - pictures[:, 1]) > tolerance).any(-1)
    shared = noise, np.array(timesteps), changed, np.array([pair.parallel for pair in pairs]), np.array(twins)
    condition = backbone.condition(prompts).unflatten(0, (-1, 2))
    tensors = (torch.from_numpy(array).to(clean.device) for array in shared)
    seen = clean.clone()
    for index, pair in enumerate(pairs):
        if twins[index] and pair.random.random() < draw.twin_degraded:
            seen[index] = backbone.encode(np.stack([degraded(picture, pair.random) for picture in pictures[index]]))
    return Batch(pairs, prompts, pictures, clean, seen, condition, *tensors)


def _prompts(pair: Pair, causal: CausalModel, causes_only: bool, twin: bool) -> list[Prompt]:
    """Told only causes, the model has to draw their effects by itself. A twin's first world stays whole."""
    intervened = {name for world in pair.worlds for name in world.intervened}
    withheld = causal.descendants(intervened) - intervened if causes_only else set()
    if not withheld:
        return [whole(world) for world in pair.worlds]
    first, second = (Prompt({k: v for k, v in world.state.items() if k not in withheld}) for world in pair.worlds)
    return [whole(pair.worlds[0]) if twin else first, second]
