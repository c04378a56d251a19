"""A state as text, for a backbone that is conditioned on captions."""

from mvalign import legacy_wording
from mvalign.causal import CausalModel, State
from mvalign.causal.node import spelt
from mvalign.causal.wording import STYLES, fill
from mvalign.contrasts.contrast import World
from mvalign.errors import unknown

_NEGATED = {"has": "has no", "is": "is not", "does": "does not"}


def caption(state: State, style: str = "terse", causal: CausalModel | None = None) -> str:
    """Describe the variables that `state` has; the others go unmentioned, and an empty state is the empty caption.

    The words are those of the causal model's wording, or else made from the names and values. With `causal` they
    depend on all the values of a variable, and so are the same for every state.
    """
    if style not in STYLES:
        raise unknown("caption style", style, STYLES)
    if not state:
        return ""
    values: dict[str, tuple[str, ...]] = {name: (value,) for name, value in state.items() if isinstance(value, str)}
    if causal is not None:
        values |= causal.values
    if causal is not None and causal.wording and state.keys() <= causal.variables.keys():
        wording = causal.wording
    else:
        wording = legacy_wording.implied(values)
    if style in wording:
        numbers = {name: value for name, value in state.items() if not isinstance(value, str)}
        if not numbers:
            return fill(wording[style], state)
        return ", ".join(filter(None, [fill(wording[style], state), _from_names(numbers, "terse", {})]))
    return _from_names(state, style, values)


def instruction(world: World, causal: CausalModel) -> str:
    """What to tell an editor so that it makes this world: the values that were set, or else the caption."""
    was_set = {name: value for name, value in world.state.items() if name in world.intervened}
    if not was_set and world.caption:
        return world.caption
    return f"make it so: {_from_names(was_set or world.state, 'terse', causal.values)}"


def _from_names(state: State, style: str, values: dict[str, tuple[str, ...]]) -> str:
    facts: list[tuple[str, str | bool]] = []
    for name, value in sorted(state.items()):
        if not isinstance(value, str):
            facts.append((name.replace("_", " "), spelt(value)))
        elif {value, *values[name]} <= {"0", "1"}:
            facts.append((name.replace("_", " "), value == "1"))
        else:
            facts.append((name.replace("_", " "), value.replace("_", " ")))
    if style == "terse":
        return ", ".join(_phrase(*fact) for fact in facts)
    if style == "prose":
        return "A picture. " + " ".join(_sentence(*fact) for fact in facts)
    listed = ", ".join(_key_value(*fact) for fact in facts)
    return f"{listed[0].upper()}{listed[1:]}."


def _phrase(name: str, value: str | bool) -> str:
    if isinstance(value, str):
        return f"{name} {value}"
    if value:
        return name
    words = name.split()
    for index, word in enumerate(words[:-1]):
        if word in _NEGATED:
            words[index] = _NEGATED[word]
            return " ".join(words)
    return f"no {name}"


def _sentence(name: str, value: str | bool) -> str:
    if isinstance(value, str):
        return f"The {name} is {value}."
    if name.split()[0] in _NEGATED:
        return f"It {_phrase(name, value)}."
    if _NEGATED.keys() & name.split():
        return f"The {_phrase(name, value)}."
    return f"It shows {_phrase(name, value)}."


def _key_value(name: str, value: str | bool) -> str:
    if isinstance(value, bool):
        value = str(value).lower()
    return f"{name} is {value}"
