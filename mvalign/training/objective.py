"""The loss of a batch: one pass of the network, which Eq. 12, our own terms and the head all score."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from mvalign.backbones.backbone import Backbone
from mvalign.backbones.heads.plain import Truth
from mvalign.config import LossConfig
from mvalign.diffusion import alignment, cross_world
from mvalign.diffusion.samplers import DDIM, Solver, counterfactual
from mvalign.diffusion.tensors import flat, paired, sent
from mvalign.errors import InputError, unknown
from mvalign.networks.protocol import Network, Output, bind
from mvalign.pretrained.clip import Clip
from mvalign.training.batches import Batch
from mvalign.training.loop import Term


@dataclass(frozen=True)
class Objective:
    backbone: Backbone
    loss: LossConfig
    pairs: int
    """In a whole step."""
    clip: Clip | None = None
    solver: Solver = DDIM
    autocast: Callable[[], AbstractContextManager] = nullcontext
    """The network's precision, for the layers of its head."""

    def __call__(self, network: Network, batch: Batch, places: Sequence[int]) -> dict[str, Term]:
        """L = L_denoising + λ1 L1 + λ2 L2 + λ3 L_text + λ4 L_subspace, and our terms. One of weight 0 is left out.

        Without denoising, a network that ignores its input would satisfy L1 and L2.
        """
        loss, schedule = self.loss, self.backbone.schedule
        noisy, output, features = self._pass(network, batch)
        clean, noise = schedule.split(output.value, noisy, batch.t)
        ordinary = ~batch.twin & ~batch.crossed
        aligned = ordinary & sent(batch.parallel, ordinary.device)

        values = {}
        if loss.denoising:
            bounds = loss.min_snr, loss.root, loss.snr_floor
            errors = alignment.denoising(schedule, output.value, batch.clean, batch.noise, batch.t, *bounds)
            values["denoising"] = errors * ordinary
        if loss.seed:  # L1
            values["seed"] = self._seed_consistency(network, batch, places)
        if loss.structure:  # L2
            weight = sent(self.structure_weights, noise.device)[batch.t] * aligned
            region = 1 - batch.changed if loss.structure_mask == "unchanged" else 1.0
            values["structure"] = alignment.structure_alignment(noise, weight, region)
        if loss.text:
            values["text"] = self._text_consistency(clean, batch)
        if loss.subspace:
            values["subspace"] = alignment.subspace_consistency(features) * aligned
        if loss.cross_world:
            values["cross_world"] = cross_world.cross_world_error(clean, batch.clean, batch.changed) * batch.crossed
        if loss.unrolled:
            values["unrolled"] = self._unrolled(network, batch, places)

        terms = {name: Term(getattr(loss, name), found, self._count(name)) for name, found in values.items()}
        return terms | self._twin_terms(output._replace(value=clean), batch)

    def check(self, processes: int) -> None:
        loss = self.loss
        twin = loss.twin and self.backbone.head
        on_output = loss.denoising or loss.structure or loss.text or loss.cross_world or twin
        if not (on_output or loss.seed or loss.subspace or loss.unrolled):
            raise InputError("Every term of the loss has weight 0. Give loss.denoising one.")
        if processes > 1 and not on_output:
            raise InputError("Several processes need a term that reaches every weight, such as loss.denoising.")
        if loss.structure and self.structure_weights.isnan().any():
            raise InputError(f"No timestep has an SNR under loss.structure_max_snr={loss.structure_max_snr}. Raise it.")
        self._subspace_layers()

    @cached_property
    def structure_weights(self) -> Tensor:
        loss = self.loss
        window = loss.structure_noisiest, loss.structure_gamma, loss.structure_max_snr
        return alignment.structure_weights(self.backbone.schedule, *window)

    def _pass(self, network: Network, batch: Batch) -> tuple[Tensor, Output, list[Tensor]]:
        """The input, the output and the subspace term's features. Both worlds share their noise and timestep."""
        schedule = self.backbone.schedule
        if batch.crossing:
            noisy = cross_world.crossed_input(schedule, batch.clean, batch.noise, batch.t, batch.crossing)
        else:
            noisy = schedule.mix(batch.clean, batch.noise, batch.t)
        inputs = [flat(noisy), batch.t.repeat_interleave(2), flat(batch.condition)]
        if self.backbone.head:
            inputs.append(batch.reference)
        with _recorded(self._subspace_layers()) as features:
            output = network(*inputs)
        return noisy, paired(output), paired(features)

    def _twin_terms(self, output: Output, batch: Batch) -> dict[str, Term]:
        head, loss = self.backbone.head, self.loss
        if not (head and loss.twin):
            return {}
        with self.autocast():
            truth = Truth(batch.clean, batch.changed, flat(batch.labels), batch.reference)
            errors = head.errors(output, truth, loss.twin_area)
        terms = {}
        for name, (weight, values) in errors.items():
            terms[name] = Term(loss.twin * weight, values.mean(1) * batch.twin, self.pairs)
        return terms

    def _text_consistency(self, predicted: Tensor, batch: Batch) -> Tensor:
        """A dropped caption counts as 0."""
        word = self.backbone.conditioner.captions
        assert self.clip and word
        captions = [word(prompts[1]) for prompts in batch.prompts]
        told = [index for index, caption in enumerate(captions) if caption]
        values = 0 * predicted.flatten(1)[:, 0]
        if told:
            pictures = self.clip.pictures((self.backbone.codec.decode(predicted[told, 1]) + 1) / 2)
            values[told] = alignment.text_consistency(pictures, self.clip.captions([captions[index] for index in told]))
        return values

    def _seed_consistency(self, network: Network, batch: Batch, places: Sequence[int]) -> Tensor:
        chosen = self._first_parallel("seed", batch, places)
        if not chosen:
            return batch.clean.new_zeros(0)
        prompts = [prompt for index in chosen for prompt in batch.whole_prompts[index]]
        denoiser = bind(network, self.backbone.condition(prompts))
        clean = batch.clean[sent(torch.tensor(chosen), batch.clean.device)]
        return alignment.seed_consistency(denoiser, self.backbone.schedule, clean, self.loss.seed_steps, self.solver)

    def _unrolled(self, network: Network, batch: Batch, places: Sequence[int]) -> Tensor:
        """Algorithm 2 edits the first world into the second, and is scored as a crossed pair is."""
        backbone = self.backbone
        chosen = self._first_parallel("unrolled", batch, places)
        if not chosen:
            return batch.clean.new_zeros(0)
        worlds = zip(*(batch.whole_prompts[index] for index in chosen), strict=True)
        factual, target = (bind(network, backbone.condition(prompts)) for prompts in worlds)
        rows = sent(torch.tensor(chosen), batch.clean.device)
        clean = batch.clean[rows]
        solver = replace(self.solver, recompute=backbone.is_large)
        _, edited = counterfactual(factual, target, backbone.schedule, clean[:, 0], self.loss.unrolled_steps, solver)
        return cross_world.cross_world_error(edited[:, None], clean[:, 1:], batch.changed[rows])

    def _count(self, term: str) -> int:
        """Of the pairs of a step that have it. One that needs passes of its own has only the first few (I.10.4)."""
        return min(self.pairs, getattr(self.loss, f"{term}_pairs", self.pairs))

    def _first_parallel(self, term: str, batch: Batch, places: Sequence[int]) -> list[int]:
        return [index for index, place in enumerate(places) if place < self._count(term) and batch.parallel[index]]

    def _subspace_layers(self) -> list[nn.Module]:
        if not self.loss.subspace:
            return []
        layers = self.backbone.layers()
        layers = {name: layer for name, layer in layers.items() if not isinstance(layer, nn.ModuleList | nn.ModuleDict)}
        for name in self.loss.subspace_layers:
            if name not in layers:
                raise unknown("layer in loss.subspace_layers", name, filter(None, layers))
        return [layers[name] for name in self.loss.subspace_layers]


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
