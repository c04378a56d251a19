"""How a causal model words its states: a template for each style of caption. See docs/causal-models.md."""

from collections.abc import Iterator, Mapping
from typing import Any

from mvalign.causal.variable import Variable
from mvalign.errors import unknown

STYLES = ("terse", "prose", "key_value")

Template = str | Mapping[str, Any]
"""Literal text; or `words` for the values of a `variable`; or `parts` to `join`.

The last two may have `before` and `after`, which surround a text that is not empty, and `else`, which stands in when
there are no words for the value or all the parts are empty.
"""

Wording = Mapping[str, Template]
"""Style -> template."""


def fill(template: Template, state: Mapping[str, str]) -> str:
    """The text of a template for a state, which may leave variables out."""
    if isinstance(template, str):
        return template
    if "variable" in template:
        words = template["words"].get(state.get(template["variable"]))
    else:
        texts = [fill(part, state) for part in template["parts"]]
        words = template.get("join", "").join(filter(None, texts)) or None
    if words is None:
        return fill(template.get("else", ""), state)
    text = fill(words, state)
    if not text:
        return ""
    return fill(template.get("before", ""), state) + text + fill(template.get("after", ""), state)


def check_wording(wording: Wording, variables: Mapping[str, Variable]) -> None:
    """Refuse a style, a variable or a value that does not exist: its words would never be used."""
    for style, template in wording.items():
        if style not in STYLES:
            raise unknown("style in the wording", style, STYLES)
        for name, words in _lookups(template):
            if name not in variables:
                raise unknown("variable in the wording", name, variables)
            for value in words:
                if value not in variables[name].codes:
                    raise unknown(f"value of {name} in the wording", value, variables[name].values)


def _lookups(template: Template) -> Iterator[tuple[str, Mapping[str, Template]]]:
    """Every variable that a template looks up, with its words."""
    if isinstance(template, str):
        return
    if "variable" in template:
        yield template["variable"], template["words"]
    for key in "before", "after", "else":
        yield from _lookups(template.get(key, ""))
    for inner in *template.get("parts", ()), *template.get("words", {}).values():
        yield from _lookups(inner)
