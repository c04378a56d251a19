"""What users bring of their own: a function that edits, a folder of finished edits, and a function that judges."""

import random
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import torch
from PIL import Image

from mvalign.causal import CausalModel, State
from mvalign.contrasts.clips import CLIP_SUFFIXES, ClipSource, is_clip, open_clip
from mvalign.contrasts.contrast import Pixels, Timing
from mvalign.contrasts.pictures import PICTURE_SUFFIXES, open_picture
from mvalign.contrasts.pictures.scaling import fit, size_of
from mvalign.contrasts.restoring import UnrelatedError, restore
from mvalign.errors import InputError
from mvalign.evaluation.cases import Case, Caveats
from mvalign.foreign import users_code

EditFunction = Callable[[Image.Image, State, State], Any]
"""`function(picture, factual, target)` returns a PIL image or an array."""
JudgeFunction = Callable[[Image.Image], Mapping[str, object]]
"""`function(picture)` returns some or all of the variables, and the same ones each time."""


@dataclass(frozen=True)
class Opener:
    """Gives an outside editor's answer at the size of the case: as it is, or restored."""

    caveats: Caveats
    restores: bool

    def __call__(self, source: Image.Image | Pixels | Path, case: Case, whose: str) -> Pixels:
        if case.picture.ndim == 4:
            return self._clip(source, case, whose)
        edit = open_picture(source).pixels
        if self.restores:
            try:
                return open_picture(restore(case.picture, edit).image).pixels
            except UnrelatedError:
                self.caveats.warn(f"Some edits of {whose} could not be restored, and are scored as they are.")
        return self._fitted(edit, case, whose)

    def _clip(self, source: ClipSource, case: Case, whose: str) -> Pixels:
        """Its frames are spread over the case's, whatever its speed."""
        if self.restores:
            raise InputError("--restore is for pictures, and these are clips.")
        if not is_clip(source):
            raise InputError(f"An edit of {whose} is one picture, and the data has clips.")
        clip = open_clip(source)
        frames = len(case.picture)
        return self._fitted(
            clip.on(Timing(frames, frames / (sum(clip.durations) or 1)), "the data's").pixels, case, whose
        )

    def _fitted(self, edit: Pixels, case: Case, whose: str) -> Pixels:
        width, height = size = size_of(case.picture)
        if size_of(edit) != size:
            self.caveats.warn(f"Edits of {whose} are not of the data's {width} x {height}, and were scaled to it.")
        return fit(edit, size)


def _as_given(picture: Pixels) -> Any:
    """To a user's function: a PIL image, or a clip's array."""
    return picture.copy() if picture.ndim == 4 else Image.fromarray(picture)


def name_of(function: Callable[..., Any]) -> str:
    return getattr(function, "__name__", "editor").strip("<>")


def call_editor(function: EditFunction, name: str, seed: int, opened: Opener, cases: Sequence[Case]) -> list[Pixels]:
    """The global generators are seeded by the seed and the picture, so that an edit repeats in any batch."""
    edits = []
    for case in cases:
        factual, target = (dict(one.state) or {"caption": one.caption or ""} for one in (case.factual, case.target))
        for reseed in random.seed, np.random.seed, torch.manual_seed:
            reseed(zlib.crc32(case.picture.tobytes(), seed))
        with users_code(name):
            answer = function(_as_given(case.picture), factual, target)
        if not isinstance(answer, Image.Image | np.ndarray) and not (case.picture.ndim == 4 and is_clip(answer)):
            raise InputError(f"{name} must return a PIL image or an array, not {type(answer).__name__}.")
        edits.append(opened(answer, case, name))
    return edits


class FinishedEdits:
    """A folder of edits, each named after its true counterfactual's file, its contrast, or its factual file."""

    def __init__(self, folder: Path, opened: Opener) -> None:
        if not folder.is_dir():
            raise InputError(f"There is no folder of edits at {folder}.")
        self.folder = folder
        self.opened = opened
        self.paths: dict[str, list[Path]] = defaultdict(list)
        for path in sorted(folder.rglob("*")):
            if path.suffix.lower() in PICTURE_SUFFIXES | CLIP_SUFFIXES and path.is_file():
                self.paths[_stem(path.relative_to(folder).as_posix())].append(path)

    def __call__(self, cases: Sequence[Case]) -> list[Pixels]:
        return [self.opened(self._find(case), case, str(self.folder)) for case in cases]

    def check(self, cases: Iterable[Case]) -> None:
        """A missing file is found before any scoring. Scoring only those present would reward leaving some out."""
        owners: dict[Path, tuple[str, ...]] = {}
        for case in cases:
            path = self._find(case)
            names = owners.setdefault(path, case.names)
            if names != case.names:
                raise InputError(f"{path} could be the edit for {names[0]} or {case.names[0]}. Keep their folders.")

    def _find(self, case: Case) -> Path:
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


def _stem(name: str) -> str:
    path = PurePosixPath(name.replace("\\", "/"))
    if path.suffix.lower() in PICTURE_SUFFIXES | CLIP_SUFFIXES:
        path = path.with_suffix("")
    return str(path).removesuffix(".edited")


class UsersJudge:
    steps = None

    def __init__(self, function: JudgeFunction, causal: CausalModel, example: Pixels) -> None:
        """It is tried on the example at once, so that a fault does not wait for the scoring."""
        self.function, self.causal, self.name = function, causal, name_of(function)
        self.names = tuple(self._answer(example))

    def read(self, pictures: Sequence[Pixels]) -> list[State]:
        states = [self._answer(picture) for picture in pictures]
        for state in states:
            if state.keys() != set(self.names):
                raise InputError(f"{self.name} gave {', '.join(self.names)} once, and then {', '.join(state)}.")
        return states

    def _answer(self, picture: Pixels) -> State:
        with users_code(self.name):
            answer = self.function(_as_given(picture))
        if not (isinstance(answer, Mapping) and answer):
            example = f'{{"{self.causal.names[0]}": ...}}'
            raise InputError(f"{self.name} must return a dict of variables, such as {example}, not {answer!r:.60}.")
        try:
            return self.causal.resolve({name: _plain(value) for name, value in answer.items()})
        except InputError as error:
            raise InputError(f"In the answer of {self.name}: {error}") from None


def _plain(value: object) -> object:
    """A tensor or an array of one element as that element."""
    try:
        return value.item()  # type: ignore[attr-defined]
    except (AttributeError, ValueError, RuntimeError):
        return value
