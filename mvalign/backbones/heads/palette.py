"""The head of pixel art: it chooses each changing pixel's colour from a palette."""

from collections.abc import Sequence
from functools import partial
from typing import Generic, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mvalign.backbones.heads.plain import Errors, Head, Labelled, Labeller, Truth, cell_weight, scaled, summed_errors
from mvalign.contrasts.contrast import Pixels
from mvalign.contrasts.training_data import TrainingData
from mvalign.diffusion.tensors import flat, paired
from mvalign.networks.pocket.painter import Painter
from mvalign.networks.pocket.palette import Array, packed
from mvalign.networks.protocol import Output, Reference

PROBES = 192
RIM = 0.25
"""What an unchanged neighbour weighs. Painted right, it is kept even where the mask spills over."""
COLOUR_WEIGHT = 0.25
NEARLY_RIGHT = 3.0
"""The painter's nats over an edit, below which the edit gains little more weight."""
FAULT_SCALE = 1 / 16
"""It brings the loss to about the size that it has when weighted by area."""


class Probes(NamedTuple, Generic[Array]):
    """The pixels at which the choice is trained. Each is (world, probes), or (batch, probes)."""

    places: Array
    """Flat indices of pixels."""
    colours: Array
    """Their true places in the palette."""
    weights: Array
    """How many pixels each stands for."""


class PaletteHead(Head):
    def __init__(self, painter: Painter) -> None:
        self.painter = painter

    def layers(self) -> dict[str, nn.Module]:
        return {"painter": self.painter}

    def labeller(self, data: TrainingData) -> Labeller:
        return partial(with_probes, self.painter.palette.cpu().numpy(), data.tolerance)

    def errors(self, output: Output, truth: Truth, area_power: float) -> Errors:
        cells, context = flat(output.features)
        view = self.painter.view(cells, context, truth.reference.latent)
        choice = self.painter(view, truth.labels.places)
        wrong = paired(colour_error(choice.logits, truth.labels))
        sums = summed_errors(output, truth) | {"twin_colours": (COLOUR_WEIGHT, wrong)}
        if not self.painter.proofreader:
            return scaled(sums, cell_weight(truth.changed, area_power))
        rest = self.painter.pointer.colours(flat(truth.clean))  # The truth stands in for pixels that are not probed.
        [choice] = self.painter.proofreader(view.colours, rest, [choice])
        sums["twin_proofread"] = COLOUR_WEIGHT, paired(colour_error(choice.logits, truth.labels))
        return scaled(sums, weight_by_fault(wrong.detach()))

    def refine(self, output: Output, reference: Reference, *, mask_only: bool = False) -> Output:
        return self.painter.paint(output, reference.latent, mask_only)


def with_probes(palette: Pixels, tolerance: int, pictures: Sequence[Pixels], random: np.random.Generator) -> Labelled:
    """A sample of the pixels that change, and of their rim."""
    pair = Labelled.of(pictures, tolerance)
    inside = torch.from_numpy(pair.changed)[None].float()
    worth = torch.maximum(inside, RIM * F.max_pool2d(inside, 3, 1, 1)).flatten().numpy()
    # Evenly spaced along the cumulative worth, from a random start: unbiased, with hardly a pixel twice.
    total = np.cumsum(worth, dtype=np.float64)
    places = np.searchsorted(total, (np.arange(PROBES) + random.random((2, 1))) / PROBES * total[-1])
    wanted = packed(np.take_along_axis(pair.pictures.reshape(2, -1, 3), places[..., None], 1).astype(np.int32))
    known = packed(palette.astype(np.int32))
    colours = np.searchsorted(known, wanted).clip(max=len(known) - 1)
    weights = (known[colours] == wanted) * worth.sum() / PROBES
    return pair._replace(labels=Probes(places, colours, weights.astype(np.float32)))


def weight_by_fault(nats: Tensor) -> Tensor:
    """The last wrong pixel of an edit counts for more than one of fifty. Without the root, hard edits are forgotten."""
    return FAULT_SCALE / (NEARLY_RIGHT + nats).sqrt()


def colour_error(logits: Tensor, probes: Probes[Tensor]) -> Tensor:
    """(batch,): the cross-entropy of (batch, probes, palette) logits."""
    error = F.cross_entropy(logits.flatten(0, 1), probes.colours.flatten(), reduction="none")
    return (error.view_as(probes.colours).float() * probes.weights).sum(1)
