"""Training the denoiser: one pass over a batch feeds the alignment loss and the twin's."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from mvalign.backbones.backbone import Backbone
from mvalign.config import LossConfig, SharedConfig
from mvalign.contrasts.training_data import TrainingData
from mvalign.diffusion.alignment import Alignment, Pass, structure_weights
from mvalign.diffusion.cross_world import noisy_inputs
from mvalign.diffusion.tensors import Batch, Network, Term, flat, paired
from mvalign.diffusion.twin import other_worlds, twin_terms
from mvalign.editing.methods import solver_of
from mvalign.errors import InputError, unknown
from mvalign.pretrained.clip import Clip
from mvalign.training.batches import Example, Examples, Pairs, encode
from mvalign.training.prefetch import Prefetch
from mvalign.training.preview import own_pictures, preview

VALIDATION_PAIRS = 64


class DenoiserTask:
    name = "denoiser"

    def __init__(
        self, backbone: Backbone, data: TrainingData, config: SharedConfig, processes: int = 1, clip: Clip | None = None
    ) -> None:
        _check_loss(config.loss, backbone, processes)
        self.backbone, self.data, self.config, self.network = backbone, data, config, backbone.network
        self.batch, self.accumulation, self.settings = config.batch, config.accumulation, config.optimizer
        pairs = Pairs(data.train, config.seed, config.batch * config.accumulation * processes)
        self.examples = Examples.of(pairs, backbone, config, data.tolerance)
        self.alignment = Alignment(backbone, config.loss, pairs.total, clip, solver_of(config.edit))
        self.layers = _subspace_layers(config.loss, backbone)
        self.own_pictures = own_pictures(config.log, backbone)
        self.prefetch = Prefetch(self.examples)

    def optimizer(self) -> torch.optim.Optimizer:
        return self.backbone.optimizer(self.settings)

    def terms(self, network: Network, step: int, places: range) -> dict[str, Term]:
        return self._terms(network, self.prefetch(step, places), places, self.alignment)

    def _terms(self, network: Network, examples: list[Example], places: range, alignment: Alignment) -> dict[str, Term]:
        """One pass for each size among the examples. The order of an epoch seldom puts two in a step."""
        by_size = defaultdict(list)
        for place, example in zip(places, examples, strict=True):
            by_size[example.pictures.shape].append((place, example))
        passes = []
        for members in by_size.values():
            own_places, alike = zip(*members, strict=True)
            passes.append(self.terms_of(network, encode(alike, self.backbone), own_places, alignment))
        terms = {}
        for name, term in passes[0].items():
            terms[name] = term._replace(values=torch.cat([found[name].values for found in passes]))
        return terms

    def terms_of(self, network: Network, batch: Batch, places: Sequence[int], alignment: Alignment) -> dict[str, Term]:
        """Both worlds of a pair share their noise and timestep."""
        backbone, loss = self.backbone, self.config.loss
        noisy = noisy_inputs(backbone.schedule, batch)
        inputs = [flat(noisy), batch.t.repeat_interleave(2), flat(batch.condition)]
        if backbone.twins:
            inputs.append(other_worlds(batch))
        with _recorded(self.layers) as features:
            output = paired(network(*inputs))
        terms = alignment.terms(network, batch, Pass(noisy, output.value, paired(features)), places)
        if backbone.twins and loss.twin:
            clean, _ = backbone.schedule.split(output.value, noisy, batch.t)
            terms |= twin_terms(clean, output, batch, loss, backbone.twin_term, alignment.pairs)
        return terms

    @torch.no_grad()
    def review(self) -> dict[str, Any]:
        """The loss but for the terms that invert, on held-out pairs under fixed noise; and a sheet of edits."""
        source = self.data.validation
        if not len(source):
            return {"preview": preview(self.backbone, self.data.train, self.config, self.own_pictures)}
        count = min(len(source), VALIDATION_PAIRS)
        examples = replace(self.examples, pairs=Pairs(source, 0, count))
        one_pass = self.config.loss.model_copy(update={"seed": 0, "unrolled": 0})
        alignment = replace(self.alignment, loss=one_pass, pairs=count)
        totals: Counter[str] = Counter(loss=0)
        for start in range(0, count, self.batch):
            places = range(start, min(start + self.batch, count))
            chosen = [examples(0, place) for place in places]
            for name, term in self._terms(self.network, chosen, places, alignment).items():
                share = term.share().item()
                totals.update({name: share, "loss": term.weight * share})
        return {**totals, "preview": preview(self.backbone, source, self.config, self.own_pictures)}


def _check_loss(loss: LossConfig, backbone: Backbone, processes: int) -> None:
    on_output = loss.denoising or loss.structure or loss.text or loss.cross_world or (loss.twin and backbone.twins)
    if not (on_output or loss.seed or loss.subspace or loss.unrolled):
        raise InputError("Every term of the loss has weight 0. Give loss.denoising one.")
    if processes > 1 and not on_output:
        raise InputError("Several processes need a term that reaches every weight, such as loss.denoising.")
    if loss.structure and structure_weights(backbone.schedule, loss).isnan().any():
        raise InputError(f"No timestep has an SNR under loss.structure_max_snr={loss.structure_max_snr}. Raise it.")


def _subspace_layers(loss: LossConfig, backbone: Backbone) -> list[nn.Module]:
    if not loss.subspace:
        return []
    layers = {}
    for name, layer in backbone.layers().items():
        if not isinstance(layer, nn.ModuleList | nn.ModuleDict):
            layers[name] = layer
    for name in loss.subspace_layers:
        if name not in layers:
            raise unknown("layer in loss.subspace_layers", name, filter(None, layers))
    return [layers[name] for name in loss.subspace_layers]


@contextmanager
def _recorded(layers: Sequence[nn.Module]) -> Iterator[list[Tensor]]:
    """The outputs of these layers. The hooks are gone before a checkpointed layer runs again in the backward pass."""
    features: list[Tensor] = []

    def keep(_layer: nn.Module, _inputs: Any, output: Any) -> None:
        features.append(output if isinstance(output, Tensor) else output[0])

    with ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(layer.register_forward_hook(keep))
        yield features
