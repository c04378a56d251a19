"""Copying, comparing and printing the states, observations and actions of a user's world, whatever their types."""

import copy
import dataclasses
import pickle
import reprlib
from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

_ATOMS = frozenset({int, float, bool, str, bytes, type(None), np.int64, np.int32, np.float64, np.float32, np.bool_})


def snapshot(thing: Any) -> Any:
    """A copy that later changes to `thing` do not reach."""
    kind = type(thing)
    if kind in _ATOMS or (kind is tuple and _ATOMS.issuperset(map(type, thing))):
        return thing
    if kind is np.ndarray and thing.dtype != object:
        return thing.copy()
    return copy.deepcopy(thing)


def same(first: Any, second: Any) -> bool:
    """Equality by content."""
    if first is second:
        return True
    kind = type(first)
    if kind in _ATOMS and type(second) in _ATOMS:
        return bool(first == second or (first != first and second != second))
    if kind is type(second) is tuple and _ATOMS.issuperset(map(type, first + second)) and first == second:
        return True  # The common case, without a call for each member.
    if isinstance(first, np.ndarray) or isinstance(second, np.ndarray):
        return _same_arrays(first, second)
    if isinstance(first, (tuple, list, deque)) and isinstance(second, (tuple, list, deque)):
        return len(first) == len(second) and all(map(same, first, second))
    if isinstance(first, Mapping) and isinstance(second, Mapping):
        return first.keys() == second.keys() and all(same(first[key], second[key]) for key in first)
    return _same_objects(first, second)


def parts(thing: Any, name: str = "") -> dict[str, Any]:
    """The leaves of nested tuples, lists, mappings and dataclasses, by path. An array is one leaf."""
    if isinstance(thing, Mapping):
        members = list(thing.items())
    elif hasattr(thing, "_asdict"):
        members = list(thing._asdict().items())
    elif dataclasses.is_dataclass(thing):
        members = [(field.name, getattr(thing, field.name)) for field in dataclasses.fields(thing)]
    elif isinstance(thing, (tuple, list, deque)):
        members = list(enumerate(thing))
    else:
        return {name: thing}
    leaves: dict[str, Any] = {}
    for key, member in members:
        leaves |= parts(member, f"{name}[{key}]" if name else str(key))
    return leaves


def numbers(leaf: Any) -> NDArray[np.float64] | None:
    """A number or an array of numbers as a flat array. None for anything else."""
    if not isinstance(leaf, (int, float, np.generic, np.ndarray)):
        return None
    array = np.asarray(leaf)
    return array.astype(float).ravel() if array.dtype.kind in "biuf" else None


def brief(thing: Any) -> str:
    """A line or so about it."""
    if isinstance(thing, np.ndarray):
        return " ".join(np.array2string(thing, precision=5, threshold=16).split())
    if type(thing).__repr__ is object.__repr__:
        return type(thing).__name__
    printer = reprlib.Repr()
    printer.maxother = 80
    return printer.repr(thing.item() if isinstance(thing, np.generic) else thing)


def _same_arrays(first: Any, second: Any) -> bool:
    try:
        first, second = np.asarray(first), np.asarray(second)
    except ValueError:
        return False
    if first.dtype == object or second.dtype == object:
        return same(first.tolist(), second.tolist())
    return first.shape == second.shape and bool(((first == second) | (first != first) & (second != second)).all())


def _same_objects(first: Any, second: Any) -> bool:
    if type(first).__eq__ is not object.__eq__:
        try:
            equal = first == second
            return bool(equal.all() if hasattr(equal, "all") else equal)
        except (ValueError, RuntimeError):  # A dataclass of arrays, or tensors of two shapes.
            pass
    if type(first) is not type(second):
        return False
    if getattr(first, "__dict__", None):
        return same(vars(first), vars(second))
    return pickle.dumps(first) == pickle.dumps(second)
