"""Training the denoiser: one pass over a batch feeds every term but L1, which inverts a pair by itself."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mvalign.diffusion.backbone import Backbone, Network, Output, Twin
from mvalign.diffusion.samplers import bind
from mvalign.diffusion.training import losses
from mvalign.diffusion.training.batches import Batch, Pairs, collate, whole
from mvalign.diffusion.training.config import Config
from mvalign.diffusion.training.data import TrainingData
from mvalign.diffusion.training.preview import preview
from mvalign.diffusion.training.probes import Probes, probe
from mvalign.diffusion.training.text_term import TextTerm
from mvalign.errors import InputError, unknown

VALIDATION_PAIRS = 64
TYPICAL_AREA = 0.05
COLOURS, MASK = 0.25, 0.25
"""A twin's cross-entropies against its error on the picture."""


class Denoising:
    """The denoiser's `Task`."""

    name = "denoiser"

    def __init__(
        self, backbone: Backbone, data: TrainingData, config: Config, processes: int = 1, text: TextTerm | None = None
    ) -> None:
        self.text = text
        self.backbone, self.data, self.config, self.network = backbone, data, config, backbone.network
        self.batch, self.accumulation, self.settings = config.batch, config.accumulation, config.optimizer
        self.pairs = Pairs(data.train, config.seed, config.batch * config.accumulation * processes)
        loss, twin = config.loss, config.loss.twin * backbone.twins
        weights = {"denoising": loss.denoising, "seed": loss.seed, "structure": loss.structure}
        weights |= {"text": loss.text, "subspace": loss.subspace, "twin_picture": twin, "twin_mask": twin * MASK}
        weights["twin_colours"] = twin * COLOURS * (backbone.palette is not None)
        self.weights = {name: weight for name, weight in weights.items() if weight}
        self.structure_weights = losses.structure_weights(backbone.schedule, loss)
        if not self.weights:
            raise InputError("Every term of the loss has weight 0. Give loss.denoising one.")
        if processes > 1 and self.weights.keys() <= {"seed", "subspace"}:
            raise InputError("Several processes need a term that reaches every weight, such as loss.denoising.")
        if loss.structure and self.structure_weights.isnan().any():
            raise InputError(f"No timestep has an SNR under loss.structure_max_snr={loss.structure_max_snr}. Raise it.")
        named = getattr(self.network, "unet", self.network).named_modules()
        modules = {name: module for name, module in named if not isinstance(module, nn.ModuleList | nn.ModuleDict)}
        for name in set(loss.subspace_layers) - set(modules) if loss.subspace else ():
            raise unknown("layer in loss.subspace_layers", name, filter(None, modules))
        self.layers = [modules[name] for name in loss.subspace_layers] if loss.subspace else []

    def optimizer(self) -> torch.optim.Optimizer:
        return self.backbone.optimizer(self.settings)

    def terms(self, network: Network, step: int, places: range) -> dict[str, Tensor]:
        batch = self._batch(self.pairs, step, places)
        terms = {name: values.sum() / self.pairs.total for name, values in self.one_pass(network, batch).items()}
        if "seed" in self.weights:
            count = min(self.config.loss.seed_pairs, self.pairs.total)
            chosen = [index for index, place in enumerate(places) if place < count and batch.pairs[index].parallel]
            terms["seed"] = self.seed(network, batch, chosen).sum() / count
        return terms

    def one_pass(self, network: Network, batch: Batch) -> dict[str, Tensor]:
        """Each term that has a weight, a value a pair. Both worlds of a pair share noise and timestep."""
        schedule, loss, wanted = self.backbone.schedule, self.config.loss, self.weights
        noisy = schedule.mix(batch.clean, batch.noise, batch.t)
        probes = None if self.backbone.palette is None else probe(batch, self.backbone.palette)
        with recorded(self.layers) as features:
            output = self._forward(network, batch, noisy, probes)
        aligned, terms = batch.parallel & ~batch.twin, {}
        if "denoising" in wanted:
            error = losses.denoising(schedule, output.value, batch.clean, batch.noise, batch.t, loss.min_snr)
            terms["denoising"] = error * ~batch.twin
        if "structure" in wanted:
            _, noise = schedule.split(output.value, noisy, batch.t)
            weight = self.structure_weights.to(noise.device)[batch.t] * aligned
            terms["structure"] = losses.structure_alignment(noise, weight, self._region(batch))
        if self.text:
            terms["text"] = self.text(schedule.split(output.value, noisy, batch.t)[0], batch)
        if "subspace" in wanted:
            terms["subspace"] = losses.subspace_consistency(f.unflatten(0, (-1, 2)) for f in features) * aligned
        return terms | (self._twin_terms(batch, output, probes) if "twin_mask" in wanted else {})

    def seed(self, network: Network, batch: Batch, chosen: Sequence[int]) -> Tensor:
        if not chosen:
            return batch.clean.new_zeros(0)
        condition = self.backbone.condition([whole(world) for index in chosen for world in batch.pairs[index].worlds])
        denoiser, steps = bind(network, condition), self.config.loss.seed_steps
        return losses.seed_consistency(denoiser, self.backbone.schedule, batch.clean[list(chosen)], steps)

    @torch.no_grad()
    def review(self) -> dict[str, Any]:
        """The loss on held-out pairs under fixed noise, and a sheet of edits."""
        source = self.data.validation
        if not len(source):
            return {"preview": preview(self.backbone, self.data.train, self.config.edit)}
        count, totals = min(len(source), VALIDATION_PAIRS), dict[str, float]()
        for start in range(0, count, self.batch):
            batch = self._batch(Pairs(source, 0, count), 0, range(start, min(start + self.batch, count)))
            for name, values in self.one_pass(self.network, batch).items():
                totals[name] = totals.get(name, 0) + values.sum().item() / count
        loss = sum(self.weights[name] * value for name, value in totals.items())
        return {"loss": loss, **totals, "preview": preview(self.backbone, source, self.config.edit)}

    def _batch(self, pairs: Pairs, step: int, places: range) -> Batch:
        drawn = [pairs(step, place) for place in places]
        return collate(drawn, self.backbone, pairs.source.causal, self.config.draw, self.data.tolerance)

    def _forward(self, network: Network, batch: Batch, noisy: Tensor, probes: Probes | None) -> Output:
        inputs: list[Any] = [noisy.flatten(0, 1), batch.t.repeat_interleave(2), batch.condition.flatten(0, 1)]
        if self.backbone.twins:
            others = batch.seen.flip(1).flatten(0, 1), batch.condition.flip(1).flatten(0, 1)
            inputs.append(
                Twin(*others, batch.twin.repeat_interleave(2), probes.places.flatten(0, 1) if probes else None)
            )
        return Output._make(None if part is None else part.unflatten(0, (-1, 2)) for part in network(*inputs))

    def _region(self, batch: Batch) -> Tensor | float:
        if self.config.loss.structure_mask == "none":
            return 1.0
        return 1 - F.adaptive_max_pool2d(batch.changed[:, None].float(), batch.clean.shape[-2:])

    def _twin_terms(self, batch: Batch, output: Output, probes: Probes | None) -> dict[str, Tensor]:
        assert output.mask is not None
        changed = batch.changed[:, None, None].float()
        sums = {
            "twin_picture": losses.twin_picture(output.value, batch.clean, changed),
            "twin_mask": losses.twin_mask(output.mask, changed),
        }
        if probes and output.colours is not None:
            sums["twin_colours"] = losses.twin_colours(output.colours, probes.colours, probes.weights)
        typical = TYPICAL_AREA * changed[0].numel()
        relative = (changed.sum((1, 2, 3, 4)) / typical).clamp(min=0.1)
        weight = batch.twin / (typical * relative**self.config.loss.twin_area)
        return {name: values.mean(1) * weight for name, values in sums.items()}


@contextmanager
def recorded(layers: Sequence[nn.Module]) -> Iterator[list[Tensor]]:
    """The outputs of these layers. The hooks are gone before a checkpointed layer runs again in the backward pass."""
    features: list[Tensor] = []

    def keep(_layer: nn.Module, _inputs: Any, output: Any) -> None:
        features.append(output if isinstance(output, Tensor) else output[0])

    with ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(layer.register_forward_hook(keep))
        yield features
