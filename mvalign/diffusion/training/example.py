"""A first edit to try with a new model."""

from pathlib import Path

from mvalign.contrasts.pictures import save_picture
from mvalign.diffusion.training.data import TrainingData


def leave_example(data: TrainingData, out: Path, *, reads: bool = True) -> list[str]:
    """Save a picture in the model folder, and return the arguments of `mvalign edit` that change it."""
    source, picture = data.validation if len(data.validation) and reads else data.train, out / "example.png"
    factual, other = (*source[0].worlds, source[len(source) - 1].worlds[0])[:2]
    save_picture(factual.picture, picture)
    if not factual.state:
        return ["--image", str(picture), "--source-prompt", factual.caption or "", "--prompt", other.caption or ""]
    known = data.values or {name: variable.values for name, variable in source.causal.variables.items()}
    settings = [(name, other.state[name]) for name in other.intervened if other.state[name] in known[name]]
    settings += [(name, value) for name, values in known.items() for value in values if value != factual.state[name]]
    facts = [word for fact in factual.state.items() for word in ("--given", "=".join(fact)) if not reads]
    return ["--image", str(picture), "--set", "=".join([*settings, *factual.state.items()][0]), *facts]
