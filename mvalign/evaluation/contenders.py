"""What gets scored: a model's method, anyone's function, a folder of finished edits, and the references."""

import itertools
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from mvalign.contrasts.contrast import Pixels
from mvalign.contrasts.pictures.scaling import Mask, fit, paste, size_of
from mvalign.contrasts.prompt import Prompt
from mvalign.editing.editor import Editor
from mvalign.editing.methods import Settings
from mvalign.errors import InputError
from mvalign.evaluation.baselines import BASELINES
from mvalign.evaluation.cases import Case, Caveats, spelt
from mvalign.evaluation.options import Options
from mvalign.evaluation.outside import EditFunction, FinishedEdits, Opener, call_editor, name_of
from mvalign.networks.pixels import to_pixels

Entry = Editor | EditFunction | str | os.PathLike[str]
Entries = Entry | Sequence["Entries"] | Mapping[str, "Entries"]
"""Those under one name are seeds of one editor."""
COPY, TRUTH, VAE, ORACLE = "copy", "truth", "vae", "oracle"
RESERVED = (COPY, TRUTH, VAE, ORACLE, *BASELINES)


@dataclass(frozen=True)
class Contender:
    """One seed of an editor. Its other seeds have the same name."""

    name: str
    draw: Callable[[Sequence[Case]], list[Pixels]]
    source: str = ""
    """The model, function or folder."""
    fixed: bool = False
    """It has one answer to a case, and cannot be asked for further edits."""
    editor: Editor | None = None
    settings: Settings | None = None
    seed: int = 0
    """Its place among the editor's seeds."""


def named(entries: Entries, name: str | None = None) -> Iterator[tuple[str | None, Entry]]:
    """Each entry, with the name that the caller gave it."""
    if isinstance(entries, Mapping):
        for key, part in entries.items():
            yield from named(part, str(key))
    elif isinstance(entries, Sequence) and not isinstance(entries, str):
        for part in entries:
            yield from named(part, name)
    elif isinstance(entries, Editor | str | os.PathLike) or callable(entries):
        yield name, entries
    else:
        raise InputError(f"An editor is an Editor, a function or a folder of edits, not a {type(entries).__name__}.")


def entered(entries: Sequence[tuple[str | None, Entry]], options: Options, caveats: Caveats) -> list[Contender]:
    """A lone model's rows are named by method, and a lone folder's is `edits`."""
    models = sum(isinstance(entry, Editor) for _, entry in entries)
    folders = sum(isinstance(entry, str | os.PathLike) for _, entry in entries)
    seeds = range(options.seed, options.seed + options.seeds)
    openers = {"": Opener(caveats, restores=False)}
    if options.restore:
        if models == len(entries):
            raise InputError("--restore is for outside editors. Give --edits or --editor.")
        openers[", restored"] = Opener(caveats, restores=True)
    groups: dict[tuple[object, str], list[Contender]] = defaultdict(list)
    for place, (name, entry) in enumerate(entries):
        if isinstance(entry, Editor):
            prefix = f"{name or entry.name}: " if name or models > 1 else ""
            found = [of_model(entry, settings, prefix) for settings in _methods(entry, options, seeds)]
        elif callable(entry):
            label = name or name_of(entry)
            found = [
                Contender(label + ending, partial(call_editor, entry, label, seed, opened), name_of(entry))
                for (ending, opened), seed in itertools.product(openers.items(), seeds)
            ]
        else:
            label = name or (str(entry) if folders > 1 else "edits")
            found = [
                Contender(label + ending, FinishedEdits(Path(entry), opened), str(entry), fixed=True)
                for ending, opened in openers.items()
            ]
        for contender in found:
            groups[name or place, contender.name].append(contender)
    return list(_told_apart(groups.values()))


def _told_apart(editors: Iterable[list[Contender]]) -> Iterator[Contender]:
    taken = set(RESERVED)
    for seeds in editors:
        name, count = seeds[0].name, 1
        while name in taken:
            count += 1
            name = f"{seeds[0].name} ({count})"
        taken.add(name)
        yield from (replace(contender, name=name, seed=place) for place, contender in enumerate(seeds))


def _methods(editor: Editor, options: Options, seeds: range) -> Iterator[Settings]:
    methods = editor.methods if "all" in options.methods else options.methods or editor.methods[:1]
    for method, seed in itertools.product(methods, seeds):
        guidance = None if method == "twin" and len(methods) > 1 else options.guidance
        yield editor.settings(method, options.steps, guidance=guidance, raw=options.raw, seed=seed)


def of_model(editor: Editor, settings: Settings, prefix: str = "") -> Contender:
    draw = partial(_draw, editor, settings)
    return Contender(prefix + settings.method, draw, editor.name, editor=editor, settings=settings)


def references(editors: Sequence[Editor], paired: bool) -> list[Contender]:
    """Doing nothing; the truth; and the best that a latent model can draw, the truth through its VAE."""
    found = [Contender(COPY, lambda cases: [case.picture for case in cases])]
    latent = [editor for editor in editors if editor.backbone.codec.lossy]
    if paired:
        found.append(Contender(TRUTH, _truths, fixed=True))
        found += [Contender(VAE, partial(_round_trips, editor), fixed=True) for editor in latent[:1]]
    return found


def _truths(cases: Sequence[Case]) -> list[Pixels]:
    return [case.truth for case in cases if case.truth is not None]


@torch.inference_mode()
def _round_trips(editor: Editor, cases: Sequence[Case]) -> list[Pixels]:
    size = size_of(cases[0].picture)
    latents = editor.backbone.encode(fit(np.stack(_truths(cases)), editor.backbone.size_for(size)))
    return list(fit(to_pixels(editor.backbone.codec.decode(latents)), size))


def prompt_for(editor: Editor, prompt: Prompt) -> Prompt:
    caption = prompt.caption if editor.backbone.conditioner.captions else None
    return Prompt(spelt(editor, prompt.state), caption, prompt.estimated)


def _draw(editor: Editor, settings: Settings, cases: Sequence[Case]) -> list[Pixels]:
    """As `Editor.edit` does it: drawn at the model's size, and laid over the picture at its own."""
    edits = [case.picture for case in cases]
    prompts = [(prompt_for(editor, case.factual), prompt_for(editor, case.target)) for case in cases]
    asked = [index for index, (factual, target) in enumerate(prompts) if settings.raw or factual != target]
    if not asked:
        return edits
    if edits[0].ndim == 4 and not editor.backbone.clips:
        return [_frame_by_frame(editor, settings, case) for case in cases]
    pictures = fit(np.stack([edits[index] for index in asked]), editor.size_for(size_of(edits[0]), settings))
    factuals, targets = zip(*(prompts[index] for index in asked), strict=True)
    for index, picture, mask in zip(asked, *editor.draw(pictures, factuals, targets, settings), strict=True):
        if edits[index].shape != picture.shape:
            picture = _pasted(edits[index], picture, mask)
        edits[index] = picture
    return edits


def _pasted(original: Pixels, edited: Pixels, mask: Mask) -> Pixels:
    if original.ndim == 4:
        return np.stack(list(map(_pasted, original, edited, mask)))
    return paste(original, edited, mask)[0]


def _frame_by_frame(editor: Editor, settings: Settings, case: Case) -> Pixels:
    """A frame that recurs is edited once."""
    edits: dict[bytes, Pixels] = {}
    for frame in case.picture:
        if frame.tobytes() not in edits:
            edits[frame.tobytes()] = _draw(editor, settings, [replace(case, picture=frame)])[0]
    return np.stack([edits[frame.tobytes()] for frame in case.picture])
