"""The rules applied to one world at a time.

`BATTLE.solve` is built for many worlds at once. For a single one, the same tables as dictionaries are far quicker.
"""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from itertools import product
from operator import itemgetter
from typing import Any

from mvalign.causal import State, Variable
from mvalign.causal.variable import bounds
from mvalign.game.rules import BATTLE


def _mechanism(variable: Variable) -> tuple[Any, ...]:
    parents = itemgetter(*variable.parents) if variable.parents else lambda state: ()
    settings = product(*(BATTLE[parent].values for parent in variable.parents))
    keys = [parents(dict(zip(variable.parents, setting, strict=True))) for setting in settings]
    rows = bounds(variable.table)[..., 1:].reshape(len(keys), -1).tolist()
    return variable.name, BATTLE.columns[variable.name], parents, dict(zip(keys, rows, strict=True)), variable.values


_MECHANISMS = [_mechanism(BATTLE[name]) for name in BATTLE.order]
_BLANK = dict.fromkeys(BATTLE.names, "")


def settle(noise: Sequence[float], do: Mapping[str, str]) -> State:
    """The world that one row of noise leads to. `do` is spelt as the model spells it."""
    state = {**_BLANK, **do}
    for name, column, parents, rows, values in _MECHANISMS:
        if name not in do:
            state[name] = values[bisect_right(rows[parents(state)], noise[column])]
    return state
