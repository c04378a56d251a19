"""The entities of a turn and their components. They hold data; `systems` holds the behaviour."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum, auto
from typing import NamedTuple

from mvalign.game.art.palette import Dye
from mvalign.game.art.sprite import Sprite
from mvalign.game.rules import FIGHTERS
from mvalign.game.scene import Home


class Layer(IntEnum):
    """From back to front. Nothing covers a shield."""

    SHADOW = auto()
    WARD = auto()
    TRAIL = auto()
    BODY = auto()
    GROUND_EFFECT = auto()
    WEAPON = auto()
    HAND = auto()
    MISSILE = auto()
    SIGN = auto()
    SHIELD = auto()


class Traits(NamedTuple):
    """One fighter's variables, as the causal model settled them. The systems act them out and decide nothing."""

    has_turn: bool
    kind: str
    element: str
    weapon: str
    weapon_class: str
    weapon_element: str
    action: str
    form: str
    stance: str
    has_shield: bool
    is_attacked: bool
    does_block: bool
    does_dodge: bool
    is_immune: bool
    is_hurt: bool

    @classmethod
    def of(cls, state: Mapping[str, str], side: str) -> "Traits":
        words, flags = _COLUMNS[side]
        values = [state["attacker"] == side, *[state[name] for name in words], *[state[name] == "1" for name in flags]]
        return cls._make(values)


_WORDS = "class", "element", "weapon", "weapon_class", "weapon_element", "action", "form", "stance"
_FLAGS = "has_shield", "is_attacked", "does_block", "does_dodge", "is_immune_to_attack", "is_hurt"
_COLUMNS = {side: [[f"{side}_{name}" for name in names] for names in (_WORDS, _FLAGS)] for side in FIGHTERS}


class Sockets(NamedTuple):
    """Where things attach to a body: (forward, down) from between its feet."""

    hat: tuple[int, int]
    chest: tuple[int, int]
    rear_hand: tuple[int, int]
    front_hand: tuple[int, int]
    shield: tuple[int, int]
    guard: tuple[int, int]


SOCKETS = {
    "normal": Sockets((0, -15), (-1, -6), (-7, -7), (6, -11), (6, -5), (7, -10)),
    "golem": Sockets((0, -19), (-1, -9), (-8, -8), (7, -11), (7, -6), (8, -11)),
    "snail": Sockets((-2, -10), (-2, -4), (-7, -7), (6, -11), (11, -2), (12, -7)),
}


class Drawable(NamedTuple):
    """A sprite at a place: all that a weapon, a missile or an effect is at one tick."""

    layer: Layer
    art: Sprite
    x: int
    y: int
    facing: int
    dye: Dye


@dataclass(slots=True)
class Fighter:
    """A fighter at one tick. The systems fill in everything after `home`."""

    traits: Traits
    home: Home
    form: str = "normal"
    x: int = 0
    lift: int = 0
    legs: str = "stand"
    arm: str = "rest"
    drawables: list[Drawable] = field(default_factory=list)

    def wear(self, layer: Layer, art: Sprite, at: tuple[int, int] = (0, 0), dye: Dye = ()) -> None:
        """Attach a sprite that moves with him, (forward, down) from his feet."""
        self.place(layer, art, self.x + self.home.facing * at[0], self.home.y - self.lift + at[1], dye)

    def place(self, layer: Layer, art: Sprite, x: int, y: int, dye: Dye = ()) -> None:
        self.drawables.append(Drawable(layer, art, x, y, self.home.facing, dye))


class Clock(NamedTuple):
    since_contact: int
    """Ticks since the blows landed: negative before, and 0 in the impact frame."""
    phase: int
    """Which half of the idle period it is, 0 or 1."""
