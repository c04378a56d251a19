"""A categorical variable and its mechanism."""

import bisect
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from mvalign.causal import spelling
from mvalign.causal.spelling import plain as plain  # Programs import it from here.
from mvalign.errors import InputError, unknown

State = dict[str, str]
"""Variable -> value, spelt as the table spells it. Booleans are "0" and "1"."""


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
        text = str(given).strip(spelling.BLANKS)
        if text in self.codes:
            return text
        number = spelling.number(text)
        if number is not None and self.edges and text not in self.aliases:
            return self.range_of(float(number))
        named = self.named(text)
        if named is not None:
            return named
        equal = [value for value in self.values if number is not None and spelling.number(value) == number]
        if len(equal) == 1:
            return equal[0]
        raise unknown(f"value of {self.name}", text, self.values)

    def named(self, text: str) -> str | None:
        """The value of which `text` is a spelling, if any."""
        found, answer = self._vocabulary.find(text, f"value of {self.name}"), spelling.boolean(text)
        if found is not None or answer is None:
            return found
        if answer in self.codes:
            return answer
        return self.booleans.get(answer)

    def range_of(self, number: float) -> str:
        """The value that a binned number has."""
        return self.values[bisect.bisect_right(self.edges, number)]

    @cached_property
    def booleans(self) -> dict[str, str]:
        """`1` and `0` -> the values that say so, if the variable has no others."""
        found = {answer: value for value in self.values if (answer := spelling.boolean(value))}
        return found if len(found) == len(self.values) else {}

    @cached_property
    def _vocabulary(self) -> spelling.Vocabulary:
        return spelling.Vocabulary(self.values, self.aliases)
