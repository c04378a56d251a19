"""A first edit to try with a new model."""

from pathlib import Path

from mvalign.contrasts.contrast import World
from mvalign.contrasts.pictures import save_picture
from mvalign.diffusion.data import TrainingData


def leave_example(data: TrainingData, out: Path, *, reads: bool = True) -> list[str]:
    """Save a picture in the model folder, and return the arguments of `mvalign edit` that change it."""
    source = data.validation if len(data.validation) and reads else data.train
    factual, other = (*source[0].worlds, source[len(source) - 1].worlds[0])[:2]
    save_picture(factual.picture, out / "example.png")
    words = ["--image", str(out / "example.png")]
    if not factual.state:
        return [*words, "--source-prompt", factual.caption or "", "--prompt", other.caption or ""]
    words += ["--set", "=".join(_what_if(factual, other, data.known_values()))]
    if not reads:
        for fact in factual.state.items():
            words += ["--given", "=".join(fact)]
    return words


def _what_if(factual: World, other: World, known: dict[str, tuple[str, ...]]) -> tuple[str, str]:
    """What was set in the other world, or else any change that the model knows."""
    for name in other.intervened:
        if other.state[name] in known[name]:
            return name, other.state[name]
    for name, values in known.items():
        for value in values:
            if value != factual.state[name]:
                return name, value
    return next(iter(factual.state.items()))
