"""The edit methods. Each takes latents of the model's size and says which pixels it changed. See docs/method.md."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from mvalign.backbones.backbone import Backbone
from mvalign.config import EditConfig
from mvalign.contrasts.contrast import Pixels
from mvalign.contrasts.prompt import Prompt
from mvalign.diffusion import samplers
from mvalign.diffusion.samplers import DDIM, Denoiser, Solver
from mvalign.diffusion.tensors import Output, Tree, to_pixels
from mvalign.diffusion.twin import pixel_mask, shown_to_all

SPILL = 2
"""A VAE also keeps a changed cell's pixels in the cells around it, so this many past a twin's mask are edited too."""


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


class Drawn(NamedTuple):
    pictures: Pixels
    masks: NDArray[np.bool_]
    """(batch, height, width): outside them, the pictures are the factual ones."""


@dataclass(frozen=True)
class Query:
    """What would these latents be under the `target` condition, given that they are under the `factual` one?"""

    backbone: Backbone
    latent: Tensor
    factual: Tree
    target: Tree
    settings: Settings

    def noise(self) -> Callable[[], Tensor]:
        """Each picture gets the same noise, so that its edit does not depend on the others in the batch."""
        generator = torch.Generator().manual_seed(self.settings.seed)
        shape = self.latent.shape
        return lambda: torch.randn(1, *shape[1:], generator=generator).to(self.latent.device).expand(shape)

    def denoiser(self, condition: Tree) -> Denoiser:
        return guided(self.backbone, condition, self.settings.guidance)

    def target_denoiser(self) -> Denoiser:
        """Only it has the negative prompt, which would cancel if the factual one had it too."""
        return guided(self.backbone, self.target, self.settings.guidance, self.settings.negative_prompt)

    @property
    def size(self) -> tuple[int, int]:
        """Of the pictures."""
        (_, rows, columns), (width, height) = self.backbone.latent_shape, self.backbone.size
        return self.latent.shape[-1] * width // columns, self.latent.shape[-2] * height // rows

    def with_twin(self, noisy: Tensor, t: int, *, mask_only: bool = False) -> Output:
        """One pass that sees the factual world."""
        twin = shown_to_all(
            self.latent, self.factual, mask_only=mask_only, one_step=mask_only or self.settings.steps == 1
        )
        return self.backbone.network(noisy, torch.full((len(noisy),), t, device=noisy.device), self.target, twin)


class Answer(NamedTuple):
    latent: Tensor
    find_mask: Callable[[], Tensor]
    """(batch, height, width) bool. It may take more passes, which a raw edit is spared."""


def ddim(query: Query) -> Answer:
    """The paper's Algorithm 2. Only prediction is guided: a guided inversion loses the picture."""
    schedule, steps, solver = query.backbone.schedule, query.settings.steps, query.settings.solver
    factual, target = samplers.bind(query.backbone.network, query.factual), query.target_denoiser()
    seed, edited = samplers.counterfactual(factual, target, schedule, query.latent, steps, solver)

    def reconstruct() -> Tensor:
        return samplers.sample(query.denoiser(query.factual), schedule, seed, steps, solver)

    return Answer(edited, lambda: _mask(query, edited, reconstruct))


def offset(query: Query) -> Answer:
    schedule, settings = query.backbone.schedule, query.settings
    abducting = factual = samplers.bind(query.backbone.network, query.factual)
    if settings.guidance != 1:
        factual = query.denoiser(query.factual)
    denoisers = abducting, factual, query.target_denoiser()
    edited = samplers.offset(*denoisers, schedule, query.latent, settings.steps, settings.solver.least_noise)
    return Answer(edited, lambda: _mask(query, edited, lambda: query.latent))


def replay(query: Query) -> Answer:
    factual, target = query.denoiser(query.factual), query.target_denoiser()
    schedule, steps = query.backbone.schedule, query.settings.steps
    edited = samplers.replay(factual, target, schedule, query.latent, steps, query.noise())
    return Answer(edited, lambda: _mask(query, edited, lambda: query.latent))


def twin(query: Query) -> Answer:
    schedule, passes = query.backbone.schedule, []

    def clean_latent(noisy: Tensor, t: int) -> Tensor:
        output = query.with_twin(noisy, t)
        assert output.mask is not None
        clean, _ = schedule.split(output.value, noisy, t)
        passes.append((clean, output.mask))
        if query.settings.raw:
            return clean
        return torch.where(output.mask > 0, clean, query.latent)

    edited = samplers.sample(clean_latent, replace(schedule, prediction="clean"), query.noise()(), query.settings.steps)
    clean, logits = passes[-1]
    beside = (F.max_pool2d(logits, 2 * SPILL + 1, 1, SPILL) > 0) & (logits <= 0)
    return Answer(torch.where(beside, clean, edited), lambda: pixel_mask(logits, query.size))


METHODS = {"twin": twin, "replay": replay, "ddim": ddim, "offset": offset}


def supported(backbone: Backbone, config: EditConfig, *, retouches: bool = False) -> tuple[str, ...]:
    """The best first."""
    ranked = dict.fromkeys(["twin", config.without_twin, *METHODS])
    return tuple(method for method in ranked if method != "twin" or backbone.twins or retouches)


def default_settings(backbone: Backbone, config: EditConfig, method: str | None = None) -> Settings:
    method = method or config.method or supported(backbone, config)[0]
    steps, guidance = getattr(config, f"{method}_steps"), 1.0 if method == "twin" else config.guidance
    return Settings(
        method, steps, guidance, departure=config.departure, solver=solver_of(config), corrections=config.corrections
    )


def solver_of(config: EditConfig) -> Solver:
    return Solver(config.order, config.least_noise)


def guided(backbone: Backbone, condition: Tree, guidance: float, negative: str | None = None) -> Denoiser:
    if guidance == 1:
        return samplers.bind(backbone.network, condition)
    return samplers.bind(backbone.network, condition, guidance, backbone.condition([Prompt(caption=negative)]))


def _mask(query: Query, edited: Tensor, reconstruct: Callable[[], Tensor]) -> Tensor:
    """The mask head's, if there is one; or else where the edit departs from the reconstruction."""
    backbone = query.backbone
    if backbone.twins:
        logits = query.with_twin(query.noise()(), len(backbone.schedule) - 1, mask_only=True).mask
        assert logits is not None
        return pixel_mask(logits, query.size)
    departure = (backbone.decode(edited) - backbone.decode(reconstruct())).abs().amax(1, keepdim=True)
    reach = max(1, round(max(backbone.size) / 64))
    # Smoothing drops lone specks; growing takes in the rim of what changed.
    core = F.avg_pool2d(departure, 2 * reach + 1, 1, reach, count_include_pad=False) > query.settings.departure
    return F.max_pool2d(core.float(), 2 * reach + 1, 1, reach)[:, 0] > 0


@torch.inference_mode()
def draw(
    backbone: Backbone, pictures: Pixels, factual: Sequence[Prompt], target: Sequence[Prompt], settings: Settings
) -> Drawn:
    """Each picture as it would be under its target prompt."""
    query = Query(
        backbone, backbone.encode(pictures), backbone.condition(factual), backbone.condition(target), settings
    )
    answer = METHODS[settings.method](query)
    edited = to_pixels(backbone.decode(answer.latent))
    if settings.raw:
        return Drawn(edited, np.ones(edited.shape[:-1], bool))
    asked = np.array([before != after for before, after in zip(factual, target, strict=True)])
    asked |= bool(settings.negative_prompt)
    masks = answer.find_mask().cpu().numpy() & (edited != pictures).any(-1) & asked[:, None, None]
    return Drawn(np.where(masks[..., None], edited, pictures), masks)
