"""Release 0.1.0 stored no wording, and gave the battle's to any variables that were the battle's.

Models were trained on those captions, so they stay. `legacy_wording.json` holds that release's variables and wording,
and does not follow changes to the game.
"""

from collections.abc import Collection, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from mvalign.files import read_json

Values = Mapping[str, Collection[str]]
"""Variable -> its values."""


@cache
def _released() -> dict[str, Any]:
    return read_json(Path(__file__).with_suffix(".json"))


def describes(values: Values) -> bool:
    """Whether these variables and values are the battle's, or some of them. A background alone could be anyone's."""
    known = _released()["variables"]
    for name, some in values.items():
        if name not in known or not set(some) <= set(known[name]):
            return False
    return values.keys() != {"background"}


def implied(values: Values) -> dict[str, Any]:
    """The wording of variables that come without one."""
    return _released()["wording"] if describes(values) else {}


def migrated(values: Values) -> dict[str, Any]:
    """What a `causal.json` without wording gains on loading. A wording may name only what its model has."""
    for name, known in _released()["variables"].items():
        if not set(known) <= set(values.get(name, ())):
            return {}
    return implied(values)
