"""What every variable of a causal model can do: go forward from its parents and noise, abduct, and give a density."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

State = dict[str, Any]
"""Variable -> value. A category is spelt as the table spells it, with Booleans as "0" and "1". A number is a float."""

Worlds = Mapping[str, Any]
"""Variable -> its code, or its number. Each is a scalar for one world, or an array for many."""

Floats = NDArray[np.float64]


class Node(ABC):
    """A variable with its mechanism. Its noise is uniform in [0, 1), and more of it never gives a lower value."""

    name: str
    parents: tuple[str, ...]
    values: tuple[str, ...]
    """A number has none, and no aliases or edges either."""
    aliases: Mapping[str, str]
    edges: tuple[float, ...]

    @abstractmethod
    def forward(self, parents: Worlds, noise: Floats) -> NDArray[Any]:
        """The codes or numbers that this noise leads to."""

    @abstractmethod
    def abduct(self, worlds: Worlds) -> tuple[Floats, Floats]:
        """The least and the most noise that give it its value. For a number the two are equal."""

    @abstractmethod
    def density(self, worlds: Worlds) -> Floats:
        """Of its value, given its parents. For a category that is a probability."""

    @abstractmethod
    def allows(self, world: Worlds) -> bool:
        """Whether the mechanism could have produced its value."""

    @abstractmethod
    def outcomes(self, factual: Worlds, other: Worlds) -> dict[Any, float]:
        """Each code or number that it could have under the `other` parents and its factual noise, with its chance."""

    @abstractmethod
    def constant(self, value: Any) -> "Node":
        """The variable when it is set."""

    @abstractmethod
    def resolve(self, given: object) -> Any:
        """The value that a user means."""

    @abstractmethod
    def encode(self, value: Any) -> Any:
        """A state's value as `Worlds` hold it."""

    @abstractmethod
    def decode(self, code: Any) -> Any:
        """The inverse of `encode`."""


def spelt(value: object) -> str:
    """A value for people to read: a number keeps its whole digits, and four in all."""
    if not isinstance(value, float):
        return str(value)
    if abs(value) >= 1000:
        return f"{value:.0f}"
    return f"{value:.4g}"
