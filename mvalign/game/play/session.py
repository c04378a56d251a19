"""A sitting at the game: what each key does, and what is on show. It draws nothing."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import pygame

from mvalign.causal import State
from mvalign.game import timeline
from mvalign.game.battle import Battle
from mvalign.game.play import words
from mvalign.game.play.record import Game, save_games
from mvalign.game.rules import BATTLE, FIGHTERS

_CLASSES = BATTLE["player_class"].values
_WEAPONS = {
    kind: [weapon for weapon, chance in zip(BATTLE["player_weapon"].values, row, strict=True) if chance]
    for kind, row in zip(_CLASSES, BATTLE["player_weapon"].table, strict=True)
}
_ARROWS = {pygame.K_LEFT: -1, pygame.K_RIGHT: 1}
_DIGITS = {getattr(pygame, f"K_{pad}{digit}"): digit - 1 for pad in ("", "KP") for digit in range(1, 10)}
_CONFIRM = (pygame.K_RETURN, pygame.K_KP_ENTER, pygame.K_SPACE)


class WhatIf(NamedTuple):
    question: str
    battle: Battle


class Session:
    """The player chooses a fighter, then an action each turn. With `replay`, its games choose instead."""

    def __init__(
        self,
        seed: int,
        do: Mapping[str, object] | None = None,
        record: Path | None = None,
        replay: list[Game] | None = None,
    ) -> None:
        self.seed, self.do, self.record, self.replay = seed, BATTLE.resolve(do), record, replay
        self.games: list[Game] = []
        self.running, self.choosing = True, True
        self.kind = self.weapon = self.clock = 0
        self.tick = timeline.TICKS
        """How far the last turn has been shown."""
        self.what_ifs: list[WhatIf] = []
        """While they are on show: the current one first."""
        self.battle = self.before = Battle.begin(seed, self._chosen())
        if replay:
            self._begin(replay[0].seed, replay[0].do)

    @property
    def animating(self) -> bool:
        return self.tick < timeline.TICKS

    def advance(self) -> None:
        """One tick of the clock."""
        self.clock += 1
        if self.what_ifs:
            self.tick = (self.tick + 1) % timeline.TICKS
        elif self.animating:
            self.tick += 1
        elif self.replay and self.clock % timeline.FPS == 0:
            self._replay_next(self.replay)

    def press(self, key: int) -> None:
        if self.what_ifs:
            self._press_in_what_if(key)
        elif key in (pygame.K_ESCAPE, pygame.K_q):
            self.running = False
        elif self.choosing:
            self._press_in_choice(key)
        elif key == pygame.K_w and self.battle.turn:
            self.what_ifs, self.tick = sorted(self._what_ifs(), key=self._dullness), 0
        elif key in _CONFIRM and self.animating:
            self.tick = timeline.TICKS
        elif self.replay:
            if key in _CONFIRM:
                self._replay_next(self.replay)
        elif self.battle.over:
            if key in _CONFIRM:
                self.seed, self.choosing = self.seed + 1, True
                self._press_in_choice(pygame.K_UNKNOWN)
        elif _DIGITS.get(key, 9) < len(self.battle.choices):
            self._act(self.battle.choices[_DIGITS[key]])

    def _press_in_choice(self, key: int) -> None:
        if key in _ARROWS:
            self.kind, self.weapon = (self.kind + _ARROWS[key]) % len(_CLASSES), 0
        elif _DIGITS.get(key, 9) < len(_CLASSES):
            self.kind, self.weapon = _DIGITS[key], 0
        elif key in (pygame.K_UP, pygame.K_DOWN):
            self.weapon += 1 if key == pygame.K_DOWN else -1
        elif key == pygame.K_n:
            self.seed += 1
        self.battle = self.before = Battle.begin(self.seed, self._chosen())
        if key in _CONFIRM:
            self._begin(self.seed, self._chosen())

    def _press_in_what_if(self, key: int) -> None:
        if key in _ARROWS:
            step = _ARROWS[key]
            self.what_ifs, self.tick = self.what_ifs[step:] + self.what_ifs[:step], 0
        elif key in (pygame.K_w, pygame.K_ESCAPE, *_CONFIRM):
            self.what_ifs, self.tick = [], timeline.TICKS
        elif key == pygame.K_q:
            self.running = False

    def _chosen(self) -> State:
        kind = self.do.get("player_class", _CLASSES[self.kind])
        weapons = sorted(_WEAPONS[kind], key=lambda weapon: weapon == "dagger")  # A sidearm comes last.
        return {"player_class": kind, "player_weapon": weapons[self.weapon % len(weapons)], **self.do}

    def _begin(self, seed: int, do: State) -> None:
        self.games.append(Game(seed, do, []))
        self.battle = self.before = Battle.begin(seed, do)
        self.choosing = False

    def _act(self, action: str) -> None:
        self.before, self.battle, self.tick = self.battle, self.battle.after(action), 0
        self.games[-1].actions.append(action)
        if self.record:
            save_games(self.games, self.record)

    def _replay_next(self, games: list[Game]) -> None:
        actions = games[len(self.games) - 1].actions
        if self.battle.turn < len(actions):
            self._act(actions[self.battle.turn])
        elif len(self.games) < len(games):
            self._begin(games[len(self.games)].seed, games[len(self.games)].do)

    def _what_ifs(self) -> Iterator[WhatIf]:
        """The last turn again, with the same luck: under each other action, and with other equipment."""
        before, taken = self.before, self.games[-1].actions[-1]
        for action in reversed(before.choices):  # Waiting, the dullest, comes last.
            if action != taken:
                yield WhatIf(f"What if you had chosen: {words.ACTION_LABELS[action]}?", before.after(action))
        for side in FIGHTERS:
            for name in f"{side}_has_shield", f"{side}_element", f"{side}_weapon":
                for value in BATTLE[name].values:
                    if value != self.battle.state[name]:
                        other = before.intervened(before.do | {name: value}).after(taken)
                        yield WhatIf(words.question(name, value), other)

    def _dullness(self, what_if: WhatIf) -> tuple[bool, bool]:
        """Those that change who is hurt come first, then those that change how."""
        same_outcome = words.outcome(what_if.battle.state) == words.outcome(self.battle.state)
        return what_if.battle.health == self.battle.health, same_outcome
