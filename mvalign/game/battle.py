"""A whole battle: alternating turns, health and an end. A `Battle` is a value, so it is its own snapshot."""

from collections.abc import Mapping
from functools import cache
from random import Random
from typing import NamedTuple

import numpy as np

from mvalign.causal import State
from mvalign.errors import InputError
from mvalign.game.art import effects
from mvalign.game.entities import Drawable, Layer
from mvalign.game.referee import settle
from mvalign.game.rules import BATTLE, FIGHTERS
from mvalign.game.turn import Turn

HEALTH = 3
MAX_TURNS = 30
DAZE = 2
"""The turns that a levitated fighter then spends idle: his attack, and the defence after it."""

_ACTION = BATTLE["player_action"]
ACTIONS = _ACTION.values
_OTHER_ATTACK = {"melee_attack": "ranged_attack", "ranged_attack": "melee_attack"}
_AT_REST = {"player_action": "idle", "opponent_action": "idle"}
_FRESH = [BATTLE.columns[f"{fighter}_{name}"] for fighter in FIGHTERS for name in ("action", "does_dodge")]
"""The noise that is drawn again each turn. The rest makes the fighters who they are, and lasts."""


class Battle(NamedTuple):
    """Pairs are (player, opponent). Chance depends on the seed and the turn alone, so what-ifs share their luck."""

    seed: int
    noise: tuple[float, ...]
    do: State
    state: State
    """The last turn. Before the first, and after `intervened`, the fighters standing idle."""
    turn: int = 0
    health: tuple[int, int] = (HEALTH, HEALTH)
    dazed: tuple[int, int] = (0, 0)

    @classmethod
    def begin(cls, seed: int, do: Mapping[str, object] | None = None) -> "Battle":
        dice = Random(seed * (MAX_TURNS + 1))
        return cls(seed, tuple(dice.random() for _ in BATTLE.names), {}, {}).intervened(do or {})

    @property
    def attacker(self) -> str:
        """Whose turn comes next."""
        return self.do.get("attacker") or FIGHTERS[self.turn % 2]

    @property
    def decided(self) -> bool:
        return 0 in self.health

    @property
    def over(self) -> bool:
        return self.decided or self.turn >= MAX_TURNS

    @property
    def choices(self) -> tuple[str, ...]:
        """The actions that the rules allow the player next."""
        if self.dazed[0]:
            return ("idle",)
        return _allowed(*[self.attacker if name == "attacker" else self.state[name] for name in _ACTION.parents])

    def intervened(self, do: Mapping[str, object]) -> "Battle":
        """The battle in which these settings hold from now on, in place of earlier ones."""
        settings = BATTLE.resolve(do)
        last = {"attacker": FIGHTERS[(self.turn + 1) % 2]}
        return self._replace(do=settings, state=settle(self.noise, last | settings | _AT_REST))

    def after(self, action: str) -> "Battle":
        """One turn on. Either plain attack means the one that the weapon has; any other forbidden action is idling."""
        if self.over:
            raise InputError("This battle is over. Begin another.")
        choices = self.choices
        action = next((meant for meant in (action, _OTHER_ATTACK.get(action)) if meant in choices), None) or "idle"
        do = {"attacker": self.attacker, "player_action": action}
        if self.dazed[1]:
            do["opponent_action"] = "idle"
        dice, noise = Random(self.seed * (MAX_TURNS + 1) + self.turn + 1), list(self.noise)
        for column in _FRESH:
            noise[column] = dice.random()
        state = settle(noise, do | self.do)
        health = self.health[0] - int(state["player_is_hurt"]), self.health[1] - int(state["opponent_is_hurt"])
        dazed = _daze(self.dazed[0], state["player_stance"]), _daze(self.dazed[1], state["opponent_stance"])
        return Battle(self.seed, self.noise, self.do, state, self.turn + 1, health, dazed)

    def frame(self, tick: int | None = None) -> np.ndarray:
        """The last turn, by default at its impact, with each fighter's hearts in his top corner."""
        turn, hearts = Turn(self.state, self.seed), []
        for left, corner, facing in zip(self.health, (4, 59), (1, -1), strict=True):
            for place in range(HEALTH):
                art = effects.HEART if place < left else effects.LOST_HEART
                hearts.append(Drawable(Layer.SIGN, art, corner + 6 * place * facing, 4, facing, ()))
        return turn.frame(turn.impact if tick is None else tick, hearts)


def _daze(turns: int, stance: str) -> int:
    return DAZE if stance == "levitating" else max(turns - 1, 0)


@cache
def _allowed(*parents: str) -> tuple[str, ...]:
    row = _ACTION.table[tuple(BATTLE[name].codes[value] for name, value in zip(_ACTION.parents, parents, strict=True))]
    return tuple(action for action, chance in zip(ACTIONS, row, strict=True) if chance > 0)
