"""The losses of a twin, which sees the factual world and predicts which cells change and to what.

`changed` is (pair, 1, ..., y, x), and each error is (pair, world). See docs/method.md.
"""

from torch import Tensor
from torch.nn import functional as F

from mvalign.diffusion.alignment import FLOOR
from mvalign.diffusion.cross_world import TYPICAL_AREA
from mvalign.diffusion.tensors import swapped

BACKGROUND = 0.02
"""What an unchanged cell weighs against a changed one."""


def latent_error(predicted: Tensor, clean: Tensor, changed: Tensor) -> Tensor:
    """Charbonnier error, summed over the cells."""
    error = ((predicted - clean) ** 2 + 1e-4).sqrt() * (changed[:, None] + BACKGROUND)
    return error.mean(2).flatten(2).sum(2)


def relative_error(predicted: Tensor, clean: Tensor, changed: Tensor) -> Tensor:
    """The root of the squared error over that of copying the other world. A faint edit then counts as a bold one."""
    error = ((predicted - clean) ** 2 * (changed[:, None] + BACKGROUND)).flatten(2).mean(2)
    copying = ((swapped(clean) - clean) ** 2).flatten(2).mean(2)
    return (error / (copying + FLOOR) + FLOOR).sqrt()


def mask_error(logits: Tensor, changed: Tensor) -> Tensor:
    """Cross-entropy against the true difference, summed over the cells."""
    error = F.binary_cross_entropy_with_logits(logits, changed[:, None].expand_as(logits), reduction="none")
    return error.flatten(2).sum(2)


def area_weight(share: Tensor, power: float) -> Tensor:
    """For an edit that changes this share of its picture, so that large ones do not drown small."""
    return 1 / (TYPICAL_AREA * (share / TYPICAL_AREA).clamp(min=0.1) ** power)
