"""The twin: a denoiser that sees the factual world, and predicts which cells change and to what. See docs/method.md."""

from typing import NamedTuple, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from mvalign.config import LossConfig
from mvalign.contrasts.contrast import Pixels
from mvalign.diffusion.tensors import Batch, Output, Term, Tree, each, flat

BACKGROUND = 0.02
"""What an unchanged cell weighs against a changed one."""
MASK_WEIGHT = 0.25
"""Of the mask's cross-entropy, against the error on the latent."""
TYPICAL_AREA = 0.05


class Twin(NamedTuple):
    """The factual world, for a denoiser that can look at it."""

    latent: Tensor
    condition: Tree
    shown: Tensor
    """(batch,) bool: the others are denoised without it."""
    labels: Tree = None
    """In training, those of the backbone's `TwinTerm`."""
    mask_only: bool = False
    """`Output.value` will not be used."""
    one_step: bool = True
    """A pass at the last timestep is the whole edit, so its noise is of no use."""


class TwinTerm(Protocol):
    """A further term that a backbone's network computes by itself, from labels, as `Output.own_loss`."""

    name: str
    weight: float

    def labels(self, pictures: Pixels, changed: NDArray[np.bool_], random: np.random.Generator) -> Tree:
        """Arrays that lead with the world, from a pair's (2, height, width, 3) pictures. It runs on the CPU."""


def other_worlds(batch: Batch) -> Twin:
    """In training, each world of a pair is the other's twin."""
    latent, condition = each(lambda tensor: tensor.flip(1), (batch.shown, batch.condition))
    return Twin(flat(latent), flat(condition), batch.twin.repeat_interleave(2), flat(batch.labels))


def twin_terms(
    predicted: Tensor, output: Output, batch: Batch, loss: LossConfig, own: TwinTerm | None, pairs: int
) -> dict[str, Term]:
    """From the predicted clean latents. Each edit is weighed by its area, so that large ones do not drown small."""
    assert output.mask is not None
    changed = batch.changed[:, None]
    sums = {
        "twin_picture": (1.0, latent_error(predicted, batch.clean, changed)),
        "twin_mask": (MASK_WEIGHT, mask_error(output.mask, changed)),
    }
    if own and output.own_loss is not None:
        sums[own.name] = own.weight, output.own_loss
    typical = TYPICAL_AREA * changed[0].numel()
    area = (changed.sum((1, 2, 3, 4)) / typical).clamp(min=0.1)
    scale = batch.twin / (typical * area**loss.twin_area)
    terms = {}
    for name, (weight, values) in sums.items():
        terms[name] = Term(loss.twin * weight, values.mean(1) * scale, pairs)
    return terms


def latent_error(predicted: Tensor, clean: Tensor, changed: Tensor) -> Tensor:
    """Charbonnier error, (pair, world), summed over the cells; `changed` is (pair, 1, 1, y, x)."""
    return (((predicted - clean) ** 2 + 1e-4).sqrt() * (changed + BACKGROUND)).mean(2).sum((2, 3))


def mask_error(logits: Tensor, changed: Tensor) -> Tensor:
    """Cross-entropy against the true difference, (pair, world), summed over the cells."""
    return F.binary_cross_entropy_with_logits(logits, changed.expand_as(logits), reduction="none").sum((2, 3, 4))


def shown_to_all(latent: Tensor, condition: Tree, *, mask_only: bool = False, one_step: bool = True) -> Twin:
    """In an edit, every picture has its twin."""
    shown = torch.ones(len(latent), dtype=torch.bool, device=latent.device)
    return Twin(latent, condition, shown, None, mask_only, one_step)


def pixel_mask(logits: Tensor, size: tuple[int, int]) -> Tensor:
    """(batch, height, width) bool: the pixels of the cells that change."""
    return F.interpolate(logits, size[::-1], mode="nearest")[:, 0] > 0
