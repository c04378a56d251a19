"""The palette of pixel art, and the pixels at which the painter's choice from it is trained."""

from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from mvalign.contrasts.contrast import Pixels

Array = TypeVar("Array", np.ndarray, Tensor)
PROBES = 192
RIM = 0.25
"""What an unchanged neighbour weighs. Painted right, it is kept even where the mask spills over."""


def packed(colours: Array, base: int = 256) -> Array:
    """Each colour of (..., 3) wide integers as one number. A palette is sorted by it."""
    return (colours[..., 0] * base + colours[..., 1]) * base + colours[..., 2]


def palette_of(pictures: Pixels, most: int) -> Pixels | None:
    """The `most` commonest colours, if they cover all but a thousandth of the pixels."""
    colours, counts = np.unique(packed(pictures.astype(np.int32)), return_counts=True)
    common = np.sort(np.argsort(-counts, stable=True)[:most])
    if counts[common].sum() < 0.999 * counts.sum():
        return None
    return np.stack(np.unravel_index(colours[common], (256, 256, 256)), -1).astype(np.uint8)


class Probes(NamedTuple, Generic[Array]):
    """Each is (world, probes), or (batch, probes)."""

    places: Array
    """Flat indices of pixels."""
    colours: Array
    """Their true places in the palette."""
    weights: Array
    """How many pixels each stands for."""


@dataclass(frozen=True)
class ColourTerm:
    """The painter's `TwinTerm`: a cross-entropy at a sample of the pixels that change, and of their rim."""

    palette: Pixels
    name = "twin_colours"
    weight = 0.25

    def labels(self, pictures: Pixels, changed: NDArray[np.bool_], random: np.random.Generator) -> Probes[np.ndarray]:
        inside = torch.from_numpy(changed)[None].float()
        worth = torch.maximum(inside, RIM * F.max_pool2d(inside, 3, 1, 1)).flatten().numpy()
        # Evenly spaced along the cumulative worth, from a random start: unbiased, with hardly a pixel twice.
        total = np.cumsum(worth, dtype=np.float64)
        places = np.searchsorted(total, (np.arange(PROBES) + random.random((2, 1))) / PROBES * total[-1])
        wanted = packed(np.take_along_axis(pictures.reshape(2, -1, 3), places[..., None], 1).astype(np.int32))
        known = packed(self.palette.astype(np.int32))
        colours = np.searchsorted(known, wanted).clip(max=len(known) - 1)
        return Probes(places, colours, ((known[colours] == wanted) * worth.sum() / PROBES).astype(np.float32))


def colour_error(logits: Tensor, probes: Probes[Tensor]) -> Tensor:
    """(batch,), from the (batch, probes, palette) logits."""
    error = F.cross_entropy(logits.flatten(0, 1), probes.colours.flatten(), reduction="none")
    return (error.view_as(probes.colours).float() * probes.weights).sum(1)
