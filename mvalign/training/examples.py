"""The examples of a step. They are picked on the CPU, which any worker can do.

Every choice derives from (seed, step, place in the global batch), so a run resumes exactly and does not depend on how
the batch is shared out between processes and passes.
"""

from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
import torch
from numpy.typing import NDArray

from mvalign.backbones.backbone import Backbone
from mvalign.backbones.heads.plain import Labelled, Labeller
from mvalign.config import SharedConfig, SharesConfig
from mvalign.contrasts.contrast import Pixels, World
from mvalign.contrasts.pictures.scaling import Mask
from mvalign.contrasts.prompt import Prompt
from mvalign.contrasts.training_data import TrainingData
from mvalign.diffusion.cross_world import Crossing
from mvalign.diffusion.schedule import Schedule
from mvalign.diffusion.tensors import Tree
from mvalign.training.degradation import degraded
from mvalign.training.pairs import Pair, Pairs, cumulative_chances

MISREAD = 0.02
"""The usual deviation of an estimated number, as a share of its range."""
GOLDEN_RATIO = (5**0.5 - 1) / 2
Prompts = tuple[Prompt, Prompt]


@dataclass(frozen=True)
class Example:
    """A pair and every random choice about it, as plain data. The fields are those of a `Batch`."""

    pictures: Pixels
    changed: Mask
    labels: Tree
    noise_seed: int
    t: int
    prompts: Prompts
    whole_prompts: Prompts
    parallel: bool
    twin: bool
    dropped: bool
    degraded: Pixels | None
    """Each world as the other is shown it, if not as it is."""
    estimated: Prompts | None
    """Likewise for its prompt."""
    crossed: bool
    crossing: Crossing


@dataclass(frozen=True)
class Examples:
    """It holds no network and no device, so it can be sent to a worker."""

    pairs: Pairs
    shares: SharesConfig
    """With 0 for what the model does not train."""
    tolerance: int
    chances: NDArray[np.float64]
    """Of each timestep."""
    labeller: Labeller | None
    twin_dropout: float

    @staticmethod
    def of(pairs: Pairs, backbone: Backbone, config: SharedConfig, data: TrainingData) -> "Examples":
        unused = {}
        if not backbone.head:
            unused["twin"] = 0
        if not config.loss.cross_world:
            unused["cross_world"] = 0
        return Examples(
            pairs=replace(pairs, chances=cumulative_chances(pairs.source, config.draw.rarity)),
            shares=config.draw.model_copy(update=unused),
            tolerance=data.tolerance,
            chances=timestep_chances(backbone.schedule, config.draw.log_noise),
            labeller=backbone.head.labeller(data) if backbone.head else None,
            twin_dropout=backbone.twin_dropout,
        )

    def __call__(self, step: int, place: int) -> Example:
        pair = self.pairs(step, place)
        first, second = pair.worlds
        shares = self.shares

        def happens(share: float) -> bool:
            return pair.random.random() < share

        # These kinds of pair may differ much in cost, so they come evenly spaced, and a few steps show the run's pace.
        kind = GOLDEN_RATIO * (self.pairs.seed % 1000 + step * self.pairs.total + place) % 1
        twin = pair.parallel and kind < shares.twin
        dropped = twin and kind < shares.twin * self.twin_dropout
        if twin and happens(shares.twin_one_step):
            t = len(self.chances) - 1
        else:
            t = int(pair.random.choice(len(self.chances), p=self.chances))

        whole = Prompt.of_edit(first, second) if twin else (Prompt.of(first), Prompt.of(second))
        prompts, estimated = whole, None
        if not twin and happens(shares.unconditional):
            prompts = Prompt(), Prompt()
        elif twin and self.pairs.source.causal.numbers and happens(shares.estimated):
            prompts, estimated = self._with_estimates(pair)
        elif first.state and happens(shares.causes_only):
            prompts = self._without_effects(pair, twin)
        elif shares.withheld and not twin:
            prompts = self._with_some_withheld(pair)

        pictures = first.picture, second.picture
        labelled = self.labeller(pictures, pair.random) if self.labeller else Labelled.of(pictures, self.tolerance)
        spoilt = None
        if twin and happens(shares.twin_untold):
            estimated = Prompt(), Prompt()
            spoilt = _blended(labelled.pictures, pair.random)
        elif twin and happens(shares.twin_degraded):
            spoilt = np.stack([degraded(picture, pair.random) for picture in labelled.pictures])

        # Only the condition can say which world is wanted.
        crossed = pair.parallel and not twin and prompts[0] != prompts[1] and happens(shares.cross_world)
        crossing = Crossing(*(part[0] * crossed for part in Crossing.random(1, shares.cross_world_echo, pair.random)))
        seed = int(pair.random.integers(2**63))
        return Example(
            *labelled, seed, t, prompts, whole, pair.parallel, twin, dropped, spoilt, estimated, crossed, crossing
        )

    def _with_estimates(self, pair: Pair) -> tuple[Prompts, Prompts]:
        """Each world as a target, and as it is read. A number that was not set carries its error into the target."""
        targets = [dict(world.state) for world in pair.worlds]
        read = [dict(world.state) for world in pair.worlds]
        for name, number in self.pairs.source.causal.numbers.items():
            for world, error in enumerate(MISREAD * number.span * pair.random.laplace(size=2)):
                read[world][name] += error
                if name not in pair.intervened:
                    targets[1 - world][name] += error
        estimates = Prompt(read[0], estimated=True), Prompt(read[1], estimated=True)
        return (Prompt(targets[0]), Prompt(targets[1])), estimates

    def _with_some_withheld(self, pair: Pair) -> Prompts:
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

    def _without_effects(self, pair: Pair, twin: bool) -> Prompts:
        """Told only causes, the model has to draw their effects by itself. A twin's first world stays whole."""
        first, second = pair.worlds
        effects = self.pairs.source.causal.descendants(pair.intervened) - pair.intervened

        def causes(world: World) -> Prompt:
            if not effects:
                return Prompt.of(world)
            return Prompt({name: value for name, value in world.state.items() if name not in effects})

        if twin:
            return Prompt.of(first), causes(second)
        return causes(first), causes(second)


def _blended(pictures: Pixels, random: np.random.Generator) -> Pixels:
    """Each world as it is at some point of its edit into the other: before it, in the middle, or after it."""
    own = random.uniform(-0.6, 2, (2, 1, 1, 1)).clip(0, 1)
    return np.rint(own * pictures + (1 - own) * pictures[::-1]).astype(np.uint8)


def timestep_chances(schedule: Schedule, log_noise: tuple[float, float] | None) -> NDArray[np.float64]:
    """ln(sigma / signal) is normal nine times in ten. The rest are even, so that no timestep goes untrained."""
    even = np.full(len(schedule), 1 / len(schedule))
    if log_noise is None:
        return even
    mean, deviation = log_noise
    levels = schedule.log_noise().double()
    below = torch.special.ndtr(((levels[:-1] + levels[1:]) / 2 - mean) / deviation).numpy()
    return 0.9 * np.diff(below, prepend=0, append=1) + 0.1 * even
