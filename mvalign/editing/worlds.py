"""Parallel worlds with no input picture: states from one noise of the causal model, pictures from one noise."""

import logging
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from mvalign.causal import State
from mvalign.causal.node import spelt
from mvalign.contrasts.contrast import Contrast, World
from mvalign.contrasts.montage import montage
from mvalign.contrasts.pictures import save_picture
from mvalign.contrasts.prompt import Prompt
from mvalign.editing import ranges
from mvalign.editing.editor import Editor
from mvalign.errors import InputError

log = logging.getLogger(__name__)

CANDIDATES = 256


def parallel_worlds(
    editor: Editor,
    seed: int = 0,
    set: Mapping[str, object] | None = None,
    given: Mapping[str, object] | None = None,
    captions: Sequence[str] = (),
    steps: int | None = None,
    guidance: float | None = None,
) -> Contrast:
    """A world in which `given` holds, and its counterfactual under `set` or a random change. Or a world a caption."""
    if captions:
        editor.check_takes_prompts()
    if not (captions or editor.causal.names):
        raise InputError(f"{editor.name} has no variables. Give a --prompt for each world.")
    intervened: tuple[str, ...]
    if captions:
        prompts, intervened = [Prompt(caption=caption) for caption in captions], ("caption",)
    else:
        factual, counterfactual, do = _states(editor, seed, editor.resolve(set), editor.resolve(given))
        prompts, intervened = [Prompt(factual), Prompt(counterfactual)], tuple(do)
        for note in dict.fromkeys(
            ranges.notes_on(editor.ranges, factual) + ranges.notes_on(editor.ranges, counterfactual)
        ):
            log.warning("%s", note)
    pictures = editor.sample(prompts, seed, steps, guidance)
    worlds = [World(pictures[0], dict(prompts[0].state), (), prompts[0].caption)]
    for picture, prompt in zip(pictures[1:], prompts[1:], strict=True):
        worlds.append(World(picture, dict(prompt.state), intervened, prompt.caption))
    return Contrast(str(seed), tuple(worlds))


def _states(editor: Editor, seed: int, do: State, given: State) -> tuple[State, State, State]:
    """Of many candidates, the first in which the model knows every value and `do` changes something."""
    causal, random = editor.causal, np.random.default_rng(seed)
    noise = causal.noise(CANDIDATES, random, {name: (value,) for name, value in given.items()})
    factuals = [causal.decode(codes) for codes in causal.solve(noise)]
    known = {name: editor.values(name) for name in causal.categories}
    if not do:
        options: list[tuple[str, object]] = [(name, value) for name in known for value in known[name]]
        for name, (low, high) in editor.ranges.items():
            options += [(name, causal[name].rounded(random.uniform(low, high))) for _ in range(2)]
        options = [(name, value) for name, value in options if value != factuals[0][name]] or options
        do = dict([options[random.integers(len(options))]])

    def flaws(worlds: tuple[State, State]) -> tuple[int, bool]:
        strange = sum(state[name] not in values for state in worlds for name, values in known.items())
        strange += sum(len(ranges.notes_on(editor.ranges, state)) for state in worlds)
        return strange, worlds[0] == worlds[1]

    counterfactuals = map(causal.decode, causal.solve(noise, do))
    factual, counterfactual = min(zip(factuals, counterfactuals, strict=True), key=flaws)
    for name in given.keys() & causal.numbers.keys():  # Its way through the noise and back rounds a number.
        if counterfactual[name] == factual[name]:
            counterfactual[name] = given[name]
        factual[name] = given[name]
    return factual, counterfactual, do


def save_sheet(contrasts: Sequence[Contrast], path: Path) -> None:
    """A column a seed and a row a world; one seed's worlds stand side by side."""

    def label(world: World) -> str:
        words = world.caption or " ".join(f"{name}={spelt(world.state[name])}" for name in world.intervened)
        return textwrap.fill(words or "factual", 28, max_lines=3)

    grid = [[world.picture for world in contrast.worlds] for contrast in contrasts]
    if len(contrasts) == 1:
        save_picture(montage(grid, below=[label(world) for world in contrasts[0].worlds]), path)
    else:
        above, below = [f"seed {one.id}" for one in contrasts], [label(one.worlds[-1]) for one in contrasts]
        save_picture(montage(list(zip(*grid, strict=True)), above=above, below=below), path)
