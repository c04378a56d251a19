"""Categorical variables, with a table for a mechanism, or with log odds where a parent is a number."""

import bisect
import itertools
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from mvalign.causal import spelling
from mvalign.causal.formula import Formula
from mvalign.causal.node import Floats, Node, Worlds
from mvalign.errors import InputError, unknown


class Category(Node):
    """Its values share out [0, 1) in order, and it takes the one that its noise falls on.

    Parallel worlds share the noise, so the order of the values fixes the counterfactuals. `edges` are the bounds
    between the values of a binned number.
    """

    @abstractmethod
    def chances(self, parents: Worlds) -> Floats:
        """(worlds..., values)"""

    def bounds_at(self, parents: Worlds) -> Floats:
        """(worlds..., values + 1): value i holds for noise in [bounds[i], bounds[i + 1])."""
        return _bounds(self.chances(parents))

    def forward(self, parents: Worlds, noise: Floats) -> NDArray[np.int64]:
        return (noise[..., None] >= self.bounds_at(parents)[..., 1:]).sum(-1)

    def abduct(self, worlds: Worlds) -> tuple[Floats, Floats]:
        bounds, code = self.bounds_at(worlds), worlds[self.name]
        return _at(bounds, code), _at(bounds, code + 1)

    def density(self, worlds: Worlds) -> Floats:
        return _at(self.chances(worlds), worlds[self.name])

    def allows(self, world: Worlds) -> bool:
        return bool(self.chances(world)[world[self.name]])

    def outcomes(self, factual: Worlds, other: Worlds) -> dict[int, float]:
        """Abduction leaves the noise uniform on the factual value's interval; prediction shares that out anew."""
        code = factual[self.name]
        low, high = self.bounds_at(factual)[code : code + 2].tolist()
        if low == high:
            return {code: 1.0}
        found = {}
        for outcome, (start, end) in enumerate(itertools.pairwise(self.bounds_at(other).tolist())):
            overlap = min(high, end) - max(low, start)
            if overlap > 0:
                found[outcome] = overlap / (high - low)
        return found

    def constant(self, value: str) -> "Variable":
        table = np.eye(len(self.values))[self.codes[value]]
        return Variable(self.name, self.values, (), table, self.aliases, self.edges)

    def encode(self, value: str) -> int:
        return self.codes[value]

    def decode(self, code: float) -> str:
        return self.values[int(code)]

    @cached_property
    def codes(self) -> dict[str, int]:
        return {value: code for code, value in enumerate(self.values)}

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

    def _check(self, *own: tuple[str, bool]) -> None:
        count = len(self.values)
        problems = [
            ("has no values, or one twice", not 0 < len(set(self.values)) == count),
            ("has a parent twice", len(set(self.parents)) != len(self.parents)),
            *own,
            ("has an alias of a value that it lacks", not set(self.aliases.values()) <= set(self.values)),
            ("needs rising edges, one between each two values", len(self.edges) not in (0, count - 1)),
            ("needs rising edges", list(self.edges) != sorted(self.edges)),
        ]
        for problem, found in problems:
            if found:
                raise InputError(f"The variable {self.name} {problem}.")


@dataclass(frozen=True, eq=False)
class Variable(Category):
    """A category of categorical parents. `table` holds probabilities, as (values of each parent..., values)."""

    name: str
    values: tuple[str, ...]
    parents: tuple[str, ...]
    table: NDArray[np.float64]
    aliases: Mapping[str, str] = field(default_factory=dict)
    edges: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        table = self.table
        misshapen = table.ndim != len(self.parents) + 1 or table.shape[-1] != len(self.values)
        self._check(
            ("needs a probability for each value", misshapen),
            ("has a probability that is negative or not a number", not (table >= 0).all()),
            ("has a row of probabilities that does not sum to 1", not np.allclose(table.sum(-1), 1, atol=1e-6)),
        )

    @cached_property
    def bounds(self) -> NDArray[np.float64]:
        """`bounds_at` for every state of the parents."""
        return _bounds(self.table)

    def chances(self, parents: Worlds) -> Floats:
        return self.table[tuple(parents[name] for name in self.parents)]

    def bounds_at(self, parents: Worlds) -> Floats:
        return self.bounds[tuple(parents[name] for name in self.parents)]


@dataclass(frozen=True, eq=False)
class Logistic(Category):
    """A category with a number among its parents. `odds` gives the log of each value's chance, but for a constant."""

    name: str
    values: tuple[str, ...]
    parents: tuple[str, ...]
    odds: Formula
    aliases: Mapping[str, str] = field(default_factory=dict)
    edges: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        self._check(
            ("needs a weight for each value, in each term", self.odds.weights.shape[1:] != (len(self.values),)),
            ("has a weight that is not finite", not np.isfinite(self.odds.weights).all()),
        )

    def chances(self, parents: Worlds) -> Floats:
        odds = self.odds(parents)
        return np.exp(odds - np.logaddexp.reduce(odds, -1, keepdims=True))


def _bounds(chances: Floats) -> Floats:
    total = np.cumsum(chances, -1)
    # Rounding makes 0.1 + 0.2 meet 0.3, so that what is impossible has a probability of exactly 0.
    return np.concatenate([np.zeros_like(total[..., :1]), (total / total[..., -1:]).round(12)], -1)


def _at(rows: Floats, places: NDArray[np.integer]) -> Floats:
    """One entry of each row. One row may stand for all."""
    return (rows * (np.arange(rows.shape[-1]) == np.asarray(places)[..., None])).sum(-1)
