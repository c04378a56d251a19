"""Categorical variables, with a table for a mechanism, or with log odds where a parent is a number."""

import bisect
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from mvalign.causal import spelling
from mvalign.causal.formula import Formula
from mvalign.causal.node import Floats, Worlds, refuse
from mvalign.errors import unknown


@dataclass(frozen=True, eq=False)
class Category(ABC):
    """Its values share out [0, 1) in order, and it takes the one that its noise falls on.

    Parallel worlds share the noise, so the order of the values fixes the counterfactuals.
    """

    name: str
    values: tuple[str, ...]
    parents: tuple[str, ...]
    _: KW_ONLY
    aliases: Mapping[str, str] = field(default_factory=dict)
    edges: tuple[float, ...] = ()
    """The bounds between the values of a binned number."""

    def __post_init__(self) -> None:
        problems = {
            "has no values, or one twice": not 0 < len(self.codes) == len(self.values),
            "has an alias of a value that it lacks": set(self.aliases.values()) - set(self.values),
            "needs rising edges, one between each two values": len(self.edges) not in (0, len(self.values) - 1),
            "needs rising edges": list(self.edges) != sorted(self.edges),
        }
        refuse(self.name, problems)

    @abstractmethod
    def chances(self, parents: Worlds) -> Floats:
        """(worlds..., values)"""

    def forward(self, parents: Worlds, noise: Floats) -> NDArray[np.int64]:
        """The codes that this noise leads to."""
        return (noise[..., None] >= bounds(self.chances(parents))[..., 1:]).sum(-1)

    def abduct(self, worlds: Worlds) -> tuple[Floats, Floats]:
        """The least and the most noise that give it its value."""
        points, code = bounds(self.chances(worlds)), worlds[self.name]
        return at(points, code), at(points, code + 1)

    def density(self, worlds: Worlds) -> Floats:
        return at(self.chances(worlds), worlds[self.name])

    def allows(self, world: Worlds) -> bool:
        return bool(self.chances(world)[world[self.name]])

    def joint(self, factual: Worlds, other: Worlds) -> Floats:
        """(worlds..., values): the chance of the noise that gives the factual value, and each under `other` parents."""
        return overlap(self.chances(factual), factual[self.name], self.chances(other))

    def outcomes(self, factual: Worlds, other: Worlds) -> tuple[NDArray, Floats]:
        """The codes that one factual world could lead to, and their (other worlds..., codes) chances."""
        joint = self.joint(factual, other)
        if not joint.any():  # Its mechanism could not have produced the factual value, so that was set, and stays.
            joint[..., factual[self.name]] = 1
        codes = np.unique(joint.nonzero()[-1])
        return codes, joint[..., codes] / joint.sum(-1, keepdims=True)

    def constant(self, value: str) -> "Variable":
        table = np.eye(len(self.values))[self.codes[value]]
        return Variable(self.name, self.values, (), table, aliases=self.aliases, edges=self.edges)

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

    def _check_rows(self, table: Floats, axes: int) -> None:
        problems = {
            "needs a probability for each value": table.ndim != axes or table.shape[-1] != len(self.values),
            "has a probability that is negative or not a number": not (table >= 0).all(),
            "has a row of probabilities that does not sum to 1": not np.allclose(table.sum(-1), 1, atol=1e-6),
        }
        refuse(self.name, problems)


@dataclass(frozen=True, eq=False)
class Variable(Category):
    """A category of categorical parents. `table` holds probabilities, as (values of each parent..., values)."""

    table: Floats

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_rows(self.table, len(self.parents) + 1)

    def chances(self, parents: Worlds) -> Floats:
        return self.table[tuple(parents[name] for name in self.parents)]


@dataclass(frozen=True, eq=False)
class Logistic(Category):
    """A category with a number among its parents. `odds` gives the log of each value's chance, but for a constant."""

    odds: Formula

    def chances(self, parents: Worlds) -> Floats:
        odds = self.odds(parents)
        return np.exp(odds - np.logaddexp.reduce(odds, -1, keepdims=True))


def bounds(chances: Floats) -> Floats:
    """(..., values + 1): value i holds for noise in [bounds[i], bounds[i + 1])."""
    total = np.cumsum(chances, -1)
    # Rounding makes 0.1 + 0.2 meet 0.3, so that what is impossible has a probability of exactly 0.
    return np.concatenate([np.zeros_like(total[..., :1]), (total / total[..., -1:]).round(12)], -1)


def overlap(before: Floats, code: NDArray[np.integer], after: Floats) -> Floats:
    """(..., values): how much noise falls on `code` by the chances `before`, and on each value by those `after`."""
    first = bounds(before)
    return np.diff(np.clip(bounds(after), at(first, code)[..., None], at(first, code + 1)[..., None]))


def at(rows: Floats, places: NDArray[np.integer]) -> Floats:
    """One entry of each row. One row may stand for all."""
    return (rows * (np.arange(rows.shape[-1]) == np.asarray(places)[..., None])).sum(-1)
