"""The sizes at which pictures of other proportions than the model's are trained on and edited."""

import math

from mvalign.contrasts.pictures.scaling import Size
from mvalign.diffusion.backbones.stable.layout import Layout
from mvalign.diffusion.data import TrainingData

LONGEST = 4
"""The largest ratio of a bucket's sides."""
SAME = 0.02
"""Proportions that differ by less than this share count as the same."""
STEPS = 16
"""A bucket's sides are multiples of this fraction of the model's longer side: 32 pixels at 512."""


def training_size(layout: Layout, data: TrainingData, resolution: int | None) -> Size:
    """The model's own. It has the pictures' proportions, or is square where they have several."""
    if all(same_proportions(size, data.train.size) for size in data.sizes):
        return layout.size_for(data.native_size or data.train.size, resolution)
    return layout.size_for((1, 1), resolution)


def bucket(picture: Size, model: Size, factor: int) -> Size:
    """About the model's area in about the picture's proportions. Stretching makes up the rest, so nothing is cut."""
    if same_proportions(picture, model):
        return model
    ratio, area = min(max(picture[0] / picture[1], 1 / LONGEST), LONGEST), math.prod(model)
    step = factor * max(1, max(model) // (factor * STEPS))
    width, height = (step * max(1, round(math.sqrt(area * share) / step)) for share in (ratio, 1 / ratio))
    return width, height


def same_proportions(first: Size, second: Size) -> bool:
    return abs(math.log(first[0] * second[1] / (first[1] * second[0]))) < SAME
