"""The sizes at which pictures of other proportions than the model's are trained on and edited."""

import math

from mvalign.contrasts.pictures.scaling import Size
from mvalign.contrasts.training_data import TrainingData
from mvalign.pretrained.stable_layout import StableLayout

LONGEST = 4
"""The largest ratio of a bucket's sides."""
SAME = 0.02
"""Proportions that differ by less than this share count as the same."""
STEPS = 16
"""A bucket's sides are multiples of this fraction of the model's longer side: 32 pixels at 512."""


def training_size(layout: StableLayout, data: TrainingData, resolution: int | None) -> Size:
    """The model's own. It has the pictures' proportions, or is square where they have several."""
    size = layout.size_for(data.native_size or data.train.size, resolution, layout.factor)
    if len(data.sizes) == 1 or all(bucket(own, size, layout.factor) == size for own in data.sizes):
        return size
    return layout.size_for((1, 1), resolution, layout.factor)


def bucket(picture: Size, model: Size, factor: int) -> Size:
    """About the model's area in about the picture's proportions. Stretching makes up the rest, so nothing is cut."""
    scale = max(model) / max(picture)
    if all(abs(scale * own - side) <= max(factor / 2, SAME * side) for own, side in zip(picture, model, strict=True)):
        return model
    ratio, area = min(max(picture[0] / picture[1], 1 / LONGEST), LONGEST), math.prod(model)
    step = factor * max(1, max(model) // (factor * STEPS))
    width, height = (step * max(1, round(math.sqrt(area * share) / step)) for share in (ratio, 1 / ratio))
    return width, height
