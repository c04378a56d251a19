"""A categorical variable and its mechanism."""

import bisect
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from mvalign.errors import InputError, unknown

State = dict[str, str]
"""Variable -> value, spelt as the table spells it. Booleans are "0" and "1"."""

_BOOLEANS = {"true": "1", "yes": "1", "false": "0", "no": "0"}


def plain(text: str) -> str:
    """The spelling under which names and values are compared."""
    return "_".join(text.lower().replace("-", " ").split())


@dataclass(frozen=True, eq=False)
class Variable:
    """A variable, drawn from its parents and one uniform noise of its own.

    `table` has shape (values of each parent..., values) and holds probabilities. The values of a row share out
    [0, 1) in order, and the variable takes the one that its noise falls on. Parallel worlds share the noise, so the
    order of the values fixes the counterfactuals. `edges` are the bounds between the values of a binned number.
    """

    name: str
    values: tuple[str, ...]
    parents: tuple[str, ...]
    table: NDArray[np.float64]
    aliases: Mapping[str, str] = field(default_factory=dict)
    edges: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        for problem, found in self._problems():
            if found:
                raise InputError(f"The variable {self.name} {problem}.")

    def _problems(self) -> list[tuple[str, bool]]:
        table, count = self.table, len(self.values)
        return [
            ("has no values, or one twice", not 0 < len(set(self.values)) == count),
            ("has a parent twice", len(set(self.parents)) != len(self.parents)),
            ("needs a probability for each value", table.ndim != len(self.parents) + 1 or table.shape[-1] != count),
            ("has a probability that is negative or not a number", not (table >= 0).all()),
            ("has a row of probabilities that does not sum to 1", not np.allclose(table.sum(-1), 1, atol=1e-6)),
            ("has an alias of a value that it lacks", not set(self.aliases.values()) <= set(self.values)),
            ("needs rising edges, one between each two values", len(self.edges) not in (0, count - 1)),
            ("needs rising edges", list(self.edges) != sorted(self.edges)),
        ]

    @cached_property
    def codes(self) -> dict[str, int]:
        return {value: code for code, value in enumerate(self.values)}

    @cached_property
    def bounds(self) -> NDArray[np.float64]:
        """(values of each parent..., values + 1): value i holds for noise in [bounds[i], bounds[i + 1])."""
        total = np.cumsum(self.table, -1)
        # Rounding makes 0.1 + 0.2 meet 0.3, so that what is impossible has a probability of exactly 0.
        return np.concatenate([np.zeros_like(total[..., :1]), (total / total[..., -1:]).round(12)], -1)

    def resolve(self, given: object) -> str:
        """The value that a user means: as the table spells it, typed, in another case, or by an alias."""
        text = str(given).strip()
        if text in self.codes:
            return text
        spellings = {plain(spelling): value for spelling, value in self.aliases.items()}
        spellings |= {plain(value): value for value in self.values}
        for spelling in plain(text), _BOOLEANS.get(text.lower()):
            if spelling in spellings:
                return spellings[spelling]
        number = _number(text)
        if number is not None and self.edges:
            return self.values[bisect.bisect_right(self.edges, number)]
        equal = [value for value in self.values if number is not None and _number(value) == number]
        if len(equal) == 1:
            return equal[0]
        raise unknown(f"value of {self.name}", text, self.values)


def _number(text: str) -> float | None:
    try:
        return float(text) if math.isfinite(float(text)) else None
    except ValueError:
        return None
