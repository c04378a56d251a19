"""Recorded games. A seed, the settings and the player's actions are all that a game depends on."""

import json
from dataclasses import asdict, dataclass, field
from itertools import accumulate
from pathlib import Path
from typing import Any

from mvalign.causal import State
from mvalign.errors import InputError, unknown, whole
from mvalign.files import check_format, read_json, write_text
from mvalign.game.battle import ACTIONS, Battle
from mvalign.game.rules import BATTLE

FORMAT = 1


@dataclass
class Game:
    seed: int
    do: State
    actions: list[str] = field(default_factory=list)

    def battles(self) -> list[Battle]:
        """The battle before the first turn, and after each."""
        return list(accumulate(self.actions, Battle.after, initial=Battle.begin(self.seed, self.do)))


def save_games(games: list[Game], path: Path) -> None:
    write_text(path, json.dumps({"format": FORMAT, "games": [asdict(game) for game in games]}, indent=1) + "\n")


@dataclass
class _StoredGame:
    seed: Any
    do: Any
    actions: list[str]


@dataclass
class _Recording:
    games: list[_StoredGame]


def load_games(path: Path) -> list[Game]:
    from mvalign import stored

    data = read_json(path)
    check_format(path, data.get("format", FORMAT), FORMAT)
    recording = stored.parse(_Recording, data, path, "is not a recording of games, each with a seed, do and actions")
    if not recording.games:
        raise InputError(f"{path} holds no game.")
    try:
        return list(map(_playable, recording.games))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _playable(entry: _StoredGame) -> Game:
    for action in entry.actions:
        if action not in ACTIONS:
            raise unknown("action", action, ACTIONS)
    game = Game(whole("seed", entry.seed, 0), BATTLE.resolve(entry.do), entry.actions)
    try:
        game.battles()
    except InputError:
        raise InputError("A game has actions after its end.") from None
    return game
