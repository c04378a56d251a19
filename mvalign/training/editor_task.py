"""Training a network that edits, of whichever parts."""

from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

import torch
from PIL import Image

from mvalign.backbones.builder import Builder
from mvalign.contrasts.training_data import TrainingData
from mvalign.editing.methods import Settings
from mvalign.networks.protocol import Network
from mvalign.training.batches import encode
from mvalign.training.examples import Example, Examples
from mvalign.training.loop import Term
from mvalign.training.objective import Objective
from mvalign.training.pairs import Pairs
from mvalign.training.prefetch import Prefetch
from mvalign.training.preview import mean_psnr, own_pictures, preview

VALIDATION_PAIRS = 64


class EditorTask:
    def __init__(
        self,
        builder: Builder,
        data: TrainingData,
        device: torch.device,
        processes: int = 1,
        autocast: Callable[[], AbstractContextManager] = nullcontext,
    ) -> None:
        """With a new backbone."""
        self.config = config = builder.config
        torch.manual_seed(config.seed)
        self.backbone = backbone = builder.create(data, device)
        self.data = builder.fitted(data, backbone)
        self.name = builder.task
        self.score = "psnr" if builder.keeps_best else None
        self.network = backbone.network
        self.batch = config.batch
        self.accumulation = config.accumulation
        self.settings = config.optimizer

        pairs = Pairs(self.data.train, config.seed, config.batch * config.accumulation * processes)
        self.examples = Examples.of(pairs, backbone, config, self.data)
        self.prefetch = Prefetch(self.examples)
        clip = builder.clip(device) if config.loss.text else None
        solver = Settings.of(config.edit, "ddim").solver
        self.objective = Objective(backbone, config.loss, pairs.total, clip, solver, autocast)
        self.objective.check(processes)
        self.own_pictures = own_pictures(config.log, backbone)

    def optimizer(self) -> torch.optim.Optimizer:
        return self.backbone.optimizer(self.settings)

    def terms(self, network: Network, step: int, places: range) -> dict[str, Term]:
        return self._terms(network, self.prefetch(step, places), places, self.objective)

    @torch.no_grad()
    def review(self) -> dict[str, Any]:
        """On held-out pairs: the loss, or the `score` if there is one; and a sheet of edits."""
        source = self.data.validation
        figures = {}
        if len(source):
            figures = mean_psnr(self.backbone, source, self.config) if self.score else self._held_out_loss()
        return {**figures, "preview": self.preview()}

    def preview(self) -> Image.Image:
        source = self.data.validation if len(self.data.validation) else self.data.train
        return preview(self.backbone, source, self.config, self.own_pictures)

    def _held_out_loss(self) -> dict[str, float]:
        """Under fixed noise, and without the terms that invert."""
        count = min(len(self.data.validation), VALIDATION_PAIRS)
        examples = replace(self.examples, pairs=Pairs(self.data.validation, 0, count))
        one_pass = self.config.loss.model_copy(update={"seed": 0, "unrolled": 0})
        objective = replace(self.objective, loss=one_pass, pairs=count)
        totals: Counter[str] = Counter(loss=0)
        for start in range(0, count, self.batch):
            places = range(start, min(start + self.batch, count))
            chosen = [examples(0, place) for place in places]
            for name, term in self._terms(self.network, chosen, places, objective).items():
                share = term.share().item()
                totals.update({name: share, "loss": term.weight * share})
        return dict(totals)

    def _terms(self, network: Network, examples: list[Example], places: range, objective: Objective) -> dict[str, Term]:
        """One pass for each size among the examples. The order of an epoch seldom puts two in a step."""
        by_size = defaultdict(list)
        for place, example in zip(places, examples, strict=True):
            by_size[example.pictures.shape].append((place, example))
        passes = []
        for members in by_size.values():
            own_places, alike = zip(*members, strict=True)
            passes.append(objective(network, encode(alike, self.backbone), own_places))
        terms = {}
        for name, term in passes[0].items():
            terms[name] = term._replace(values=torch.cat([found[name].values for found in passes]))
        return terms
