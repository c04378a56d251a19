"""A state as text, for a backbone that is conditioned on captions."""

from mvalign.causal import CausalModel, State
from mvalign.contrasts import battle_captions
from mvalign.errors import unknown

STYLES = ("terse", "prose", "key_value")

_NEGATED = {"has": "has no", "is": "is not", "does": "does not"}


def caption(state: State, style: str = "terse", causal: CausalModel | None = None) -> str:
    """Describe the variables that `state` has; the others go unmentioned, and an empty state is the empty caption.

    `prose` and `key_value` are the paper's styles. For the battle, only `terse` tells all states apart within CLIP's
    77 tokens. With `causal`, the wording depends on all the values of a variable and so is the same for every state.
    """
    if style not in STYLES:
        raise unknown("caption style", style, STYLES)
    if not state:
        return ""
    values: dict[str, tuple[str, ...]] = {name: (value,) for name, value in state.items()}
    if causal is not None:
        values = {**values, **{variable.name: variable.values for variable in causal.variables.values()}}
    if battle_captions.describes(values):
        return battle_captions.STYLES[style](state)
    facts = [(_words(name), _typed(state[name], values[name])) for name in sorted(state)]
    if style == "terse":
        return ", ".join(_phrase(name, value) for name, value in facts)
    if style == "prose":
        return " ".join(["A picture.", *(_sentence(name, value) for name, value in facts)])
    listed = ", ".join(f"{name} is {value if isinstance(value, str) else str(value).lower()}" for name, value in facts)
    return f"{listed[0].upper()}{listed[1:]}."


def _words(name: str) -> str:
    return name.replace("_", " ")


def _typed(value: str, values: tuple[str, ...]) -> str | bool:
    return value == "1" if {value, *values} <= {"0", "1"} else _words(value)


def _phrase(name: str, value: str | bool) -> str:
    if isinstance(value, str):
        return f"{name} {value}"
    if value:
        return name
    words = name.split()
    verb = next((index for index, word in enumerate(words[:-1]) if word in _NEGATED), None)
    return f"no {name}" if verb is None else " ".join([*words[:verb], _NEGATED[words[verb]], *words[verb + 1 :]])


def _sentence(name: str, value: str | bool) -> str:
    if isinstance(value, str):
        return f"The {name} is {value}."
    subject = "It" if name.split()[0] in _NEGATED else "The" if _NEGATED.keys() & name.split() else "It shows"
    return f"{subject} {_phrase(name, value)}."
