"""Examples as tensors on the network's device."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torch.utils.data import default_collate

from mvalign.backbones.backbone import Backbone
from mvalign.diffusion.cross_world import Crossing
from mvalign.diffusion.tensors import Tree, each, flat, paired, sent, swapped
from mvalign.networks.protocol import Reference
from mvalign.training.examples import Example, Prompts


@dataclass(frozen=True)
class Batch:
    """Pairs of worlds, encoded. Tensors lead with (pair, world), or with (pair,) where both worlds share them."""

    clean: Tensor
    noise: Tensor
    """(pair, 1, channel, y, x)"""
    t: Tensor
    condition: Tree
    prompts: Sequence[Prompts]
    """Of `condition`, which may leave variables out."""
    whole_prompts: Sequence[Prompts]
    changed: Tensor
    """(pair, 1, y, x): 1 at the cells whose pixels differ between the worlds."""
    parallel: Tensor
    """False for two lone pictures, which teach denoising alone. It stays on the CPU, where L1 chooses by it."""
    twin: Tensor
    """Whether each world is shown the other."""
    reference: Reference
    """(pair x world, ...): what it is shown then."""
    labels: Tree
    """The head's."""
    crossed: Tensor
    """Whether each world's input comes from the other, for cross-world denoising."""
    crossing: Crossing | None
    """How, if any does."""


def encode(examples: Sequence[Example], backbone: Backbone) -> Batch:
    """They have one size."""

    def stacked(values: Sequence[Tree]) -> Tree:
        if values[0] is None:
            return None
        return each(lambda tensor: sent(tensor, backbone.device), default_collate(list(values)))

    def field(name: str) -> Tree:
        return stacked([getattr(example, name) for example in examples])

    def conditions(pairs: Sequence[Prompts]) -> Tree:
        return paired(backbone.condition([prompt for pair in pairs for prompt in pair]))

    clean = paired(backbone.encode(np.concatenate([example.pictures for example in examples])))
    shape = 1, *clean.shape[2:]
    noise = [np.random.default_rng(example.noise_seed).standard_normal(shape, np.float32) for example in examples]
    prompts = [example.prompts for example in examples]
    condition = conditions(prompts)

    shown = clean.clone()
    for index, example in enumerate(examples):
        if example.degraded is not None:
            shown[index] = backbone.encode(example.degraded)
    read = condition
    if any(example.estimated for example in examples):
        read = conditions([example.estimated or example.prompts for example in examples])

    twins, dropped = (field(name).repeat_interleave(2) for name in ("twin", "dropped"))

    return Batch(
        clean=clean,
        noise=stacked(noise),
        t=field("t"),
        condition=condition,
        prompts=prompts,
        whole_prompts=[example.whole_prompts for example in examples],
        changed=F.max_pool2d(field("changed").float(), backbone.codec.factor)[:, None],
        parallel=torch.tensor([example.parallel for example in examples]),
        twin=field("twin"),
        reference=Reference(flat(swapped(shown)), flat(swapped(read)), twins, dropped=dropped),
        labels=field("labels"),
        crossed=field("crossed"),
        crossing=field("crossing") if any(example.crossed for example in examples) else None,
    )
