"""When things happen in a turn, and which tick is its impact frame (appendix F.2)."""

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

# Scoring windows, in ticks from contact. Intensity climbs from nothing at a start to a weight at a peak, and is gone at
# a stop. Contact outweighs flight, and flight the preparations.
_EVENTS = {  # start, peak, stop, weight
    "contact": (-4, 0, 12, 10),
    "approach": (-60, -24, -20, 1),
    "swing": (-20, -2, 4, 3),
    "aim": (-50, -FLIGHT, -12, 1),
    "flight": (-FLIGHT, -1, 1, 2),
    "reaction": (-24, -6, 20, 1),
}
_OPENS = {"idle": ()} | dict.fromkeys(CHARGES, ("approach", "swing")) | dict.fromkeys(SHOTS, ("aim", "flight"))


def ramp(tick: int, start: int, stop: int) -> float:
    """0 until `start`, 1 from `stop`, and a straight line between."""
    return 0.0 if tick <= start else 1.0 if tick >= stop else (tick - start) / (stop - start)


def envelope(tick: int, start: int, full: int, fading: int, stop: int) -> float:
    return ramp(tick, start, full) - ramp(tick, fading, stop)


def contact(actions: tuple[str, str]) -> int:
    """The tick at which blows land. If both fighters attack, the quicker waits for the slower."""
    return max(_CONTACT.get(action, _EARLIEST_CONTACT) for action in actions)


@cache
def point_of_maximum_action(actions: tuple[str, str]) -> int:
    """The point of maximum action (PoMA): the tick of the highest summed intensity, and the earliest of equals."""
    events = ["contact", *(event for action in actions for event in _OPENS.get(action, ("reaction",)))]
    windows, at = [_EVENTS[event] for event in events], contact(actions)

    def intensity(tick: int) -> float:
        return sum(weight * envelope(tick - at, start, peak, peak, stop) for start, peak, stop, weight in windows)

    return max(range(TICKS), key=intensity)
