"""Retouching a picture of any size. Beyond one glance at it, only the cells that may change cost anything."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from mvalign.contrasts.contrast import Pixels
from mvalign.contrasts.pictures.scaling import Mask, Size, size_of
from mvalign.contrasts.prompt import Prompt
from mvalign.diffusion.tensors import to_tensor
from mvalign.errors import InputError
from mvalign.networks.retoucher import CELL, SCALE, Plan, Retoucher, RetoucherSpec

AT_ONCE, BAND = 2**12, 2**20
"""Pixels that go through the network, and that are searched for them."""
LONGEST = 8
"""A glance is at most this many times as long as in training."""
PROBE, DOUBT = 2, 1.0
"""A large picture is first tried at this multiple of the glance. Where the log odds fall short by more, it stays."""


def zoom_of(spec: RetoucherSpec, size: Size) -> float:
    """How much larger things are than in training. In other proportions, the side that changed less tells."""
    ratios = [side / trained for side, trained in zip(size, spec.original_size, strict=True)]
    return max(min(ratios, key=lambda ratio: abs(math.log(ratio))), max(ratios) / LONGEST)


def frame_size(spec: RetoucherSpec, size: Size) -> Size:
    """Of a training picture's field of view, in a picture of this size."""
    width, height = (max(1, round(side * zoom_of(spec, size))) for side in spec.original_size)
    return width, height


def glance_size(spec: RetoucherSpec, size: Size) -> Size:
    scale = min(1, spec.architecture.glance / math.sqrt(math.prod(spec.original_size))) / zoom_of(spec, size)
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def glance_at(picture: Pixels, size: Size) -> Pixels:
    whole = not (picture.shape[1] % size[0] or len(picture) % size[1])  # Then Pillow has a quicker way.
    kernel = Image.Resampling.BOX if size[0] <= size_of(picture)[0] else Image.Resampling.BICUBIC
    return np.asarray(Image.fromarray(picture).resize(size, kernel, reducing_gap=1 if whole else None))


def places_of(rows: NDArray, columns: NDArray, size: Size, glance: Size) -> NDArray[np.float32]:
    """(pixel, 2), as the network takes them."""
    return ((np.stack([columns, rows], 1) + 0.5) * (np.divide(glance, size) / SCALE)).astype(np.float32)


def retouched_all(
    network: Retoucher, pictures: Pixels, factual: Sequence[Prompt], target: Sequence[Prompt], *, raw: bool = False
) -> tuple[Pixels, Mask]:
    """The edits and their masks. With `raw`, every pixel comes from the network."""
    edits, masks = pictures.copy(), np.zeros(pictures.shape[:-1], bool)
    for edit, mask, before, after in zip(edits, masks, factual, target, strict=True):
        if raw or before != after:
            _retouch(network, edit, mask, before, after, raw)
    return edits, masks


@torch.inference_mode()
def _retouch(network: Retoucher, picture: Pixels, mask: Mask, factual: Prompt, target: Prompt, raw: bool) -> None:
    """In place."""
    spec, device, size = network.spec, network.gather.weight.device, size_of(picture)
    glance = glance_size(spec, size)
    conditions = network.conditions([factual, target]).split(1)
    plan = network.plan(to_tensor(glance_at(picture, glance)[None], device), *conditions)
    if not plan.reach.isfinite().all():
        raise InputError("The retoucher's output is not finite. Its weights are damaged.")
    cells, extent = (plan.reach[0] > spec.reach).cpu().numpy() | raw, (glance[0] / CELL, glance[1] / CELL)
    probe = PROBE * glance[0], PROBE * glance[1]
    if size[0] >= 2 * probe[0] and not raw:
        down, across = (
            ((np.arange(few) + 0.5) * n / few).astype(int) for few, n in zip(probe[::-1], size[::-1], strict=True)
        )
        likely, small = np.zeros(probe[::-1], bool), picture[np.ix_(down, across)]
        for rows, columns in _pixels(cells, extent, probe):
            _, odds = _stroked(network, plan, glance, small, rows, columns)
            likely[rows, columns] = odds > spec.threshold - DOUBT
        cells, extent = ndimage.binary_dilation(likely, np.ones((3, 3))), probe
    for rows, columns in _pixels(cells, extent, size):
        after, odds = _stroked(network, plan, glance, picture, rows, columns)
        changes = ((odds > spec.threshold) & (after != picture[rows, columns]).any(1)) | raw
        picture[rows[changes], columns[changes]], mask[rows, columns] = after[changes], changes


def _stroked(
    network: Retoucher, plan: Plan, glance: Size, picture: Pixels, rows: NDArray, columns: NDArray
) -> tuple[Pixels, NDArray]:
    """These pixels' new colours, and the log odds that they change."""
    device = plan.reach.device
    places = torch.from_numpy(places_of(rows, columns, size_of(picture), glance)).to(device)
    colours = torch.from_numpy(picture[rows, columns]).to(device) / 255
    stroke = network.stroke(plan, places[None], colours[None], torch.tensor([glance], device=device) / (2 * SCALE))
    return (255 * stroke.colours[0]).round().clamp(0, 255).byte().cpu().numpy(), stroke.mask[0].cpu().numpy()


def _pixels(cells: Mask, extent: tuple[float, float], size: Size) -> Iterator[tuple[NDArray, NDArray]]:
    """The rows and columns of the pixels in these cells, some at a time. The picture is `extent` cells large."""
    across, down = (((np.arange(n) + 0.5) * (count / n)).astype(int) for n, count in zip(size, extent, strict=True))
    band = max(1, BAND // size[0])
    for top in range(0, size[1], band):
        rows, columns = np.nonzero(cells[down[top : top + band]][:, across])
        for start in range(0, len(rows), AT_ONCE):
            yield top + rows[start : start + AT_ONCE], columns[start : start + AT_ONCE]
