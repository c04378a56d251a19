"""A turn of the battle: a state and a seed, drawn at any tick of its timeline."""

from collections.abc import Iterable, Iterator, Mapping
from operator import itemgetter

import numpy as np
import pygame
from numpy.typing import NDArray
from PIL import Image

from mvalign.causal import State
from mvalign.errors import InputError
from mvalign.game import timeline
from mvalign.game.art import effects
from mvalign.game.art.sprite import paint
from mvalign.game.entities import Drawable, Fighter, Layer, Traits
from mvalign.game.rules import BATTLE, FIGHTERS
from mvalign.game.scene import SIZE, backdrop, colours, scene_of
from mvalign.game.systems import SYSTEMS


class Turn:
    """`state` has every variable, spelt as the causal model spells it. `seed` fixes all that is unlabelled."""

    def __init__(self, state: Mapping[str, str], seed: int) -> None:
        self.seed, self.land = seed, state["background"]
        self.scene = scene_of(seed)
        self.traits = [Traits(state, side) for side in FIGHTERS]
        self.actions = (self.traits[0].action, self.traits[1].action)

    @property
    def impact(self) -> int:
        """The index of the impact frame: the point of maximum action."""
        return timeline.point_of_maximum_action(self.actions)

    @property
    def equilibrium(self) -> int:
        """The first start of an idle period after which nothing moves but idle motion."""
        period = timeline.IDLE_PERIOD
        for tick in reversed(range(timeline.TICKS - period)):
            if self.drawables(tick) != self.drawables(tick + period):
                return (tick // period + 1) * period
        return 0

    def fighters(self, tick: int) -> tuple[Fighter, Fighter]:
        """The player and the opponent, after every system has run."""
        t, phase = tick - timeline.contact(self.actions), 2 * tick // timeline.IDLE_PERIOD % 2
        player, opponent = (Fighter(*one, t, phase) for one in zip(self.traits, self.scene.homes, strict=True))
        for system in SYSTEMS:
            system(player, opponent)
            system(opponent, player)
        for fighter in player, opponent:
            fighter.place(
                Layer.SHADOW, effects.SHADOW, fighter.x, fighter.home.y + 1, colours(self.land, self.scene.daylight)
            )
        return player, opponent

    def drawables(self, tick: int) -> list[Drawable]:
        """Every sprite at this tick, from back to front."""
        player, opponent = self.fighters(tick)
        return sorted(player.drawables + opponent.drawables, key=itemgetter(0))

    def frame(self, tick: int, overlay: Iterable[Drawable] = ()) -> NDArray[np.uint8]:
        """(64, 64, 3)."""
        canvas = backdrop(self.seed, self.land).copy()
        for _, art, x, y, facing, dye in *self.drawables(tick), *overlay:
            paint(canvas, art, x, y, dye, facing)
        return np.frombuffer(bytearray(pygame.image.tobytes(canvas, "RGB")), np.uint8).reshape(SIZE, SIZE, 3)

    def frames(self) -> Iterator[NDArray[np.uint8]]:
        """The whole turn: 4 seconds at 50 frames a second."""
        return map(self.frame, range(timeline.TICKS))


def render(state: Mapping[str, object], seed: int = 0) -> NDArray[np.uint8]:
    """The impact frame of a state, (64, 64, 3). `seed` fixes the scenery, the home spots and the colours."""
    turn = Turn(whole_state(state), seed)
    return turn.frame(turn.impact)


def shows(state: Mapping[str, object], seed: int, variable: str) -> bool:
    """Whether changing this variable alone, and drawing again, changes a pixel."""
    whole, name = whole_state(state), BATTLE[variable].name
    frame, others = render(whole, seed), [value for value in BATTLE[name].values if value != whole[name]]
    return any(not np.array_equal(frame, render({**whole, name: value}, seed)) for value in others)


def enlarged(frame: NDArray[np.uint8], size: int) -> NDArray[np.uint8]:
    """A frame at another size, with hard edges. Pixels stay square at multiples of 64."""
    return frame if size == SIZE else np.array(Image.fromarray(frame).resize((size, size), Image.Resampling.NEAREST))


def whole_state(state: Mapping[str, object]) -> State:
    resolved = BATTLE.resolve(state)
    if missing := [name for name in BATTLE.names if name not in resolved]:
        raise InputError(f"A frame needs every variable, and {len(missing)} are missing: {', '.join(missing[:4])}.")
    return resolved
