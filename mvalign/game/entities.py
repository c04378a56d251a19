"""The entities of a turn and their components. They hold data; `systems` holds the behaviour."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum, auto
from typing import NamedTuple

from mvalign.game.art.palette import Dye
from mvalign.game.art.sprite import Sprite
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


class Traits:
    """One fighter's variables, as the causal model settled them. The systems act them out and decide nothing."""

    def __init__(self, state: Mapping[str, str], side: str) -> None:
        self.has_turn = state["attacker"] == side
        self.kind = state[f"{side}_class"]
        self.element = state[f"{side}_element"]
        self.weapon = state[f"{side}_weapon"]
        self.weapon_class = state[f"{side}_weapon_class"]
        self.weapon_element = state[f"{side}_weapon_element"]
        self.action = state[f"{side}_action"]
        self.form = state[f"{side}_form"]
        self.stance = state[f"{side}_stance"]
        self.has_shield = state[f"{side}_has_shield"] == "1"
        self.is_attacked = state[f"{side}_is_attacked"] == "1"
        self.does_block = state[f"{side}_does_block"] == "1"
        self.does_dodge = state[f"{side}_does_dodge"] == "1"
        self.is_immune = state[f"{side}_is_immune_to_attack"] == "1"
        self.is_hurt = state[f"{side}_is_hurt"] == "1"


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
    """A fighter at one tick. The systems fill in everything after `phase`."""

    traits: Traits
    home: Home
    t: int
    """Ticks since the blows landed: negative before, and 0 in the impact frame."""
    phase: int
    """Which half of the idle period it is, 0 or 1."""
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
