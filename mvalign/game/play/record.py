"""Recorded games. A seed, the settings and the player's actions are all that a game depends on."""

import json
from dataclasses import asdict, dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any

from mvalign import stored
from mvalign.errors import InputError, unknown, whole
from mvalign.files import check_format, read_json, write_text
from mvalign.game.battle import ACTIONS, Battle
from mvalign.game.rules import BATTLE

FORMAT = 1


@dataclass
class Game:
    seed: int
    do: dict[str, Any]
    actions: list[str]

    def battles(self) -> list[Battle]:
        """The battle before the first turn, and after each."""
        return list(accumulate(self.actions, Battle.after, initial=Battle.begin(self.seed, self.do)))


def save_games(games: list[Game], path: Path) -> None:
    write_text(path, json.dumps({"format": FORMAT, "games": [asdict(game) for game in games]}, indent=1) + "\n")


def load_games(path: Path) -> list[Game]:
    data = read_json(path)
    check_format(path, data.get("format", FORMAT), FORMAT)
    games = stored.parse(list[Game], data.get("games"), path, "is not a recording of games")
    if not games:
        raise InputError(f"{path} holds no game.")
    try:
        return list(map(_playable, games))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _playable(entry: Game) -> Game:
    game = Game(whole("seed", entry.seed, 0), BATTLE.resolve(entry.do), entry.actions)
    battle = Battle.begin(game.seed, game.do)
    for action in game.actions:
        if action not in ACTIONS:
            raise unknown("action", action, ACTIONS)
        if battle.over:
            raise InputError("A game has actions after its end.")
        battle = battle.after(action)
    return game
