"""Trees of tensors, and pairs of worlds as an axis."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

Tree = Any
"""A tensor, or tuples and dicts of them, each leading with the batch. A condition is one."""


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


def swapped(tree: Tree) -> Tree:
    """Each world of a pair in the other's place."""
    return each(lambda tensor: tensor.flip(1), tree)


def leading(values: Tensor, like: Tensor) -> Tensor:
    """Values for the leading axes of `like`, shaped to multiply it with."""
    return values.reshape(*values.shape, *[1] * (like.ndim - values.ndim))
