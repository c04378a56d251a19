"""The one rule by which tables, `causal.json` and users spell names, values and numbers. See docs/contrasts.md."""

import functools
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from decimal import Decimal, InvalidOperation

from mvalign.errors import InputError

BLANKS = " \t\r\n\xa0\u2009\u200b\u202f\u3000\ufeff\x1a"
"""What may surround a text without being seen."""

_MINUS = "\N{MINUS SIGN}"
_TRUE = ("1", "true", "yes", "wahr", "vrai", "verdadero")
_FALSE = ("0", "false", "no", "falsch", "faux", "falso")
_BOOLEANS = dict.fromkeys(_TRUE, "1") | dict.fromkeys(_FALSE, "0")
_WHOLE = re.compile(r"(-?(?:0|[1-9]\d*))(?:[.,]00?)?")
_JOINING_HYPHEN = re.compile(r"(?<=[^\s_-])-+(?=[^\s_-])|(?<=\S) -+ (?=\S)")


def tidy(text: str) -> str:
    """The text as it looks: accents composed, and single spaces."""
    return " ".join(unicodedata.normalize("NFC", text).strip(BLANKS).split())


def identity(text: str) -> str:
    """Equal for two spellings of one value. `Gold` is `gold` and `1.0` is `1`, but `a` and `A` are two values."""
    words = tidy(text).replace(_MINUS, "-")
    return whole(words) or (words.casefold() if len(words) > 2 else words)


def plain(text: str) -> str:
    """In lower case, with `_` between the words. A hyphen that does not join two words is a sign, and stays."""
    words = tidy(text).lower().replace(_MINUS, "-").replace("\N{EN DASH}", "-")
    return "_".join(_JOINING_HYPHEN.sub(" ", words).split())


@functools.lru_cache(maxsize=1024)
def snake(name: str) -> str:
    """The name that a header gives: `Has Shield?`, `has-shield` and `hasShield` are all `has_shield`."""
    name = tidy(name)
    parted = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    words = "".join(letter if unicodedata.category(letter)[0] in "LMN" else " " for letter in parted).split()
    return "_" * name.startswith("_") + "_".join(words)


def signs(text: str) -> list[str]:
    return re.findall(r"[-+]", plain(text))


def whole(text: str) -> str | None:
    """`3`, for `3`, `3.0` and `3,00`. `007` is a label, and `3.000` may be three thousand."""
    found = _WHOLE.fullmatch(text)
    return found[1] if found else None


def boolean(text: str) -> str | None:
    """`1` or `0`, for a text that says yes or no."""
    return _BOOLEANS.get(identity(text).lower())


def number(text: str) -> Decimal | None:
    """The number that a text means by itself, exactly. `1,5` is one; `1,234` could be two."""
    if "_" in text:
        return None
    try:
        found = Decimal(_numerals([text]).get(text, text))
    except InvalidOperation:
        return None
    return found if found.is_finite() else None


def numbers(cells: Iterable[str]) -> dict[str, float]:
    """The cells of a column that are numbers. `1,234` is one only where another cell shows what the comma means."""
    return {cell: float(numeral) for cell, numeral in _numerals(cells).items()}


def _numerals(cells: Iterable[str]) -> dict[str, str]:
    """Each number as Python writes it."""
    texts = {}
    for cell in cells:
        if cell.isascii():
            texts[cell] = cell
        elif not any(unicodedata.category(letter) == "No" for letter in cell):  # NFKC would make 103 of 10³.
            texts[cell] = unicodedata.normalize("NFKC", cell).replace(_MINUS, "-")
    with_point, with_comma = _read(texts, decimal=".", group=","), _read(texts, decimal=",", group=".")
    only_point, only_comma = with_point.keys() - with_comma.keys(), with_comma.keys() - with_point.keys()
    if len(only_comma) > len(only_point):
        return with_comma
    if only_point:
        return with_point
    return {cell: numeral for cell, numeral in with_point.items() if "," not in cell}


def _read(texts: dict[str, str], decimal: str, group: str) -> dict[str, str]:
    digits = rf"(\d{{1,30}}|[1-9]\d{{0,2}}([{group} ']\d{{3}}){{1,9}})"
    pattern = re.compile(rf"[-+]?({digits}([{decimal}]\d*)?|[{decimal}]\d+)([eE][-+]?\d{{1,2}})?")
    marks = str.maketrans(decimal, ".", f"{group} '")
    return {cell: text.translate(marks) for cell, text in texts.items() if pattern.fullmatch(text)}


Key = Callable[[str], str]
VALUE_KEYS: tuple[Key, ...] = (str, tidy, identity, plain)
NAME_KEYS: tuple[Key, ...] = (*VALUE_KEYS, snake)
"""Ways to compare two spellings, from the strictest to the loosest."""


class Vocabulary:
    """The names or values that exist, and their aliases. A text means the one that it is closest to."""

    def __init__(self, words: Iterable[str], aliases: Mapping[str, str], keys: Sequence[Key] = VALUE_KEYS) -> None:
        own = {word: word for word in words}
        self._indexes: list[tuple[Key, dict[str, dict[str, str]]]] = []
        for key in keys:
            for meanings in own, aliases:
                index: dict[str, dict[str, str]] = {}
                for spelling, meant in meanings.items():
                    index.setdefault(key(spelling), {})[spelling] = meant
                self._indexes.append((key, index))

    def find(self, text: str, kind: str) -> str | None:
        """The word that `text` means, if any. A text that is equally close to two is refused, as a `kind`."""
        for key, index in self._indexes:
            close = index.get(key(text), {})
            found = sorted({meant for spelling, meant in close.items() if not signs_differ(text, spelling)})
            if len(found) > 1:
                raise InputError(f"Ambiguous {kind}: {text!r} could be {' or '.join(found)}. Spell it exactly.")
            if found:
                return found[0]
        return None


def signs_differ(one: str, other: str) -> bool:
    """The header `Rh+` gives the name `rh`, so these two meet. `Rh+` and `Rh-` never do."""
    return bool(signs(one) and signs(other)) and signs(one) != signs(other)
