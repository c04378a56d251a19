"""The head of photographs: a transform of the full-size pixels. Only the cells that may change cost anything."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from torch import Tensor, nn
from torch.nn import functional as F

from mvalign.backbones.codecs import Codec
from mvalign.backbones.heads.plain import Errors, Head, Labeller, Truth
from mvalign.backbones.heads.thumbnails import places_of, thumbnail_size, thumbnails, zoom_of
from mvalign.backbones.heads.transform_examples import PixelLabeller
from mvalign.config import RetoucherConfig
from mvalign.contrasts.contrast import Pixels
from mvalign.contrasts.pictures.scaling import Mask, Size, size_of
from mvalign.contrasts.training_data import TrainingData
from mvalign.diffusion.tensors import each, flat, paired
from mvalign.diffusion.twin import area_weight
from mvalign.errors import InputError
from mvalign.networks.pixel_transform import PixelTransform
from mvalign.networks.protocol import Output
from mvalign.networks.retoucher import CELL, SCALE, CoarsePrediction, RetoucherSpec

AT_ONCE, BAND = 2**12, 2**20
"""Pixels that go through the network, and that are searched for them."""
PROBE, DOUBT = 2, 1.0
"""A large picture is first tried at this multiple of the thumbnail. Where the log odds fall short by more, it stays."""
BACKGROUND = 0.3
"""What an unchanged pixel's error weighs against a changed one's."""


class TransformHead(Head):
    any_size = True

    def __init__(self, spec: RetoucherSpec, config: RetoucherConfig) -> None:
        self.spec = spec
        self.config = config
        self.transform = PixelTransform(spec.architecture)

    def layers(self) -> dict[str, nn.Module]:
        return {"layers": self.transform.hidden, "head.stroke": self.transform.last}

    def labeller(self, data: TrainingData) -> Labeller:
        clutter = data.surveyed if self.config.augment else None
        return PixelLabeller(thumbnail_size(self.spec, data.train.size), self.config.pixels, clutter, data.tolerance)

    def errors(self, output: Output, truth: Truth, area_power: float) -> Errors:
        coarse, labels = flat(output.features), truth.labels
        found = self.transform(coarse, labels.places, labels.before / 255, labels.centre)
        changed = labels.changed.float()
        weights = labels.weights * area_weight((labels.weights * changed).sum(1, keepdim=True), area_power)
        painted = weights * changed.clamp(min=BACKGROUND * found.mask.detach().sigmoid())
        squares = (found.colours - labels.after / 255).square()
        mask = F.binary_cross_entropy_with_logits(found.mask, changed, reduction="none")

        cells = F.max_pool2d(truth.changed, CELL, ceil_mode=True).repeat_interleave(2, 0)
        rows, columns = cells.shape[-2:]
        reach = F.binary_cross_entropy_with_logits(coarse.reach[:, None, :rows, :columns], cells, reduction="none")
        on_change = (coarse.attention[..., :rows, :columns].exp() * cells).sum((2, 3))
        return paired(
            {
                "picture": (1.0, (painted * (squares + 2.5e-5).sqrt().mean(2)).sum(1)),
                "squares": (1.0, ((painted * squares.mean(2)).sum(1) + 1e-5).sqrt()),
                "mask": (0.1, (weights * mask).sum(1)),
                "reach": (0.3, reach.flatten(1).mean(1)),
                "landmarks": (0.01, -(on_change + 0.01).log().mean(1)),
            }
        )

    def inputs(self, pictures: Pixels) -> Pixels:
        return thumbnails(pictures, thumbnail_size(self.spec, size_of(pictures)))

    def field_of_view(self, size: Size) -> Size:
        width, height = (max(1, round(side * zoom_of(self.spec, size))) for side in self.spec.original_size)
        return width, height

    def render(self, output: Output, latent: Tensor, pictures: Pixels, codec: Codec, raw: bool) -> tuple[Pixels, Mask]:
        if not output.features.reach.isfinite().all():
            raise InputError("The retoucher's output is not finite. Its weights are damaged.")
        edits = pictures.copy()
        masks = np.zeros(pictures.shape[:-1], bool)
        for index, (edit, mask) in enumerate(zip(edits, masks, strict=True)):
            coarse = each(partial(torch.narrow, dim=0, start=index, length=1), output.features)
            self._retouch(coarse, edit, mask, raw)
        return edits, masks

    def _retouch(self, coarse: CoarsePrediction, picture: Pixels, mask: Mask, raw: bool) -> None:
        """In place."""
        size = size_of(picture)
        width, height = thumbnail = thumbnail_size(self.spec, size)
        cells = (coarse.reach[0] > self.spec.reach).cpu().numpy() | raw
        extent = width / CELL, height / CELL
        probe = PROBE * width, PROBE * height
        if size[0] >= 2 * probe[0] and not raw:
            small = picture[np.ix_(_centres(probe[1], size[1]), _centres(probe[0], size[0]))]
            likely = np.zeros(probe[::-1], bool)
            for rows, columns in _pixels(cells, extent, probe):
                _, odds = self._predict(coarse, thumbnail, small, rows, columns)
                likely[rows, columns] = odds > self.spec.threshold - DOUBT
            cells = ndimage.binary_dilation(likely, np.ones((3, 3)))
            extent = probe
        for rows, columns in _pixels(cells, extent, size):
            after, odds = self._predict(coarse, thumbnail, picture, rows, columns)
            changes = (odds > self.spec.threshold) | raw
            picture[rows[changes], columns[changes]] = after[changes]
            mask[rows, columns] = changes

    def _predict(
        self, coarse: CoarsePrediction, thumbnail: Size, picture: Pixels, rows: NDArray, columns: NDArray
    ) -> tuple[Pixels, NDArray]:
        """These pixels' new colours, and the log odds that they change."""
        device = coarse.reach.device
        places = torch.from_numpy(places_of(rows, columns, size_of(picture), thumbnail)).to(device)
        colours = torch.from_numpy(picture[rows, columns]).to(device) / 255
        centre = torch.tensor([thumbnail], device=device) / (2 * SCALE)
        found = self.transform(coarse, places[None], colours[None], centre)
        return (255 * found.colours[0]).round().clamp(0, 255).byte().cpu().numpy(), found.mask[0].cpu().numpy()


def _centres(count: int, length: float) -> NDArray:
    """Of `count` equal parts of a length, rounded down."""
    return ((np.arange(count) + 0.5) * (length / count)).astype(int)


def _pixels(cells: Mask, extent: tuple[float, float], size: Size) -> Iterator[tuple[NDArray, NDArray]]:
    """The rows and columns of the pixels in these cells, some at a time. The picture is `extent` cells large."""
    across, down = map(_centres, size, extent)
    band = max(1, BAND // size[0])
    for top in range(0, size[1], band):
        rows, columns = np.nonzero(cells[down[top : top + band]][:, across])
        for start in range(0, len(rows), AT_ONCE):
            yield top + rows[start : start + AT_ONCE], columns[start : start + AT_ONCE]
