"""Mechanisms written as Python functions, and kept as tables."""

import itertools
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from mvalign.causal.variable import Variable

BOOLEAN = ("0", "1")
Rule = Callable[..., object]


def tabulate(
    name: str, values: Sequence[str], parents: Mapping[str, Sequence[str]], rule: Rule, aliases: Mapping[str, str]
) -> Variable:
    """The variable whose table is `rule` on every state of its parents, which it takes in order.

    The rule returns a value, or a mapping from values to probabilities. A Boolean parent arrives as a bool, and a
    Boolean rule returns a bool or the probability of true.
    """
    domains = [(False, True) if tuple(domain) == BOOLEAN else domain for domain in parents.values()]
    rows = [_row(rule(*state), values) for state in itertools.product(*domains)]
    table = np.array(rows, float).reshape(*map(len, domains), len(values))
    return Variable(name, tuple(values), tuple(parents), table, aliases=aliases)


def _row(outcome: object, values: Sequence[str]) -> list[float]:
    if isinstance(outcome, bool | float):
        return [round(1 - outcome, 12), float(outcome)]
    chances = outcome if isinstance(outcome, Mapping) else {outcome: 1}
    return [chances.get(value, 0) for value in values]
