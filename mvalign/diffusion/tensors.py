"""What goes into a denoiser and what comes out: pictures as tensors, conditions, and batches of pairs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_map, tree_map_only

from mvalign.contrasts.contrast import Pixels
from mvalign.contrasts.prompt import Prompt
from mvalign.errors import InputError

Tree = Any
"""A tensor, or tuples and dicts of them, each leading with the batch. A condition is one."""


class Output(NamedTuple):
    value: Tensor
    """What the schedule says that the denoiser predicts. In fp32."""
    mask: Tensor | None = None
    """(batch, 1, y, x): logits that a cell of the latent differs from the twin's."""
    own_loss: Tensor | None = None
    """(batch,): the backbone's `TwinTerm`, where it was given labels."""


Network = Callable[..., Output]
"""`network(noisy, t, condition)`, and `network(noisy, t, condition, twin)` where the backbone has twins."""


@dataclass(frozen=True)
class Batch:
    """Pairs of worlds, encoded. Tensors lead with (pair, world), or with (pair,) where both worlds share them."""

    clean: Tensor
    """(pair, world, channel, y, x)"""
    noise: Tensor
    """(pair, 1, channel, y, x)"""
    t: Tensor
    condition: Tree
    prompts: Sequence[Sequence[Prompt]]
    """Of `condition`, which may leave variables out."""
    whole_prompts: Sequence[Sequence[Prompt]]
    changed: Tensor
    """(pair, 1, y, x): 1 at the cells whose pixels differ between the worlds."""
    parallel: Tensor
    """False for two lone pictures, which teach denoising alone. It stays on the CPU, where L1 chooses by it."""
    twin: Tensor
    """Whether each world is shown the other."""
    shown: Tensor
    """Each world as it is shown to the other."""
    labels: Tree
    """Of the backbone's `TwinTerm`."""
    crossed: Tensor
    """Whether each world's input comes from the other, for cross-world denoising."""
    crossing: Tree
    """How, if the loss has that term."""


class Term(NamedTuple):
    """One term of a loss."""

    weight: float
    values: Tensor
    """Usually one a pair."""
    total: int
    """How many values the whole step has, over all its passes and processes."""

    def share(self) -> Tensor:
        """What these values add to the step's mean."""
        return self.values.sum() / self.total


Terms = Mapping[str, Term]


def each(function: Callable[[Tensor], Tensor], tree: Tree) -> Tree:
    return tree_map_only(Tensor, function, tree)


def sent(tensor: Tensor, device: torch.device) -> Tensor:
    """On the device. A plain copy to CUDA would wait for all the work that is queued there."""
    return tensor.to(device, non_blocking=device.type == "cuda")


def flat(tree: Tree) -> Tree:
    """(pair, world, ...) as (pair x world, ...), which a network takes."""
    return each(lambda tensor: tensor.flatten(0, 1), tree)


def paired(tree: Tree) -> Tree:
    """The inverse of `flat`."""
    return each(lambda tensor: tensor.unflatten(0, (-1, 2)), tree)


def after_one(first: Tree, batch: Tree) -> Tree:
    """A batch twice as long: `first`, or copies of it if it is a batch of one, and then `batch`."""
    return tree_map(lambda one, many: torch.cat([one.expand_as(many), many]), first, batch)


def to_tensor(pictures: Pixels, device: torch.device | str = "cpu") -> Tensor:
    """(..., height, width, 3) bytes as (..., 3, height, width) in [-1, 1]."""
    return sent(torch.from_numpy(np.array(pictures)), torch.device(device)).movedim(-1, -3) / 127.5 - 1


def to_pixels(pictures: Tensor) -> Pixels:
    """The inverse of `to_tensor`. NaN would come out as a black picture, so it is an error."""
    if not pictures.isfinite().all():
        raise InputError("The model's output is not finite. Its weights are damaged, or it needs more precision.")
    return ((pictures.float() + 1) * 127.5).round().clamp(0, 255).byte().movedim(-3, -1).contiguous().cpu().numpy()
