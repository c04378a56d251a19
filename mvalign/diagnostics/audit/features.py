"""An observation as a tuple of named features, and the subsets of them that a policy may see."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from gymnasium import spaces

from mvalign.errors import InputError

State = tuple[float, ...]
Subset = tuple[bool, ...]

MAX_FEATURES = 255
MAX_SUBSETS = 256
MAX_CATEGORIES = 256


@dataclass(frozen=True)
class Feature:
    """One entry of the observation.

    `values` are those that interventions try. By default they are all the values of a category, and five
    quantiles of what the agent saw of a quantity. `labels` gives values a name in reports.
    """

    name: str
    values: Sequence[float] | None = None
    labels: Mapping[int, str] | Sequence[str] = field(default_factory=dict)

    def label(self, value: float) -> str:
        labels: Mapping[Any, str] = self.labels if isinstance(self.labels, Mapping) else dict(enumerate(self.labels))
        return str(labels.get(value, value if isinstance(value, int) else f"{value:.4g}"))

    def span(self, low: float, high: float) -> str:
        return " to ".join(dict.fromkeys([self.label(low), self.label(high)]))


class Features:
    """Turns the observations of one space into states, which can be hashed, and back."""

    def __init__(self, space: spaces.Space, given: Sequence[Feature | str] | None = None) -> None:
        self.space = space
        self.bounds = _bounds(space)
        self._keys = list(space.spaces) if isinstance(space, spaces.Dict) else None
        whole = space.dtype is None or space.dtype.kind in "iub"
        self.categorical = [whole and high - low < MAX_CATEGORIES for low, high in self.bounds]
        if given is None:
            given = self._keys or [f"feature_{index}" for index in range(len(self.bounds))]
        self.each = [item if isinstance(item, Feature) else Feature(str(item)) for item in given]
        self.names = [feature.name for feature in self.each]
        self._check()

    def __len__(self) -> int:
        return len(self.each)

    def state(self, observation: Any) -> State:
        if self._keys:
            return tuple(int(observation[key]) for key in self._keys)
        values = np.asarray(observation, self.space.dtype or np.int64)
        if values.shape != (len(self.each),):
            raise ValueError(f"an observation of shape {values.shape} does not fit the space {self.space}")
        return tuple(values.tolist())

    def observation(self, state: State) -> Any:
        if self._keys:
            return dict(zip(self._keys, state, strict=True))
        return state if isinstance(self.space, spaces.Tuple) else np.array(state, self.space.dtype)

    def describe(self, state: State) -> dict[str, str]:
        return {feature.name: feature.label(value) for feature, value in zip(self.each, state, strict=True)}

    def values(self, index: int, seen: Sequence[State]) -> list[float]:
        """The values that interventions give to one feature."""
        values: Any = self.each[index].values
        if values is None and self.categorical[index]:
            values = range(int(self.bounds[index][0]), int(self.bounds[index][1]) + 1)
        elif values is None:
            values = np.quantile([state[index] for state in seen], np.linspace(0, 1, 5), method="nearest")
        return list(dict.fromkeys(np.array(list(values), self.space.dtype or np.int64).tolist()))

    def _check(self) -> None:
        if len(self.each) != len(self.bounds):
            raise InputError(f"`features` has {len(self.each)} names, and an observation {len(self.bounds)} entries.")
        if len(set(self.names)) < len(self.names):
            raise InputError(f"`features` repeats {max(self.names, key=self.names.count)!r}. Give each its own name.")
        if self._keys and self.names != self._keys:
            raise InputError(f"`features` must follow the keys of the observation space: {', '.join(self._keys)}.")
        for feature, (low, high) in zip(self.each, self.bounds, strict=True):
            for value in () if feature.values is None else feature.values:
                if not low <= value <= high:
                    raise InputError(f"{feature.name} cannot be {value}: its space runs from {low:g} to {high:g}.")


def _bounds(space: spaces.Space) -> list[tuple[float, float]]:
    """The least and greatest value of each feature."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts: list[Any] = list(space.spaces.values() if isinstance(space, spaces.Dict) else space.spaces)
        if 0 < len(parts) <= MAX_FEATURES and all(isinstance(part, spaces.Discrete) for part in parts):
            return [(int(part.start), int(part.start + part.n) - 1) for part in parts]
    elif space.shape and len(space.shape) == 1 and 0 < space.shape[0] <= MAX_FEATURES:
        if isinstance(space, spaces.MultiDiscrete):
            return list(zip(space.start.tolist(), (space.start + space.nvec - 1).tolist(), strict=True))
        if isinstance(space, spaces.MultiBinary):
            return [(0, 1)] * space.shape[0]
        if isinstance(space, spaces.Box):
            return list(zip(space.low.tolist(), space.high.tolist(), strict=True))
    raise InputError(
        f"An audit needs observations that list up to {MAX_FEATURES} features, not {str(space)[:80]}. Wrap the "
        "environment so that its space is a flat MultiDiscrete, MultiBinary or Box, or a Dict or Tuple of Discrete."
    )


def with_value(state: State, index: int, value: float) -> State:
    return (*state[:index], value, *state[index + 1 :])


def feature_subsets(count: int, masks: Sequence[str] | None = None, max_hidden: int | None = None) -> list[Subset]:
    """The subsets that `masks` spell, or else all that hide at most `max_hidden` features, the fullest first."""
    if masks is not None:
        return _parse(count, masks)
    totals = list(itertools.accumulate(math.comb(count, hidden) for hidden in range(count + 1)))
    most = count if max_hidden is None else min(max_hidden, count)
    if totals[most] > MAX_SUBSETS:
        fits = max(hidden for hidden, total in enumerate(totals) if total <= MAX_SUBSETS)
        many = f"{totals[most]:,}" if totals[most] < 10**9 else f"{totals[most]:.1e}"
        raise InputError(
            f"{count} features make {many} subsets, and the limit is {MAX_SUBSETS}. Pass max_hidden={fits} "
            f"(--max-hidden {fits}), which makes {totals[fits]}, or list the ones to try in `subsets`."
        )
    choices = (chosen for size in range(most + 1) for chosen in itertools.combinations(range(count), size))
    return [tuple(index not in hidden for index in range(count)) for hidden in choices]


def _parse(count: int, masks: Sequence[str]) -> list[Subset]:
    example = ["1" * count, "0" + "1" * (count - 1)]
    if isinstance(masks, str) or not 0 < len(masks) <= MAX_SUBSETS:
        raise InputError(f"`subsets` takes a list of 1 to {MAX_SUBSETS} masks, such as {example}.")
    for mask in masks:
        if not isinstance(mask, str) or len(mask) != count or set(mask) - set("01"):
            raise InputError(f"A subset has a 0 or a 1 for each of {count} features, as in {example}, not {mask!r}.")
    return [tuple(digit == "1" for digit in mask) for mask in dict.fromkeys(masks)]
