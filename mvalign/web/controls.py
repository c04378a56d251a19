"""The control by which a variable gets its value."""

import math
from typing import Any

import gradio as gr

from mvalign.causal.node import spelt
from mvalign.editing.editor import Editor
from mvalign.web.story import worded

MAX_BUTTONS = 6
"""A variable with more values gets a list to choose from."""
SLIDER_STEPS = 200


def control_for(editor: Editor, variable: str, *, visible: bool) -> "Choice | Slider":
    """Its `picked` is the event of a visitor's choice, and its `component` then holds the value."""
    return (Slider if variable in editor.ranges else Choice)(editor, variable, visible=visible)


class Slider:
    trigger_mode = "always_last"
    """Its steps are sent one at a time, or they could overtake each other."""

    def __init__(self, editor: Editor, variable: str, *, visible: bool) -> None:
        low, high = editor.ranges[variable]
        step = 10.0 ** math.floor(math.log10((high - low) / SLIDER_STEPS or 1))
        ends = round(math.ceil(low / step) * step, 12), round(math.floor(high / step) * step, 12)
        self.component = gr.Slider(*ends, step=step, label="Value", buttons=[], visible=visible)
        self.picked = self.component.input

    def showing(self, value: Any, now: Any, *, moved: bool) -> dict[str, Any]:
        """One that the visitor `moved` is left where it is, since they may be moving it still."""
        label = "Value" if now is None else f"Value (now {spelt(now)})"
        if moved or value is None:
            return gr.update(label=label)
        # The handle can only stand on a step, and the number box shows whatever it is given.
        slider = self.component
        nearest = round(round(value / slider.step) * slider.step, 12)
        return gr.update(label=label, value=min(max(nearest, slider.minimum), slider.maximum))


class Choice:
    trigger_mode = "multiple"

    def __init__(self, editor: Editor, variable: str, *, visible: bool) -> None:
        self._words = {value: worded(editor.causal, variable, value) for value in editor.values(variable)}
        kind = gr.Radio if len(self._words) <= MAX_BUTTONS else gr.Dropdown
        self.component = kind(self._choices(None), value=None, label="Value", visible=visible)
        self.picked = self.component.input

    def showing(self, value: Any, now: Any, *, moved: bool) -> dict[str, Any]:
        """The update that shows `value`, and marks the one that holds `now`."""
        return gr.update(choices=self._choices(now), value=value if value in self._words else None)

    def _choices(self, now: str | None) -> list[tuple[str, str]]:
        return [(f"{word} (now)" if value == now else word, value) for value, word in self._words.items()]
