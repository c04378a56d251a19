"""Batches of pairs: picked on the CPU, which any worker can do, and then encoded by the backbone.

Every choice derives from (seed, step, place in the global batch), so a run resumes exactly and does not depend on how
the batch is shared out between processes and passes.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional as F
from torch.utils.data import default_collate

from mvalign.backbones.backbone import Backbone
from mvalign.config import SharedConfig, SharesConfig
from mvalign.contrasts.contrast import ContrastSource, Pixels, World
from mvalign.contrasts.prompt import Prompt
from mvalign.contrasts.training_data import ENDLESS
from mvalign.diffusion.cross_world import Crossing
from mvalign.diffusion.schedule import Schedule
from mvalign.diffusion.tensors import Batch, Tree, each, paired, sent
from mvalign.diffusion.twin import TwinTerm
from mvalign.training.degradation import degraded
from mvalign.training.order import Buckets, epoch_order
from mvalign.training.rarity import cumulative_chances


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
    chances: NDArray[np.float64] | None = None
    """Cumulative ones, by which contrasts are drawn instead."""

    def __call__(self, step: int, place: int) -> Pair:
        random = np.random.default_rng([self.seed, step, place])
        epoch, position = divmod(step * self.total + place, len(self.source))
        if self.chances is not None:
            index = self._any(random)
        elif len(self.source) >= ENDLESS:
            index = (self.seed * 10**9 + position) % len(self.source)
        else:
            index = int(epoch_order(self.seed, epoch, len(self.source), self._buckets, self.total)[position])
        worlds = self.source[index].worlds
        if len(worlds) == 1:
            other = self._buckets.any_beside(index, random) if self._buckets else self._any(random)
            return Pair((worlds[0], self.source[other].worlds[0]), False, random)
        first, second = sorted(random.choice(len(worlds), 2, replace=False))
        return Pair((worlds[first], worlds[second]), True, random)

    @cached_property
    def _buckets(self) -> Buckets | None:
        return Buckets.of(self.source)

    def _any(self, random: np.random.Generator) -> int:
        if self.chances is None:
            return int(random.integers(len(self.source)))
        return int(np.searchsorted(self.chances[:-1], random.random()))


@dataclass(frozen=True)
class Example:
    """A pair and every random choice about it, as plain data. The fields are those of a `Batch`."""

    pictures: Pixels
    noise: NDArray[np.float32]
    t: int
    prompts: tuple[Prompt, Prompt]
    whole_prompts: tuple[Prompt, Prompt]
    changed: NDArray[np.bool_]
    """(height, width)"""
    parallel: bool
    twin: bool
    degraded: Pixels | None
    """What each world is shown of the other, if not the picture itself."""
    labels: Tree
    crossed: bool
    crossing: Crossing | None


@dataclass(frozen=True)
class Examples:
    """It holds no network and no device, so it can be sent to a worker."""

    pairs: Pairs
    shares: SharesConfig
    tolerance: int
    timesteps: int
    chances: NDArray[np.float64] | None
    """Of each timestep, unless they are equal."""
    latent_shape: tuple[int, int, int]
    twins: bool
    twin_term: TwinTerm | None
    crosses: bool
    size: tuple[int, int]
    """Of the pictures whose latents have `latent_shape`."""

    @staticmethod
    def of(pairs: Pairs, backbone: Backbone, config: SharedConfig, tolerance: int = 0) -> "Examples":
        return Examples(
            pairs=replace(pairs, chances=cumulative_chances(pairs.source, config.draw.rarity)),
            shares=config.draw,
            tolerance=tolerance,
            timesteps=len(backbone.schedule),
            chances=timestep_chances(backbone.schedule, config.draw.log_noise),
            latent_shape=backbone.latent_shape,
            twins=backbone.twins,
            twin_term=backbone.twin_term,
            crosses=config.loss.cross_world > 0,
            size=backbone.size,
        )

    def __call__(self, step: int, place: int) -> Example:
        pair, shares = self.pairs(step, place), self.shares
        random, (first, second) = pair.random, pair.worlds
        as_twin, one_step, causes_only, unconditional = random.random(4)
        twin = bool(self.twins and pair.parallel and as_twin < shares.twin)
        if twin and one_step < shares.twin_one_step:
            t = self.timesteps - 1
        else:
            t = int(random.choice(self.timesteps, p=self.chances))
        prompts = whole = Prompt.of(first), Prompt.of(second)
        if twin:
            prompts = whole = Prompt.of_edit(first, second)
        if not twin and unconditional < shares.unconditional:
            prompts = Prompt(), Prompt()
        elif causes_only < shares.causes_only and first.state:
            prompts = self._without_effects(pair, twin)
        elif shares.withheld and not twin:
            prompts = self._with_some_withheld(pair)
        noise = random.standard_normal((1, *self._latent_shape(first.picture)), np.float32)
        pictures = np.stack([first.picture, second.picture])
        changed = (np.abs(first.picture.astype(np.int16) - second.picture) > self.tolerance).any(-1)
        spoilt = labels = None
        if twin and random.random() < shares.twin_degraded:
            spoilt = np.stack([degraded(picture, random) for picture in pictures])
        if self.twin_term:
            labels = self.twin_term.labels(pictures, changed, random)
        crossed, crossing = False, None
        if self.crosses:
            # Only the condition can say which world is wanted.
            crossed = pair.parallel and not twin and prompts[0] != prompts[1] and random.random() < shares.cross_world
            crossing = Crossing.random(random, shares.cross_world_echo) if crossed else Crossing.none()
        return Example(
            pictures, noise, t, prompts, whole, changed, pair.parallel, twin, spoilt, labels, crossed, crossing
        )

    def _latent_shape(self, picture: Pixels) -> tuple[int, int, int]:
        (channels, rows, columns), (width, height) = self.latent_shape, self.size
        return channels, rows * picture.shape[0] // height, columns * picture.shape[1] // width

    def _with_some_withheld(self, pair: Pair) -> tuple[Prompt, Prompt]:
        """A denoiser that must do without any one variable learns each apart, and copes with new combinations."""
        names, prompts = self.pairs.source.causal.names, []
        draws = pair.random.random((2, len(names)))
        if pair.parallel:
            draws[1] = draws[0]
        for world, kept in zip(pair.worlds, draws >= self.shares.withheld, strict=True):
            prompts.append(
                Prompt.of(world) if kept.all() else Prompt({name: world.state[name] for name in compress(names, kept)})
            )
        return prompts[0], prompts[1]

    def _without_effects(self, pair: Pair, twin: bool) -> tuple[Prompt, Prompt]:
        """Told only causes, the model has to draw their effects by itself. A twin's first world stays whole."""
        first, second = pair.worlds
        intervened = {*first.intervened, *second.intervened}
        effects = self.pairs.source.causal.descendants(intervened) - intervened

        def causes(world: World) -> Prompt:
            if not effects:
                return Prompt.of(world)
            return Prompt({name: value for name, value in world.state.items() if name not in effects})

        if twin:
            return Prompt.of(first), causes(second)
        return causes(first), causes(second)


def timestep_chances(schedule: Schedule, log_noise: tuple[float, float] | None) -> NDArray[np.float64] | None:
    """ln(sigma / signal) is normal nine times in ten. The rest are even, so that no timestep goes untrained."""
    if log_noise is None:
        return None
    mean, deviation = log_noise
    levels = schedule.log_noise().double()
    below = torch.special.ndtr(((levels[:-1] + levels[1:]) / 2 - mean) / deviation).numpy()
    return 0.9 * np.diff(below, prepend=0, append=1) + 0.1 / len(levels)


def encode(examples: Sequence[Example], backbone: Backbone) -> Batch:
    """They have one size."""

    def stacked(field: str) -> Tree:
        if getattr(examples[0], field) is None:
            return None
        values = default_collate([getattr(example, field) for example in examples])
        return each(lambda tensor: sent(tensor, backbone.device), values)

    clean = paired(backbone.encode(np.concatenate([example.pictures for example in examples])))
    shown = clean.clone()
    for index, example in enumerate(examples):
        if example.degraded is not None:
            shown[index] = backbone.encode(example.degraded)
    changed: torch.Tensor = stacked("changed")[:, None].float()
    if not backbone.in_pixels:
        changed = F.adaptive_max_pool2d(changed, clean.shape[-2:])
    prompts = [example.prompts for example in examples]
    return Batch(
        clean=clean,
        noise=stacked("noise"),
        t=stacked("t"),
        condition=paired(backbone.condition([prompt for pair in prompts for prompt in pair])),
        prompts=prompts,
        whole_prompts=[example.whole_prompts for example in examples],
        changed=changed,
        parallel=torch.tensor([example.parallel for example in examples]),
        twin=stacked("twin"),
        shown=shown,
        labels=stacked("labels"),
        crossed=stacked("crossed"),
        crossing=stacked("crossing"),
    )
