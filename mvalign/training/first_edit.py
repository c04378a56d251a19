"""A first edit to try with a new model."""

import itertools
from collections.abc import Collection
from pathlib import Path

import numpy as np

from mvalign import outputs
from mvalign.causal.node import spelt
from mvalign.contrasts.clips import save_clip
from mvalign.contrasts.contrast import UNEDITED, ContrastSource, World
from mvalign.contrasts.pictures import save_picture
from mvalign.contrasts.prompt import Prompt
from mvalign.contrasts.training_data import TrainingData

SEARCHED = 32


def leave_example(data: TrainingData, out: Path, *, unread: Collection[str] = (), twin: bool = False) -> list[str]:
    """Save a picture in the model folder, and return the arguments of `mvalign edit` that change it."""
    source = data.validation if len(data.validation) and not unread else data.train
    factual, other = (*source[0].worlds, source[len(source) - 1].worlds[0])[:2]
    words = ["--image", str(_save(factual, out))]
    if not factual.state:
        return [*words, *_prompts(source, twin)]
    name, value = _what_if(factual, other, data.known_values())
    words += ["--set", f"{name}={spelt(value)}"]
    for name in unread:
        words += ["--given", f"{name}={factual.state[name]}"]
    return words


def _save(world: World, out: Path) -> Path:
    """Under the first name that no file of the user's has."""
    names = itertools.chain(["example.png"], (f"example-{number}.png" for number in itertools.count(2)))
    path = next(out / name for name in names if outputs.is_free(out / name))
    if world.timing:
        save_clip(np.asarray(world.picture), world.timing.durations, path)
    else:
        save_picture(world.picture, path)
    outputs.record([path])
    return path


def _prompts(source: ContrastSource, twin: bool) -> list[str]:
    """Two that differ: where every picture has one caption, the edit leads to it from none."""
    factual, *others = source[0].worlds
    if others and twin and Prompt.of_edit(factual, others[0])[0].caption == UNEDITED:
        return ["--prompt", others[0].caption or ""]
    later = (source[index].worlds[0] for index in range(1, min(len(source), SEARCHED)))
    for other in itertools.chain(others, later):
        if other.caption != factual.caption:
            return ["--source-prompt", factual.caption or "", "--prompt", other.caption or ""]
    return ["--source-prompt", "", "--prompt", factual.caption or ""]


def _what_if(factual: World, other: World, known: dict[str, tuple[str, ...]]) -> tuple[str, str | float]:
    """What was set in the other world, or else any change that the model knows."""
    for name in other.intervened:
        if name not in known or other.state[name] in known[name]:
            return name, other.state[name]
    for name, value in other.state.items():
        if name not in known and value != factual.state[name]:
            return name, value
    for name, values in known.items():
        for value in values:
            if value != factual.state[name]:
                return name, value
    return next(iter(factual.state.items()))
