"""Which variables of a simulator can be set, to what, and whether it keeps to its seed."""

import hashlib
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from mvalign.contrasts.contrast import World
from mvalign.contrasts.noise import changed_pixels
from mvalign.contrasts.pictures.scaling import size_of
from mvalign.contrasts.simulation.calling import Call
from mvalign.contrasts.tables.kinds import MOST_CATEGORIES
from mvalign.errors import InputError

PROBED = 2
"""The seeds on which each variable is tried."""
STREAMS = ("observed", "survey", "training", "public", "test")
Worlds = tuple[World, World]


def seed_of(stream: str, number: int) -> int:
    """Streams share no seed, and each seed fits 31 bits."""
    return number % (2**31 // len(STREAMS)) * len(STREAMS) + STREAMS.index(stream)


@dataclass(frozen=True)
class Drawing:
    """Draws the contrast of a seed: one variable is set to a value that it has under other seeds."""

    call: Call
    values: dict[str, list[Any]]
    """Of each variable that can be set, as they were observed."""
    like: World
    digest: str
    """Of all that was observed."""
    ignored: list[str]
    """Variables that vary, and cannot be set."""

    @staticmethod
    def of(call: Call, observed: int) -> "Drawing":
        """So many seeds show the values that occur. Refuses a simulator whose worlds would not be parallel."""
        first, states, digest = call(seed_of("observed", 0), {}), [], hashlib.sha256()
        for number in range(observed):
            world = _like(first, call, seed_of("observed", number), {})
            digest.update(world.picture.tobytes() + repr(world.state).encode())
            states.append(world.state)
            if number == 0:
                _check_same(first, world, f"{call.name} does not repeat: called twice with seed 0", _SEED_IT)
        _check_same(first, call(0, {}), f"{call.name} does not repeat: with seed 0 again after others", _RESET_IT)
        seen = {name: [state[name] for state in states] for name in first.state}
        varying = [name for name in seen if len(set(seen[name])) > 1]
        values = {name: seen[name] for name in varying if _obeys(call, name, seen[name], first, digest)}
        if not values:
            raise InputError(f"{call.name} has no variable that varies with the seed and follows the intervention.")
        ignored = [name for name in varying if name not in values]
        return Drawing(call, values, first, digest.hexdigest(), ignored)

    def __call__(self, seed: int) -> Worlds:
        factual, random = _like(self.like, self.call, seed, {}), np.random.default_rng([seed, 1])
        name = list(self.values)[random.integers(len(self.values))]
        do = {name: _another(self.values[name], factual.state[name], random)}
        other = _like(self.like, self.call, seed, do)
        if not _equal(other.state[name], do[name]):
            raise InputError(f"{self.call.name}({seed}, {do}) returns {name}={other.state[name]}, not what was set.")
        return factual, other


_SEED_IT = "Draw every random number from a generator that is made from the seed."
_RESET_IT = "Reset the engine at the start of each call."
_DRAW_FIRST = "Draw every random number, whether or not its variable is set, and only then apply the intervention."


def _obeys(call: Call, name: str, seen: list[Any], like: World, digest: Any) -> bool:
    """Also checks that setting the value which holds anyway changes nothing."""
    for number in range(PROBED):
        seed, value = seed_of("observed", number), next(value for value in seen if value != seen[number])
        other = _like(like, call, seed, {name: value})
        if not _equal(other.state[name], value):
            return False
        digest.update(other.picture.tobytes())
        fault = f"The worlds of {call.name} are not parallel: with seed {seed}, and {name} set to the value that it has"
        _check_same(call(seed, {}), _like(like, call, seed, {name: seen[number]}), fault, _DRAW_FIRST)
    return True


def _like(like: World, call: Call, seed: int, do: Mapping[str, Any]) -> World:
    world, who = call(seed, do), f"{call.name}({seed}, {dict(do)})"
    if world.timing != like.timing:
        drawn, first = (one.timing or "a picture" for one in (world, like))
        raise InputError(f"{who} draws {drawn}, and seed 0 draws {first}. Keep to one length.")
    if world.picture.shape != like.picture.shape:
        sizes = ("{} x {}".format(*size_of(one.picture)) for one in (world, like))
        raise InputError("{} draws {} pixels, and seed 0 draws {}. Keep to one size.".format(who, *sizes))
    if world.state.keys() != like.state.keys():
        raise InputError(f"{who} and seed 0 differ in having {min(world.state.keys() ^ like.state.keys())}.")
    return world


def _check_same(first: World, second: World, when: str, advice: str) -> None:
    for name, value in first.state.items():
        if not _equal(value, second.state[name]):
            raise InputError(f"{when}, {name} was {value} and then {second.state[name]}. {advice}")
    far = changed_pixels((first.picture, second.picture), 0)
    if far.any():
        raise InputError(f"{when}, {far.sum():,} of {far.size:,} pixels differ. {advice}")


def _equal(first: Any, second: Any) -> bool:
    """An engine may keep a number in single precision."""
    if isinstance(first, str) or isinstance(second, str):
        return first == second
    return math.isclose(first, second, rel_tol=1e-6, abs_tol=1e-12)


def _another(seen: list[Any], now: Any, random: np.random.Generator) -> Any:
    """A measure takes any value between those that were seen."""
    if all(isinstance(value, float) for value in seen) and len(set(seen)) > MOST_CATEGORIES:
        return float(np.quantile(seen, random.random()))
    others = [value for value in seen if value != now]
    return others[random.integers(len(others))]
