import json
from random import Random

import pygame
import pytest

from mvalign.game.play.record import load_games
from mvalign.game.play.session import Session
from mvalign.game.play.view import WINDOW, View

WIZARD_WINS = "right 4 return 5 w right w 1 4 1 4 1 4 1 4 1 4"


def keys(names):
    return [getattr(pygame, f"K_{name if len(name) == 1 else name.upper()}") for name in names.split()]


@pytest.fixture
def keyboard(monkeypatch):
    """Post one key a frame to the real event queue, then close the window. Returns what each frame showed."""

    def type_in(names):
        events = iter(
            [*(pygame.event.Event(pygame.KEYDOWN, key=key) for key in keys(names)), pygame.Event(pygame.QUIT)]
        )
        screens = []

        def flip():
            screens.append(pygame.surfarray.array3d(pygame.display.get_surface())[::4, ::4])
            pygame.event.post(next(events, pygame.Event(pygame.QUIT)))

        monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
        monkeypatch.setattr(pygame.display, "flip", flip)
        return screens

    return type_in


def test_a_game_is_played_through_key_events_recorded_and_replayed(cli, keyboard, tmp_path):
    screens = keyboard(WIZARD_WINS)
    played = cli("play", "--seed", 5, "--record", tmp_path / "game.json")
    assert (played.code, played.out.splitlines()[0]) == (0, "Seed 5, 5 turns. You win!")
    assert (screens[5] != screens[4]).any(-1).mean() > 0.4  # The what-if takes the whole window.
    (game,) = load_games(tmp_path / "game.json")
    assert (game.do["player_class"], game.actions[:3]) == ("wizard", ["spell_snail", "idle", "spell_golem"])
    keyboard("1 2 " + "return " * 12)
    assert cli("play", "--replay", tmp_path / "game.json").out.splitlines() == played.out.splitlines()[:1]


def test_a_what_if_replays_the_last_turn_and_leaves_the_game_alone():
    session = Session(5)
    for key in keys("4 return 5 w"):
        session.press(key)
    battle = session.battle
    assert session.what_ifs[0].battle.health != battle.health
    assert all((what_if.battle.seed, what_if.battle.turn) == (5, 1) for what_if in session.what_ifs)
    other = dict(session.what_ifs)["What if the opponent had had no shield?"].state
    assert {name for name in other if other[name] != battle.state[name]} <= {"opponent_has_shield", "opponent_action"}
    for key in keys("left 1 escape"):
        session.press(key)
    assert (session.battle, session.what_ifs, session.running) == (battle, [], True)


def test_any_keys_give_a_drawable_session_and_a_recording_that_replays_by_itself(tmp_path):
    pygame.font.init()
    dice, view, session = Random(0), View(pygame.Surface(WINDOW)), Session(0, record=tmp_path / "games.json")
    for step in range(600):
        session.press(dice.choice(keys("1 2 2 2 3 4 6 9 up down left right return return w n x")))
        session.advance()
        if step % 10 == 0:
            view.draw(session)
    games = load_games(tmp_path / "games.json")
    assert len(games) > 2
    replay = Session(0, replay=games)
    for _ in range(300 * sum(len(game.actions) + 1 for game in games)):
        replay.advance()
    assert replay.games == games == session.games[: len(games)]


@pytest.mark.parametrize(
    ("games", "message"),
    [
        ([], "no game"),
        ([{"seed": 1}], "not a recording"),
        ([{"seed": "x", "do": {}, "actions": []}], "valid integer"),
        ([{"seed": 1, "do": [1], "actions": []}], "valid dictionary"),
        ([{"seed": -1, "do": {}, "actions": []}], "at least 0"),
        ([{"seed": 1, "do": {}, "actions": ["dogde"]}], "dodge"),
        ([{"seed": 1, "do": {}, "actions": ["idle"] * 99}], "after its end"),
    ],
)
def test_a_broken_recording_is_named(cli, tmp_path, games, message):
    (tmp_path / "game.json").write_text(json.dumps({"format": 1, "games": games}))
    result = cli("play", "--replay", tmp_path / "game.json")
    assert (result.code, "game.json" in result.err, message in result.err) == (2, True, True)


def test_a_recording_overwrites_nothing(cli, tmp_path):
    (tmp_path / "mine.json").write_text("mine")
    assert cli("play", "--record", tmp_path / "mine.json").code == 2
    assert (tmp_path / "mine.json").read_text() == "mine"


def test_without_a_display_it_says_so(cli, monkeypatch):
    monkeypatch.delenv("SDL_VIDEODRIVER", raising=False)
    monkeypatch.setattr(pygame.display, "init", lambda: None)
    monkeypatch.setattr(pygame.display, "get_driver", lambda: "offscreen")
    result = cli("play")
    assert (result.code, "no display" in result.err) == (2, True)
