"""Pictures as tensors."""

import numpy as np
import torch
from torch import Tensor

from mvalign.contrasts.contrast import Pixels
from mvalign.diffusion.tensors import sent
from mvalign.errors import InputError


def to_tensor(pictures: Pixels, device: torch.device | str = "cpu") -> Tensor:
    """(..., height, width, 3) bytes as (..., 3, height, width) in [-1, 1]."""
    return sent(torch.from_numpy(np.array(pictures)), torch.device(device)).movedim(-1, -3) / 127.5 - 1


def to_pixels(pictures: Tensor) -> Pixels:
    """The inverse of `to_tensor`. NaN would come out as a black picture, so it is an error."""
    if not pictures.isfinite().all():
        raise InputError("The model's output is not finite. Its weights are damaged, or it needs more precision.")
    return ((pictures.float() + 1) * 127.5).round().clamp(0, 255).byte().movedim(-3, -1).contiguous().cpu().numpy()
