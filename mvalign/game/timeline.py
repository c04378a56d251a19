"""When things happen in a turn, and which tick is its impact frame (appendix F.2)."""

from dataclasses import dataclass
from functools import cache

FPS = 50
TICKS = 200
IDLE_PERIOD = 20
"""Idle motion repeats after this many ticks. Blows land on its multiples, so parallel worlds are in step at impact."""

CHARGES = frozenset({"melee_attack", "spell_golem"})
SHOTS = frozenset({"ranged_attack", "spell_projectile", "spell_snail", "spell_levitate"})
OFFENSIVE = CHARGES | SHOTS
FLIGHT = 16

_CONTACT = {"melee_attack": 100, "spell_golem": 120, "spell_snail": 120, "spell_projectile": 100, "spell_levitate": 100}
_EARLIEST_CONTACT = 80


@dataclass(frozen=True)
class Event:
    """A scoring window. Its intensity climbs from nothing at `start` to `weight` at `peak`, and is gone at `stop`."""

    name: str
    start: int
    peak: int
    stop: int
    weight: float

    def intensity(self, tick: int) -> float:
        return self.weight * envelope(tick, self.start, self.peak, self.peak, self.stop)


def ramp(tick: int, start: int, stop: int) -> float:
    """0 until `start`, 1 from `stop`, and a straight line between."""
    return 0.0 if tick <= start else 1.0 if tick >= stop else (tick - start) / (stop - start)


def envelope(tick: int, start: int, full: int, fading: int, stop: int) -> float:
    return ramp(tick, start, full) - ramp(tick, fading, stop)


def contact(actions: tuple[str, str]) -> int:
    """The tick at which blows land. If both fighters attack, the quicker waits for the slower."""
    return max(_CONTACT.get(action, _EARLIEST_CONTACT) for action in actions)


@cache
def events(actions: tuple[str, str]) -> tuple[Event, ...]:
    """The windows that the two actions open. Contact outweighs flight, and flight the preparations."""
    at = contact(actions)
    found = [Event("contact" if OFFENSIVE.intersection(actions) else "standoff", at - 4, at, at + 12, 10)]
    for action in actions:
        if action in CHARGES:
            found += [Event("approach", at - 60, at - 24, at - 20, 1), Event("swing", at - 20, at - 2, at + 4, 3)]
        elif action in SHOTS:
            found += [Event("aim", at - 50, at - FLIGHT, at - 12, 1), Event("flight", at - FLIGHT, at - 1, at + 1, 2)]
        elif action != "idle":
            found.append(Event("reaction", at - 24, at - 6, at + 20, 1))
    return tuple(found)


@cache
def point_of_maximum_action(actions: tuple[str, str]) -> int:
    """The point of maximum action (PoMA): the tick of the highest summed intensity, and the earliest of equals."""
    return max(range(TICKS), key=lambda tick: sum(event.intensity(tick) for event in events(actions)))
