"""A user's clip, checked against what a model knows."""

from mvalign.contrasts.clips import Clip, ClipSource, open_clip
from mvalign.contrasts.clips.stills import SAMPLED, moving_share
from mvalign.contrasts.contrast import evenly
from mvalign.contrasts.pictures import fit
from mvalign.errors import InputError
from mvalign.networks.clips.config import ClipSpec

PROPORTIONS = 0.05
"""By how much a clip's may differ from the model's."""
MORE_MOVING = 0.2
"""The share of the pixels that may move beyond the most in training."""


def opened(source: ClipSource, spec: ClipSpec, model: str) -> Clip:
    """With a frame for each of the model's."""
    clip = open_clip(source).on(spec.timing, f"the clips of {model}", spec.slowest)
    (width, height), (own_width, own_height) = clip.size, spec.size
    if abs(width * own_height / (height * own_width) - 1) > PROPORTIONS:
        raise InputError(
            f"{clip.name} is {width} x {height}, and the clips of {model} are {own_width} x {own_height}. "
            "Crop it to those proportions."
        )
    moving = moving_share(fit(clip.pixels[evenly(spec.frames, SAMPLED)], spec.size))
    if moving > spec.most_moving + MORE_MOVING:
        raise InputError(
            f"In {clip.name} {moving:.0%} of the pixels move, and in the clips of {model} {spec.most_moving:.0%} at "
            "most. The camera or the light seems to move. Stabilise it, or film from a tripod."
        )
    return clip
