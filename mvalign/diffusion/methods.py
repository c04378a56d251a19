"""The three edit methods. Each takes pictures of the model's size and says which pixels it changed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from mvalign.contrasts.contrast import Pixels
from mvalign.diffusion import samplers
from mvalign.diffusion.backbone import Backbone, Output, Prompt, Twin, to_pixels
from mvalign.diffusion.samplers import Denoiser

DEPARTURE = 0.12
"""Without a mask head, a pixel changes where the edit is this far from the reconstruction, on a scale of 2."""


@dataclass(frozen=True)
class Settings:
    method: str
    steps: int
    guidance: float = 1.0
    raw: bool = False
    """No masking: every pixel comes from the model."""
    seed: int = 0


class Drawn(NamedTuple):
    pictures: Pixels
    masks: NDArray[np.bool_]
    """(batch, height, width): outside them, the pictures are the factual ones."""


@dataclass(frozen=True)
class Request:
    backbone: Backbone
    latent: Tensor
    factual: Tensor
    target: Tensor
    settings: Settings

    def noise(self) -> Callable[[], Tensor]:
        """Each picture gets the same noise, so that its edit does not depend on the others in the batch."""
        generator = torch.Generator().manual_seed(self.settings.seed)
        shape = self.latent.shape
        return lambda: torch.randn(1, *shape[1:], generator=generator).to(self.latent.device).expand(shape)

    def denoiser(self, condition: Tensor) -> Denoiser:
        return guided(self.backbone, condition, self.settings.guidance)

    def look(self, noisy: Tensor, t: int) -> Output:
        """One pass that sees the factual world."""
        count, device = len(noisy), noisy.device
        twin = Twin(self.latent, self.factual, torch.ones(count, dtype=torch.bool, device=device))
        return self.backbone.network(noisy, torch.full((count,), t, device=device), self.target, twin)


def guided(backbone: Backbone, condition: Tensor, guidance: float) -> Denoiser:
    empty = None if guidance == 1 else backbone.condition([Prompt()])
    return samplers.bind(backbone.network, condition, guidance, empty)


def ddim(request: Request) -> tuple[Tensor, Callable[[], Tensor]]:
    """The paper's Algorithm 2. Abduction, action, prediction: the same seed, rendered in another world.

    Like the other methods, it returns the edited latent and a way to its mask. Guided inversion loses the picture.
    """
    schedule, steps = request.backbone.schedule, request.settings.steps
    seed = samplers.invert(samplers.bind(request.backbone.network, request.factual), schedule, request.latent, steps)

    def render(condition: Tensor) -> Tensor:
        return samplers.sample(request.denoiser(condition), schedule, seed, steps)

    edited = render(request.target)
    return edited, lambda: _mask(request, edited, lambda: render(request.factual))


def replay(request: Request) -> tuple[Tensor, Callable[[], Tensor]]:
    factual, target = request.denoiser(request.factual), request.denoiser(request.target)
    schedule, steps = request.backbone.schedule, request.settings.steps
    edited = samplers.replay(factual, target, schedule, request.latent, steps, request.noise())
    return edited, lambda: _mask(request, edited, lambda: request.latent)


def twin(request: Request) -> tuple[Tensor, Callable[[], Tensor]]:
    masks = []

    def denoiser(noisy: Tensor, t: int) -> Tensor:
        output = request.look(noisy, t)
        assert output.mask is not None
        masks.append(output.mask[:, 0] > 0)
        return output.value if request.settings.raw else torch.where(output.mask > 0, output.value, request.latent)

    edited = samplers.sample(denoiser, request.backbone.schedule, request.noise()(), request.settings.steps)
    return edited, lambda: masks[-1]


METHODS = {"twin": twin, "replay": replay, "ddim": ddim}
"""The best first."""


def _mask(request: Request, edited: Tensor, reconstruct: Callable[[], Tensor]) -> Tensor:
    backbone = request.backbone
    if backbone.twins:
        logits = request.look(request.noise()(), len(backbone.schedule) - 1).mask
        assert logits is not None
        return logits[:, 0] > 0
    departure = (backbone.decode(edited) - backbone.decode(reconstruct())).abs().amax(1, keepdim=True)
    reach = max(1, round(max(backbone.size) / 64))
    # Smoothing drops lone specks; growing takes in the rim of what changed.
    core = F.avg_pool2d(departure, 2 * reach + 1, 1, reach, count_include_pad=False) > DEPARTURE
    return F.max_pool2d(core.float(), 2 * reach + 1, 1, reach)[:, 0] > 0


@torch.inference_mode()
def draw(
    backbone: Backbone, pictures: Pixels, factual: Sequence[Prompt], target: Sequence[Prompt], settings: Settings
) -> Drawn:
    """Each picture as it would be under its target prompt."""
    conditions = backbone.condition(factual), backbone.condition(target)
    latent, find_mask = METHODS[settings.method](Request(backbone, backbone.encode(pictures), *conditions, settings))
    edited = to_pixels(backbone.decode(latent))
    if settings.raw:
        return Drawn(edited, np.ones(edited.shape[:-1], bool))
    asked = np.array([before != after for before, after in zip(factual, target, strict=True)])
    masks = find_mask().cpu().numpy() & (edited != pictures).any(-1) & asked[:, None, None]
    return Drawn(np.where(masks[..., None], edited, pictures), masks)
