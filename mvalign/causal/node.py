"""States as users give them, and worlds as mechanisms take them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mvalign.errors import InputError

State = dict[str, Any]
"""Variable -> value. A category is spelt as the table spells it, with Booleans as "0" and "1". A number is a float."""

Worlds = Mapping[str, Any]
"""Variable -> its code, or its number. Each is a scalar for one world, or an array for many."""

Floats = NDArray[np.float64]


def refuse(name: str, problems: Mapping[str, object]) -> None:
    """Raise the first of a variable's possible problems that was found."""
    for problem, found in problems.items():
        if found:
            raise InputError(f"The variable {name} {problem}.")


def spelt(value: object) -> str:
    """A value for people to read: a number keeps its whole digits, and four in all."""
    if not isinstance(value, float):
        return str(value)
    if abs(value) >= 1000:
        return f"{value:.0f}"
    return f"{value:.4g}"
