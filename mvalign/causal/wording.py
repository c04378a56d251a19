"""How a causal model words its states: a template for each style of caption. See docs/causal-models.md."""

from collections.abc import Collection, Mapping
from typing import Any

from mvalign.errors import InputError, unknown

STYLES = ("terse", "prose", "key_value")
_KINDS = {"variable": str, "words": Mapping, "parts": list | tuple, "join": str}
_OPTIONAL = ("before", "after", "else")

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


def check_wording(wording: Wording, values: Mapping[str, Collection[str]]) -> None:
    """Refuse a style, a key, a variable or a value that does not exist: its words would never be used."""
    for style, template in wording.items():
        if style not in STYLES:
            raise unknown("style in the wording", style, STYLES)
        _check(template, values, f"wording.{style}")


def _check(template: object, values: Mapping[str, Collection[str]], place: str) -> None:
    if isinstance(template, str):
        return
    if not isinstance(template, Mapping):
        raise InputError(f"{place}: a template is text in quotation marks, or an object in curly brackets.")
    for key, part in template.items():
        if key not in _OPTIONAL and not isinstance(part, _KINDS.get(key, ())):
            raise InputError(f"{place}.{key} is no key of a template, or holds the wrong kind of thing.")
    inner = {key: template[key] for key in _OPTIONAL if key in template}
    if template.keys() - inner not in ({"variable", "words"}, {"parts"}, {"parts", "join"}):
        raise InputError(f'{place}: a template has either "variable" and "words", or "parts" and perhaps "join".')
    name = template.get("variable")
    if name is not None and name not in values:
        raise unknown("variable in the wording", name, values)
    for value, words in template.get("words", {}).items():
        if value not in values[template["variable"]]:
            raise unknown(f"value of {name} in the wording", value, values[template["variable"]])
        inner[f"words.{value}"] = words
    inner |= {f"parts.{number}": part for number, part in enumerate(template.get("parts", ()))}
    for key, part in inner.items():
        _check(part, values, f"{place}.{key}")
