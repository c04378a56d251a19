"""What goes into a network and what comes out."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.utils._pytree import tree_map

from mvalign.diffusion.samplers import Denoiser
from mvalign.diffusion.tensors import Tree


class Reference(NamedTuple):
    """The factual world. A network that takes one is a twin."""

    latent: Tensor
    condition: Tree
    shown: Tensor
    """(batch,) bool: the other rows are denoised without it."""
    one_step: bool = True
    """A pass at the last timestep is the whole edit, so its noise is of no use."""
    dropped: Tensor | None = None
    """(batch,) bool: in training, the rows that are to pass through the network's cheap layers alone."""


class Output(NamedTuple):
    value: Tensor
    """What the schedule says that the network predicts. In fp32."""
    mask: Tensor | None = None
    """(batch, 1, y, x): logits that a cell of the latent differs from the reference's."""
    features: Tree = None
    """For a head with layers of its own."""


Network = Callable[..., Output]
"""`network(noisy, t, condition)`, or `network(noisy, t, condition, reference)`."""


def bind(network: Network, condition: Tree, guidance: float = 1.0, empty: Tree = None) -> Denoiser:
    """The network under one condition, with classifier-free guidance away from the `empty` one."""

    def plain(noisy: Tensor, t: int, condition: Tree = condition) -> Tensor:
        return network(noisy, torch.full((len(noisy),), t, device=noisy.device), condition).value

    def guided(noisy: Tensor, t: int) -> Tensor:
        both = tree_map(lambda one, many: torch.cat([one.expand_as(many), many]), empty, condition)
        free, led = plain(torch.cat([noisy, noisy]), t, both).chunk(2)
        return free + guidance * (led - free)

    return plain if guidance == 1 else guided
