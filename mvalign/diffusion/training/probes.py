"""The pixels at which a twin's choice of colour is trained: a sample of those that change, and of their rim."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from mvalign.diffusion.training.batches import Batch
from mvalign.diffusion.training.data import packed

PROBES = 192
RIM = 0.25
"""What an unchanged neighbour weighs. Painted right, it is kept even where the mask spills over."""


class Probes(NamedTuple):
    """Each is (pair, world, probes)."""

    places: Tensor
    colours: Tensor
    weights: Tensor


def probe(batch: Batch, palette: Tensor) -> Probes:
    changed = batch.changed.cpu().float()
    worth = torch.maximum(changed, RIM * F.max_pool2d(changed, 3, 1, 1)).flatten(1).numpy()
    places = np.zeros((len(worth), 2, PROBES), np.int64)
    for index, pair in enumerate(batch.pairs):
        # Evenly spaced along the cumulative worth, from a random start: unbiased, with hardly a pixel twice.
        total = np.cumsum(worth[index], dtype=np.float64)
        places[index] = np.searchsorted(total, (np.arange(PROBES) + pair.random.random((2, 1))) / PROBES * total[-1])
    pixels = batch.pictures.reshape(len(worth), 2, -1, 3)
    wanted, known = packed(np.take_along_axis(pixels, places[..., None], 2)), packed(palette.cpu().numpy())
    colours = np.searchsorted(known, wanted).clip(max=len(known) - 1)
    weights = ((known[colours] == wanted) * worth.sum(1)[:, None, None] / PROBES).astype(np.float32)
    return Probes(*(torch.from_numpy(array).to(batch.clean.device) for array in (places, colours, weights)))
