"""The plain head, whose methods the others override: the network's own latent, inside its own mask."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from torch import Tensor, nn
from torch.nn import functional as F

from mvalign.backbones.codecs import Codec
from mvalign.contrasts.contrast import Pixels
from mvalign.contrasts.noise import changed_pixels
from mvalign.contrasts.pictures.scaling import Mask, Size, size_of
from mvalign.contrasts.training_data import TrainingData
from mvalign.diffusion.tensors import Tree
from mvalign.diffusion.twin import area_weight, latent_error, mask_error
from mvalign.networks.pixels import to_pixels
from mvalign.networks.protocol import Output, Reference

SPILL = 2
"""A VAE also keeps a changed cell's pixels in the cells around it, so this many past the mask are edited too."""
MASK_WEIGHT = 0.25
"""Of the mask's cross-entropy, against the error on the latent."""


class Labelled(NamedTuple):
    """A pair of pictures as a twin trains on it."""

    pictures: Pixels
    """(world, height, width, 3)"""
    changed: Mask
    """(height, width)"""
    labels: Tree = None
    """Arrays that lead with the world that is to be drawn."""

    @staticmethod
    def of(pictures: Sequence[Pixels], tolerance: int) -> "Labelled":
        return Labelled(np.stack(pictures), changed_pixels(pictures, tolerance))


Labeller = Callable[[Sequence[Pixels], np.random.Generator], Labelled]
"""It takes a pair's pictures. It runs on the CPU, perhaps in a worker, so it holds no layer."""


class Truth(NamedTuple):
    """What the edits of a batch should be, and what they were made from."""

    clean: Tensor
    """(pair, world, channel, y, x)"""
    changed: Tensor
    """(pair, 1, y, x)"""
    labels: Tree
    """(pair x world, ...), as the next is."""
    reference: Reference


Errors = dict[str, tuple[float, Tensor]]
"""The name of a term -> its weight, and its (pair, world) values."""


class Head:
    any_size = False
    """Whether it edits a picture at the picture's own size."""

    def layers(self) -> dict[str, nn.Module]:
        """Its own. They train and are stored with the network's, under these names."""
        return {}

    def labeller(self, data: TrainingData) -> Labeller | None:
        return None

    def errors(self, output: Output, truth: Truth, area_power: float) -> Errors:
        """`output` leads with (pair, world), and its value is the predicted clean latent."""
        return scaled(summed_errors(output, truth), cell_weight(truth.changed, area_power))

    def inputs(self, pictures: Pixels) -> Pixels:
        """What the network is shown of the pictures that it edits."""
        return pictures

    def field_of_view(self, size: Size) -> Size:
        """How much of a picture of this size a training picture would show."""
        return size

    def refine(self, output: Output, reference: Reference, *, mask_only: bool = False) -> Output:
        """Of each pass of an edit."""
        return output

    def render(self, output: Output, latent: Tensor, pictures: Pixels, codec: Codec, raw: bool) -> tuple[Pixels, Mask]:
        """The edits and their masks, from the last pass. `latent` is that of the factual `pictures`."""
        assert output.mask is not None
        near = F.max_pool2d(output.mask, 2 * SPILL + 1, 1, SPILL) > 0
        edited = output.value.where(near | raw, latent)
        return to_pixels(codec.decode(edited)), pixel_mask(output.mask, size_of(pictures))


def summed_errors(output: Output, truth: Truth) -> Errors:
    """Over the cells of each picture."""
    assert output.mask is not None
    return {
        "twin_picture": (1.0, latent_error(output.value, truth.clean, truth.changed)),
        "twin_mask": (MASK_WEIGHT, mask_error(output.mask, truth.changed)),
    }


def scaled(errors: Errors, scale: Tensor) -> Errors:
    return {name: (weight, scale * values) for name, (weight, values) in errors.items()}


def cell_weight(changed: Tensor, area_power: float) -> Tensor:
    """(pair, 1): of each cell, in a sum over a picture."""
    return area_weight(changed.flatten(1).mean(1, keepdim=True), area_power) / changed[0].numel()


def pixel_mask(logits: Tensor, size: Size) -> Mask:
    """(batch, height, width): the pixels of the cells that change."""
    return (F.interpolate(logits, size[::-1], mode="nearest")[:, 0] > 0).cpu().numpy()
