"""The maths alone: functions of tensors and of a denoiser, which any training loop can call. See docs/own-loop.md.

Latents of parallel worlds are (pair, world, channel, ..., y, x), and a term of a loss gives one value a pair.
"""

from mvalign.diffusion.alignment import (
    denoising,
    seed_consistency,
    structure_alignment,
    structure_weights,
    subspace_consistency,
)
from mvalign.diffusion.cross_world import Crossing, cross_world_error, crossed_input
from mvalign.diffusion.samplers import Solver, counterfactual, invert, sample
from mvalign.diffusion.schedule import Schedule

__all__ = [
    "Crossing",
    "Schedule",
    "Solver",
    "counterfactual",
    "cross_world_error",
    "crossed_input",
    "denoising",
    "invert",
    "sample",
    "seed_consistency",
    "structure_alignment",
    "structure_weights",
    "subspace_consistency",
]
