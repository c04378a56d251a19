"""What one visitor of the playground has done: a picture, the edits kept on it, and the what-if being tried."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from PIL import Image

from mvalign.causal import State
from mvalign.causal.changes import changes
from mvalign.contrasts.clips import Clip, open_clip
from mvalign.contrasts.contrast import Pixels
from mvalign.editing.editor import Editor
from mvalign.editing.result import Edit

Value = str | float
Renderer = Callable[[State], Pixels]
"""Draws any state in the scene of a fresh clip."""


class Step(NamedTuple):
    """An edit that was kept, and the picture as it stood before."""

    variable: str
    value: Value
    before: Edit


class Session:
    """A what-if is drawn only when it is shown or kept, so one that is replaced at once costs nothing."""

    def __init__(self, editor: Editor, variable: str) -> None:
        self.editor, self.variable = editor, variable
        self.value: Value | None = None
        """The value being tried, if any."""
        self.picked = False
        """Whether the visitor chose it."""
        self.before: Edit | None = None
        """The current picture as an edit that sets nothing, which holds its state."""
        self.kept: list[Step] = []
        self.refused: Image.Image | Clip | None = None
        """An unfamiliar picture that was just given."""
        self.renderer: Renderer | None = None
        self._after: Edit | None = None

    @property
    def now(self) -> Value | None:
        """The value that the chosen variable has in the current picture."""
        return self.before.factual[self.variable] if self.before else None

    @property
    def trying(self) -> bool:
        return self.before is not None and self.value not in (None, self.now)

    def start(
        self, image: Image.Image | Clip, renderer: Renderer | None = None, *, allow_unfamiliar: bool = False
    ) -> None:
        """Take another picture or clip, with an empty history. One that is refused changes nothing."""
        unedited = self.editor.edit(image, set={}, allow_unfamiliar=True)
        if not (unedited.familiar or allow_unfamiliar):
            self.refused = image
            return
        self.before = unedited
        self.renderer = renderer
        self.kept = []
        self.choose(self.variable)

    def take_refused(self) -> None:
        if self.refused:
            self.start(self.refused, allow_unfamiliar=True)

    def choose(self, variable: str) -> None:
        """Turn to a variable, and try a value that does not hold."""
        self.variable = self.editor.causal[variable].name
        others: list[Value] = [value for value in self.editor.values(variable) if value != self.now]
        if self.variable in self.editor.ranges and self.before:
            low, high = self.editor.ranges[self.variable]
            quarter = 0.75 if self.before.factual[self.variable] < (low + high) / 2 else 0.25
            others = [self.editor.causal[variable].rounded(low + quarter * (high - low), 2)]
        self.pick(others[0] if others else None)

    def pick(self, value: Value | None) -> None:
        if value is not None and self.variable in self.editor.ranges:
            value = self.editor.resolve({self.variable: value})[self.variable]
        self.value = value
        self.picked = False
        self.refused = None
        self._after = None

    def after(self) -> Edit | None:
        """The picture with all kept edits, and the one being tried."""
        if self.before is None or self.value is None:
            return self.before
        if self._after is None:
            self._after = self._draw(self.before, self.value)
        return self._after

    def keep(self) -> None:
        """Go on from the edit being tried."""
        after = self.after()
        if self.before and self.value is not None and after and after.changes:
            step = Step(self.variable, self.value, self.before)
            self.before = replace(after, factual=after.counterfactual, changes=(), mask=np.zeros_like(after.mask))
            self.kept.append(step)
        self.pick(None)

    def undo(self) -> None:
        """Drop the edit being tried, or else the last one kept."""
        if self.kept and not self.trying:
            self.before = self.kept.pop().before
        self.pick(None)

    def _draw(self, before: Edit, value: Value) -> Edit:
        """One edit of the first picture sets all that was kept too, so none of it is misread, undone or drawn twice.

        Its changes and its mask are those since `before`.
        """
        if not self.kept:
            return self.editor.edit(_source(before), set={self.variable: value}, allow_unfamiliar=True)
        do = {step.variable: step.value for step in self.kept} | {self.variable: value}
        edit = self.editor.edit(_source(self.kept[0].before), set=do, allow_unfamiliar=True)
        moves = changes(self.editor.causal, before.factual, edit.counterfactual, do)
        mask = (_values(edit) != _values(before)).reshape(*edit.mask.shape, -1).any(-1)
        return replace(edit, factual=before.factual, changes=moves, mask=mask)


def _values(edit: Edit) -> np.ndarray:
    return np.array(edit.frames or edit.image)


def _source(edit: Edit) -> Image.Image | Clip:
    return replace(open_clip(edit.frames), durations=edit.durations) if edit.frames else edit.image
