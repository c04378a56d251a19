"""The edit path, and its methods. See docs/method.md."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from mvalign.backbones.backbone import Backbone
from mvalign.backbones.heads.plain import pixel_mask
from mvalign.config import EditConfig
from mvalign.contrasts.contrast import Pixels
from mvalign.contrasts.pictures.scaling import Mask, size_of
from mvalign.contrasts.prompt import Prompt
from mvalign.diffusion import samplers
from mvalign.diffusion.samplers import DDIM, Denoiser, Solver
from mvalign.diffusion.tensors import Tree
from mvalign.networks.pixels import to_pixels
from mvalign.networks.protocol import Output, Reference, bind


@dataclass(frozen=True)
class Settings:
    method: str
    steps: int
    guidance: float = 1.0
    raw: bool = False
    """No masking: every pixel comes from the model."""
    seed: int = 0
    departure: float = EditConfig.model_fields["departure"].default
    solver: Solver = DDIM
    corrections: int = 0
    negative_prompt: str | None = None
    """What guidance leads the edit away from, in place of the empty prompt."""
    retries: int = 0

    @staticmethod
    def of(config: EditConfig, method: str) -> "Settings":
        """A model's defaults for this method."""
        return Settings(
            method,
            steps=getattr(config, f"{method}_steps"),
            guidance=1.0 if method == "twin" else config.guidance,
            departure=config.departure,
            solver=Solver(config.order, config.least_noise, config.most_noise),
            corrections=config.corrections,
            retries=config.retries if method == config.without_twin else 0,
        )


class Drawn(NamedTuple):
    pictures: Pixels
    masks: Mask
    """(batch, height, width): outside them, the pictures are the factual ones."""


@torch.inference_mode()
def draw(
    backbone: Backbone, pictures: Pixels, factual: Sequence[Prompt], target: Sequence[Prompt], settings: Settings
) -> Drawn:
    """Each picture as it would be under its target prompt."""
    latent = backbone.encode(backbone.head.inputs(pictures) if backbone.head else pictures)
    query = Query(backbone, pictures, latent, backbone.condition(factual), backbone.condition(target), settings)
    edited, find_masks = METHODS[settings.method](query)
    if settings.raw:
        return Drawn(edited, np.ones(edited.shape[:-1], bool))

    masks = find_masks()
    if not settings.negative_prompt:
        masks[[before == after for before, after in zip(factual, target, strict=True)]] = False
    inside = masks.nonzero()
    masks[inside] = (edited[inside] != pictures[inside]).any(-1)
    result = pictures.copy()
    result[inside] = edited[inside]
    return Drawn(result, masks)


@dataclass(frozen=True)
class Query:
    """What would these pictures be under the `target` condition, given that they are under the `factual` one?"""

    backbone: Backbone
    pictures: Pixels
    latent: Tensor
    factual: Tree
    target: Tree
    settings: Settings

    def noise(self) -> Callable[[], Tensor]:
        """Each picture gets the same noise, so that its edit does not depend on the others in the batch."""
        generator = torch.Generator().manual_seed(self.settings.seed)
        shape = self.latent.shape
        return lambda: torch.randn(1, *shape[1:], generator=generator).to(self.latent.device).expand(shape)

    def factual_denoiser(self) -> Denoiser:
        return guided(self.backbone, self.factual, self.settings.guidance)

    def target_denoiser(self) -> Denoiser:
        """Only it has the negative prompt, which would cancel if the factual one had it too."""
        return guided(self.backbone, self.target, self.settings.guidance, self.settings.negative_prompt)

    def with_reference(self, noisy: Tensor, t: int, *, mask_only: bool = False) -> Output:
        """One pass that sees the factual world."""
        network, head = self.backbone.network, self.backbone.head
        assert head
        shown = torch.ones(len(noisy), dtype=torch.bool, device=noisy.device)
        reference = Reference(self.latent, self.factual, shown, one_step=mask_only or self.settings.steps == 1)
        output = network(noisy, torch.full_like(shown, t, dtype=torch.long), self.target, reference)
        return head.refine(output, reference, mask_only=mask_only)


Answer = tuple[Pixels, Callable[[], Mask]]
"""The unmasked edits, and what finds their masks. That may take more passes, which a raw edit is spared."""


def ddim(query: Query) -> Answer:
    """The paper's Algorithm 2. Only prediction is guided: a guided inversion loses the picture."""
    schedule, steps, solver = query.backbone.schedule, query.settings.steps, query.settings.solver
    factual = bind(query.backbone.network, query.factual)
    seed, edited = samplers.counterfactual(factual, query.target_denoiser(), schedule, query.latent, steps, solver)
    return _answer(query, edited, lambda: samplers.sample(query.factual_denoiser(), schedule, seed, steps, solver))


def offset(query: Query) -> Answer:
    settings = query.settings
    abducting = bind(query.backbone.network, query.factual)
    factual = abducting if settings.guidance == 1 else query.factual_denoiser()
    denoisers = abducting, factual, query.target_denoiser()
    edited = samplers.offset(*denoisers, query.backbone.schedule, query.latent, settings.steps, settings.solver)
    return _answer(query, edited, lambda: query.latent)


def replay(query: Query) -> Answer:
    denoisers = query.factual_denoiser(), query.target_denoiser()
    edited = samplers.replay(*denoisers, query.backbone.schedule, query.latent, query.settings.steps, query.noise())
    return _answer(query, edited, lambda: query.latent)


def twin(query: Query) -> Answer:
    backbone, settings, passes = query.backbone, query.settings, []
    assert backbone.head

    def clean_latent(noisy: Tensor, t: int) -> Tensor:
        output = query.with_reference(noisy, t)
        clean, _ = backbone.schedule.split(output.value, noisy, t)
        passes.append(output._replace(value=clean))
        if settings.raw or output.mask is None:
            return clean
        return clean.where(output.mask > 0, query.latent)

    samplers.sample(clean_latent, replace(backbone.schedule, prediction="clean"), query.noise()(), settings.steps)
    edited, masks = backbone.head.render(passes[-1], query.latent, query.pictures, backbone.codec, settings.raw)
    return edited, lambda: masks


METHODS = {"twin": twin, "replay": replay, "ddim": ddim, "offset": offset}


def guided(backbone: Backbone, condition: Tree, guidance: float, negative: str | None = None) -> Denoiser:
    if guidance == 1:
        return bind(backbone.network, condition)
    return bind(backbone.network, condition, guidance, backbone.condition([Prompt(caption=negative)]))


def _answer(query: Query, latent: Tensor, reconstruct: Callable[[], Tensor]) -> Answer:
    """The masks are the twin's, if there is one; or else where the edit departs from the reconstruction."""
    backbone = query.backbone
    edited = backbone.codec.decode(latent)

    def find_masks() -> Mask:
        if backbone.head:
            logits = query.with_reference(query.noise()(), len(backbone.schedule) - 1, mask_only=True).mask
            assert logits is not None
            return pixel_mask(logits, size_of(query.pictures))
        departure = (edited - backbone.codec.decode(reconstruct())).abs().amax(1, keepdim=True)
        reach = max(1, round(max(backbone.size) / 64))
        # Smoothing drops lone specks; growing takes in the rim of what changed.
        core = F.avg_pool2d(departure, 2 * reach + 1, 1, reach, count_include_pad=False) > query.settings.departure
        return (F.max_pool2d(core.float(), 2 * reach + 1, 1, reach)[:, 0] > 0).cpu().numpy()

    return to_pixels(edited), find_masks
