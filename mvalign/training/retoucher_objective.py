"""Training a retoucher. Each world of a pair is edited into the other."""

import itertools
import logging
import math
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torch.utils.data import default_collate

from mvalign.backbones.retouching.applying import glance_size, retouched_all
from mvalign.backbones.retouching.examples import Example, example
from mvalign.config import SharedConfig
from mvalign.contrasts.contrast import Pixels
from mvalign.contrasts.montage import montage
from mvalign.contrasts.prompt import Prompt
from mvalign.contrasts.training_data import TrainingData
from mvalign.diffusion.tensors import Term, each, flat
from mvalign.diffusion.twin import TYPICAL_AREA
from mvalign.networks.muon import Muon
from mvalign.networks.retoucher import Plan, Retoucher, RetoucherSpec, Stroke
from mvalign.training.batches import Pair, Pairs

log = logging.getLogger(__name__)

WEIGHTS = {"picture": 1.0, "squares": 1.0, "mask": 0.1, "reach": 0.3, "landmarks": 0.01}
BACKGROUND = 0.3
"""What an unchanged pixel's error weighs against a changed one's."""
CLUTTER = 10_000
MISREAD = 0.02
"""The usual deviation of an estimated number, as a share of its range."""
VALIDATION_PAIRS, SHOWN = 32, 6


class RetoucherTask:
    name = "retoucher"
    accumulation = 1

    def __init__(self, data: TrainingData, config: SharedConfig, device: torch.device, processes: int = 1) -> None:
        self.config, self.device = config, device
        self.batch, self.settings = config.retoucher.batch, config.retoucher.optimizer
        spec = RetoucherSpec(
            architecture=config.retoucher.architecture, original_size=data.native_size or data.train.size
        )
        self.network, size = Retoucher(spec, data.train.causal).to(device), data.size_within(config.retoucher.side)
        self.data, self.glance = data.at(size), glance_size(spec, size)
        self.pairs = Pairs(self.data.train, config.seed, self.batch * processes)
        count = sum(parameter.numel() for parameter in self.network.parameters()) / 1e6
        log.info("The retoucher: %.1f million weights, trained at %d x %d pixels.", count, *size)
        if data.noisy:
            log.info("The pairs are noisy, so pixels within %d of each other count as unchanged.", self.data.tolerance)

    def optimizer(self) -> torch.optim.Optimizer:
        return Muon(self.network, self.settings)

    def terms(self, network: Any, step: int, places: range) -> dict[str, Term]:
        examples, prompts = [], []
        for place in places:
            pair = self.pairs(step, place)
            examples.append(self._example(pair))
            prompts += self._prompts(pair)
        batch = each(lambda tensor: tensor.to(self.device), default_collate(examples))
        factual, target = self.network.conditions(prompts).unflatten(0, (-1, 2)).unbind(1)
        glances, colours = flat(batch.glances).movedim(-1, 1) / 127.5 - 1, batch.colours / 255
        batch = each(lambda tensor: tensor.repeat_interleave(2, 0), batch._replace(glances=None, colours=None))
        plan, stroke = network(glances, factual, target, batch.places, flat(colours), batch.centre)
        errors = _errors(plan, stroke, batch, flat(colours.flip(1)), self.config.loss.twin_area)
        return {name: Term(WEIGHTS[name], values, 2 * self.pairs.total) for name, values in errors.items()}

    def review(self) -> dict[str, Any]:
        """The mean PSNR of held-out edits, both ways where there are few; and a sheet of some."""
        source, decibels = self.data.validation, []
        columns: list[tuple[Pixels, ...]] = []
        for index in range(min(len(source), VALIDATION_PAIRS)):
            worlds = source[index].worlds[:2]
            ways = [worlds, worlds[::-1]][: (len(worlds) - 1) * (1 + (2 * len(source) <= VALIDATION_PAIRS))]
            for first, second in ways:
                edits, _ = retouched_all(self.network, first.picture[None], [Prompt.of(first)], [Prompt.of(second)])
                error = np.square(edits[0].astype(np.float32) - second.picture).mean()
                decibels.append(10 * math.log10(255**2 / (error + 0.1)))
                columns += [(first.picture, edits[0], second.picture)] * (len(columns) < SHOWN)
        if not decibels:
            return {}
        sheet = montage(list(zip(*columns, strict=True)), rows=("factual", "edit", "truth"))
        return {"psnr": float(np.mean(decibels)), "preview": sheet}

    def _example(self, pair: Pair) -> Example:
        """A lone picture is its own counterfactual."""
        config, source, clutter = self.config.retoucher, self.data.surveyed, None
        if config.augment:
            worlds = source[int(pair.random.integers(min(len(source), CLUTTER)))].worlds
            clutter = worlds[0].picture, worlds[-1].picture
        pictures = np.stack([pair.worlds[0].picture, pair.worlds[pair.parallel].picture])
        return example(pictures, self.data.tolerance, self.glance, config.pixels, pair.random, clutter)

    def _prompts(self, pair: Pair) -> list[Prompt]:
        """The factual and the target one, there and then back."""
        causal, random, worlds = self.network.causal, pair.random, (pair.worlds[0], pair.worlds[pair.parallel])
        there, back = ([dict(world.state) for world in worlds[::way]] for way in (1, -1))
        estimated = bool(causal.numbers) and random.random() < self.config.retoucher.estimated
        intervened = {*worlds[0].intervened, *worlds[1].intervened}
        if estimated:
            for (factual, target), (name, number) in itertools.product((there, back), causal.numbers.items()):
                error = MISREAD * number.span * random.laplace()
                factual[name] += error
                target[name] += error * (name not in intervened)
        elif random.random() < self.config.draw.causes_only:
            for name in causal.descendants(intervened) - intervened:
                del there[1][name]
        return [Prompt(state, estimated=estimated and not place % 2) for place, state in enumerate(there + back)]


def _errors(plan: Plan, stroke: Stroke, batch: Any, truth: Tensor, area_power: float) -> dict[str, Tensor]:
    """One of each for every edit. Large edits are weighed down, or they would drown the small."""
    changed, cells = batch.changed.float(), batch.cells.float()
    area = ((batch.weights * changed).sum(1, keepdim=True) / TYPICAL_AREA).clamp(min=0.1)
    weights = batch.weights / (TYPICAL_AREA * area**area_power)
    squares = (stroke.colours - truth).square()
    drawn = weights * changed.clamp(min=BACKGROUND * stroke.mask.detach().sigmoid())
    rows, columns = cells.shape[1:]
    on_change = (plan.attention[..., :rows, :columns].exp() * cells[:, None]).sum((2, 3))
    return {
        "picture": (drawn * (squares + 2.5e-5).sqrt().mean(2)).sum(1),
        "squares": ((drawn * squares.mean(2)).sum(1) + 1e-5).sqrt(),
        "mask": (weights * F.binary_cross_entropy_with_logits(stroke.mask, changed, reduction="none")).sum(1),
        "reach": F.binary_cross_entropy_with_logits(plan.reach[:, :rows, :columns], cells, reduction="none").mean(
            (1, 2)
        ),
        "landmarks": -(on_change + 0.01).log().mean(1),
    }
