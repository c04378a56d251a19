"""The control by which a variable gets its value."""

from typing import Any

import gradio as gr

from mvalign.diffusion.editing.editor import Editor
from mvalign.web.story import worded

MAX_BUTTONS = 6
"""A variable with more values gets a list to choose from."""


class Control:
    """`picked` is the event of a visitor's choice, and `component` then holds the value."""

    def __init__(self, editor: Editor, variable: str, *, visible: bool) -> None:
        self._words = {value: worded(editor.causal, variable, value) for value in editor.values(variable)}
        kind = gr.Radio if len(self._words) <= MAX_BUTTONS else gr.Dropdown
        self.component = kind(self._choices(None), value=None, label="Value", visible=visible)
        self.picked = self.component.input

    def showing(self, value: str | None, now: str | None) -> dict[str, Any]:
        """The update that shows `value`, and marks the one that holds `now`."""
        return gr.update(choices=self._choices(now), value=value if value in self._words else None)

    def _choices(self, now: str | None) -> list[tuple[str, str]]:
        return [(f"{word} (now)" if value == now else word, value) for value, word in self._words.items()]
