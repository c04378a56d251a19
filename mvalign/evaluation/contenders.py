"""What gets scored: a model's method, anyone's function, a folder of finished edits, and the references."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image

from mvalign.causal import State
from mvalign.contrasts.contrast import Pixels
from mvalign.contrasts.pictures import PICTURE_SUFFIXES, open_picture
from mvalign.contrasts.pictures.scaling import fit, paste, size_of
from mvalign.contrasts.prompt import Prompt
from mvalign.editing.editor import Editor
from mvalign.editing.methods import Settings
from mvalign.errors import InputError
from mvalign.evaluation.cases import Case, spelt
from mvalign.evaluation.caveats import Caveats
from mvalign.evaluation.options import Options
from mvalign.foreign import users_code
from mvalign.networks.pixels import to_pixels

EditFunction = Callable[[Image.Image, State, State], Any]
"""`function(picture, factual, target)` returns a PIL image or an array."""
Entry = Editor | EditFunction | str | os.PathLike[str]
COPY, TRUTH, VAE, ORACLE = RESERVED = "copy", "truth", "vae", "oracle"


class Request(NamedTuple):
    picture: Pixels
    factual: Prompt
    target: Prompt


@dataclass(frozen=True)
class Contender:
    """One that can `draw` takes any request. The others only `look_up` the answer to a case."""

    name: str
    draw: Callable[[Sequence[Request]], list[Pixels]] | None = None
    look_up: Callable[[Case], Pixels] | None = None
    editor: Editor | None = None
    settings: Settings | None = None

    def told(self, cases: Sequence[Case]) -> list[Pixels]:
        if self.draw:
            return self.draw([Request(case.picture, case.factual, case.target) for case in cases])
        assert self.look_up
        return [self.look_up(case) for case in cases]


def named(entries: Entry | Sequence[Entry] | Mapping[str, Entry]) -> list[tuple[str | None, Entry]]:
    """Each entry, with the name that the caller gave it."""
    if isinstance(entries, Mapping):
        return [(str(name), entry) for name, entry in entries.items()]
    if isinstance(entries, list | tuple):
        return [(None, entry) for entry in entries]
    return [(None, entries)]  # type: ignore[list-item]


def contenders(entries: Sequence[tuple[str | None, Entry]], options: Options, caveats: Caveats) -> list[Contender]:
    """A lone model's rows are named by method, and a lone folder's is `edits`."""
    models = sum(isinstance(entry, Editor) for _, entry in entries)
    folders = sum(isinstance(entry, str | os.PathLike) for _, entry in entries)
    found: list[Contender] = []
    for name, entry in entries:
        if isinstance(entry, Editor):
            found += _methods(entry, f"{name or entry.name}: " if name or models > 1 else "", options)
        elif isinstance(entry, str | os.PathLike):
            finished = FinishedEdits(Path(entry), caveats)
            found.append(Contender(name or (str(entry) if folders > 1 else "edits"), look_up=finished))
        elif callable(entry):
            name = name or getattr(entry, "__name__", "editor").strip("<>")
            found.append(Contender(name, partial(_call, entry, name, caveats)))
        else:
            raise InputError(f"An editor is an Editor, a function or a folder of edits, not a {type(entry).__name__}.")
    return list(_told_apart(found))


def references(editors: Sequence[Editor], paired: bool) -> list[Contender]:
    """Doing nothing; the truth; and the best that a latent model can draw, the truth through its VAE."""
    found = [Contender(COPY, lambda requests: [request.picture for request in requests])]
    latent = [editor for editor in editors if editor.backbone.codec.lossy]
    if paired:
        found.append(Contender(TRUTH, look_up=_truth))
        found += [Contender(VAE, look_up=partial(_round_trip, editor)) for editor in latent[:1]]
    return found


def _truth(case: Case) -> Pixels:
    assert case.truth is not None
    return case.truth


@torch.inference_mode()
def _round_trip(editor: Editor, case: Case) -> Pixels:
    latent = editor.backbone.encode(fit(_truth(case), editor.backbone.size_for(size_of(case.picture)))[None])
    return fit(to_pixels(editor.backbone.codec.decode(latent))[0], size_of(case.picture))


def _told_apart(found: Iterable[Contender]) -> Iterator[Contender]:
    taken = set(RESERVED)
    for contender in found:
        name, count = contender.name, 1
        while name in taken:
            count += 1
            name = f"{contender.name} ({count})"
        taken.add(name)
        yield replace(contender, name=name)


def _methods(editor: Editor, prefix: str, options: Options) -> Iterator[Contender]:
    methods = options.methods or editor.methods[:1]
    if "all" in methods:
        methods = editor.methods
    for method in methods:
        guidance = None if method == "twin" and len(methods) > 1 else options.guidance
        settings = editor.settings(method, options.steps, guidance=guidance, raw=options.raw, seed=options.seed)
        yield Contender(prefix + method, partial(_draw, editor, settings), editor=editor, settings=settings)


def unmasked(contender: Contender) -> Contender:
    if not (contender.editor and contender.settings):
        return contender
    settings = replace(contender.settings, raw=True)
    return replace(contender, draw=partial(_draw, contender.editor, settings), settings=settings)


def prompt_for(editor: Editor, prompt: Prompt) -> Prompt:
    return Prompt(
        spelt(editor, prompt.state), prompt.caption if editor.backbone.conditioner.captions else None, prompt.estimated
    )


def _draw(editor: Editor, settings: Settings, requests: Sequence[Request]) -> list[Pixels]:
    """As `Editor.edit` does it: drawn at the model's size, and laid over the picture at its own."""
    edits, asked, pictures, factuals, targets = [], [], [], [], []
    for index, request in enumerate(requests):
        edits.append(request.picture)
        factual, target = prompt_for(editor, request.factual), prompt_for(editor, request.target)
        if settings.raw or factual != target:
            asked.append(index)
            pictures.append(fit(request.picture, editor.size_for(size_of(request.picture), settings)))
            factuals.append(factual)
            targets.append(target)
    if not asked:
        return edits
    for index, picture, mask in zip(asked, *editor.draw(np.stack(pictures), factuals, targets, settings), strict=True):
        if edits[index].shape != picture.shape:
            picture, _ = paste(edits[index], picture, mask)
        edits[index] = picture
    return edits


def _call(function: EditFunction, name: str, caveats: Caveats, requests: Sequence[Request]) -> list[Pixels]:
    edits = []
    for picture, *prompts in requests:
        factual, target = (dict(prompt.state) or {"caption": prompt.caption or ""} for prompt in prompts)
        with users_code(name):
            answer = function(Image.fromarray(picture), factual, target)
        if not isinstance(answer, Image.Image | np.ndarray):
            raise InputError(f"{name} must return a PIL image or an array, not {type(answer).__name__}.")
        edits.append(_sized(open_picture(answer).pixels, picture, name, caveats))
    return edits


def _sized(edit: Pixels, like: Pixels, whose: str, caveats: Caveats) -> Pixels:
    if edit.shape != like.shape:
        width, height = size_of(like)
        caveats.warn(f"Edits of {whose} have another size than the data's {width} x {height}, and were scaled to it.")
    return fit(edit, size_of(like))


class FinishedEdits:
    """A folder of edits, each named after its true counterfactual's file, its contrast, or its factual file."""

    def __init__(self, folder: Path, caveats: Caveats) -> None:
        if not folder.is_dir():
            raise InputError(f"There is no folder of edits at {folder}.")
        self.folder, self.caveats = folder, caveats
        self.paths: dict[str, list[Path]] = defaultdict(list)
        for path in sorted(folder.rglob("*")):
            if path.suffix.lower() in PICTURE_SUFFIXES and path.is_file():
                self.paths[_stem(path.relative_to(folder).as_posix())].append(path)

    def find(self, case: Case) -> Path:
        stems = [_stem(name) for name in case.names]
        for stem in stems:
            paths = self.paths.get(stem) or self.paths.get(stem.rpartition("/")[2], [])
            if len(paths) > 1:
                raise InputError(f"{paths[0]} and {paths[1]} are both named as one edit. Keep one.")
            if paths:
                return paths[0]
        if not stems:
            raise InputError("Finished edits need pairs: a lone picture does not say what was to be changed.")
        raise InputError(
            f"{self.folder} has no edit for the contrast {case.contrast}. Name it {stems[0]}.png, "
            "or score only the first contrasts with --limit."
        )

    def __call__(self, case: Case) -> Pixels:
        return _sized(open_picture(self.find(case)).pixels, case.picture, str(self.folder), self.caveats)


def _stem(name: str) -> str:
    path = PurePosixPath(name.replace("\\", "/"))
    if path.suffix.lower() in PICTURE_SUFFIXES:
        path = path.with_suffix("")
    return str(path).removesuffix(".edited")
