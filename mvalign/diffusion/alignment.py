"""The multiverse alignment loss, Eq. 12, and its terms. See docs/method.md.

Tensors are (pair, world, channel, y, x), and each term gives one value a pair.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from mvalign.backbones.backbone import Backbone
from mvalign.config import LossConfig
from mvalign.diffusion.cross_world import cross_world, root_mean
from mvalign.diffusion.samplers import DDIM, Denoiser, Solver, bind, counterfactual, invert
from mvalign.diffusion.schedule import Schedule
from mvalign.diffusion.tensors import Batch, Network, Term, flat, paired, sent
from mvalign.pretrained.clip import Clip


class Pass(NamedTuple):
    """One pass of the denoiser over a batch."""

    noisy: Tensor
    output: Tensor
    features: Sequence[Tensor]
    """The outputs of `loss.subspace_layers`."""


@dataclass(frozen=True)
class Alignment:
    backbone: Backbone
    loss: LossConfig
    pairs: int
    """In a whole step."""
    clip: Clip | None = None
    solver: Solver = DDIM

    def terms(self, network: Network, batch: Batch, done: Pass, places: Sequence[int]) -> dict[str, Term]:
        """Eq. 12 beside the denoising loss: L = L_denoising + λ1 L1 + λ2 L2 + λ3 L_text + λ4 L_subspace.

        Without denoising, a network that ignores its input would satisfy L1 and L2. Cross-world denoising and the
        unrolled term are ours. A term of weight 0 is left out.
        """
        loss, schedule, terms = self.loss, self.backbone.schedule, {}
        ordinary = ~batch.twin & ~batch.crossed
        aligned = ordinary & sent(batch.parallel, ordinary.device)
        if loss.denoising:
            errors = denoising(
                schedule, done.output, batch.clean, batch.noise, batch.t, loss.min_snr, loss.root, loss.snr_floor
            )
            terms["denoising"] = Term(loss.denoising, errors * ordinary, self.pairs)
        if loss.structure:  # L2
            _, noise = schedule.split(done.output, done.noisy, batch.t)
            weight = sent(structure_weights(schedule, loss), noise.device)[batch.t] * aligned
            region = 1 - batch.changed if loss.structure_mask == "unchanged" else 1.0
            terms["structure"] = Term(loss.structure, structure_alignment(noise, weight, region), self.pairs)
        if loss.text:
            clean, _ = schedule.split(done.output, done.noisy, batch.t)
            terms["text"] = Term(loss.text, self.text_consistency(clean, batch), self.pairs)
        if loss.subspace:
            terms["subspace"] = Term(loss.subspace, subspace_consistency(done.features) * aligned, self.pairs)
        if loss.cross_world:
            clean, _ = schedule.split(done.output, done.noisy, batch.t)
            errors = cross_world(clean, batch.clean, batch.changed)
            terms["cross_world"] = Term(loss.cross_world, errors * batch.crossed, self.pairs)
        if loss.seed:  # L1
            terms["seed"] = Term(loss.seed, self._first_seeds(network, batch, places), min(loss.seed_pairs, self.pairs))
        if loss.unrolled:
            errors = self._first_edits(network, batch, places)
            terms["unrolled"] = Term(loss.unrolled, errors, min(loss.unrolled_pairs, self.pairs))
        return terms

    def text_consistency(self, predicted: Tensor, batch: Batch) -> Tensor:
        """I.9: 1 - CLIP's cosine of the predicted counterfactual and its caption. A dropped caption counts as 0."""
        assert self.clip and self.backbone.captions
        captions = [self.backbone.captions(prompts[1]) for prompts in batch.prompts]
        told = [index for index, caption in enumerate(captions) if caption]
        values = 0 * predicted[:, 1, 0, 0, 0]
        if told:
            pictures = self.clip.pictures((self.backbone.decode(predicted[told, 1]) + 1) / 2)
            values[told] = 1 - (pictures * self.clip.captions([captions[index] for index in told])).sum(1)
        return values

    def _first_seeds(self, network: Network, batch: Batch, places: Sequence[int]) -> Tensor:
        """L1 needs passes of its own, so only the first pairs of a step have it (I.10.4)."""
        chosen = _first_parallel(batch, places, self.loss.seed_pairs)
        if not chosen:
            return batch.clean.new_zeros(0)
        prompts = [prompt for index in chosen for prompt in batch.whole_prompts[index]]
        denoiser = bind(network, self.backbone.condition(prompts))
        clean = batch.clean[sent(torch.tensor(chosen), batch.clean.device)]
        return seed_consistency(denoiser, self.backbone.schedule, clean, self.loss.seed_steps, self.solver)

    def _first_edits(self, network: Network, batch: Batch, places: Sequence[int]) -> Tensor:
        """The unrolled term: Algorithm 2 edits the first world into the second, and is scored as a crossed pair is."""
        backbone, chosen = self.backbone, _first_parallel(batch, places, self.loss.unrolled_pairs)
        if not chosen:
            return batch.clean.new_zeros(0)
        worlds = zip(*(batch.whole_prompts[index] for index in chosen), strict=True)
        factual, target = (bind(network, backbone.condition(prompts)) for prompts in worlds)
        rows = sent(torch.tensor(chosen), batch.clean.device)
        # A network that is small enough to work in pixels has room for the activations of every pass.
        clean, solver = batch.clean[rows], replace(self.solver, recompute=not backbone.in_pixels)
        _, edited = counterfactual(factual, target, backbone.schedule, clean[:, 0], self.loss.unrolled_steps, solver)
        return cross_world(edited[:, None], clean[:, 1:], batch.changed[rows])


def _first_parallel(batch: Batch, places: Sequence[int], count: int) -> list[int]:
    """The batch's parallel pairs that are among the first `count` of the step."""
    return [index for index, place in enumerate(places) if place < count and batch.parallel[index]]


def denoising(
    schedule: Schedule,
    output: Tensor,
    clean: Tensor,
    noise: Tensor,
    t: Tensor,
    min_snr: float | None,
    root: bool = False,
    snr_floor: float | None = None,
) -> Tensor:
    """Squared error on what the network predicts.

    With a bound, it is the error on the clean latent instead, weighed by the SNR held from `snr_floor` to `min_snr`.
    """
    squares = (output - schedule.target(clean, noise, t)) ** 2
    error = root_mean(squares) if root else _mean(squares)
    if min_snr is None and snr_floor is None:
        return error
    return error * schedule.snr(t).clamp(snr_floor, min_snr) / schedule.error_gain(t)


def seed_consistency(
    denoiser: Denoiser, schedule: Schedule, clean: Tensor, steps: int, solver: Solver = DDIM
) -> Tensor:
    """L1 (Eq. 5): parallel worlds should invert to the same seed. The denoiser takes (pair x world, ...)."""
    steps = min(steps + solver.order - 1, len(schedule))  # The second-order inversion makes no pass at its last rung.
    first, second = paired(invert(denoiser, schedule, flat(clean), steps, solver)).unbind(1)
    return _mean((first - second) ** 2)


def structure_alignment(predicted_noise: Tensor, weight: Tensor, region: Tensor | float = 1.0) -> Tensor:
    """L2: from the same noise, both worlds should predict the same noise. `region` is (pair, 1, y, x)."""
    first, second = predicted_noise.unbind(1)
    return weight * _mean(region * (first - second) ** 2)


def structure_weights(schedule: Schedule, config: LossConfig) -> Tensor:
    """I.10.7's weight of each timestep: SNR^-gamma inside S, scaled so that a uniform t gives the mean over S."""
    t = torch.arange(len(schedule))
    snr = schedule.snr(t)
    if config.structure_max_snr is None:
        inside = t >= round(len(schedule) * (1 - config.structure_noisiest))
    else:
        inside = snr <= config.structure_max_snr
    # With no signal left, the two worlds have one input and nothing to weigh.
    emphasis = (snr**-config.structure_gamma).nan_to_num(posinf=0)
    return inside * emphasis * len(schedule) / inside.sum()


def subspace_consistency(features: Iterable[Tensor]) -> Tensor:
    """I.9.1: both worlds should pass through the same features. Each is (pair, world, ...)."""
    return torch.stack([_mean((layer[:, 0].float() - layer[:, 1].float()) ** 2) for layer in features]).mean(0)


def _mean(x: Tensor) -> Tensor:
    return x.flatten(1).mean(1)
