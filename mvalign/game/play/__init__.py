"""The battle in a window, and its loop. `session` takes the keys, and `view` draws."""

import os
import secrets
from collections.abc import Mapping
from pathlib import Path

import pygame

from mvalign.errors import InputError, whole
from mvalign.game import timeline
from mvalign.game.play.record import Game, load_games
from mvalign.game.play.session import Session
from mvalign.game.play.view import WINDOW, View


def play(
    seed: int | None = None,
    do: Mapping[str, object] | None = None,
    *,
    record: Path | str | None = None,
    replay: Path | str | None = None,
) -> list[Game]:
    """Open the game, and return the games begun once the window is closed.

    `do` holds in every turn. `record` is a new file, written after each turn, which `replay` plays back.
    """
    if replay is not None and (seed is not None or do or record is not None):
        raise InputError("A replay brings its own seed, settings and actions. Give it alone.")
    session = Session(
        secrets.randbelow(10**6) if seed is None else whole("seed", seed, 0),
        do,
        None if record is None else _writable(Path(record)),
        None if replay is None else load_games(Path(replay)),
    )
    try:
        _run(session, View(_open()))
    finally:
        pygame.display.quit()
    return session.games


def _writable(path: Path) -> Path:
    """Find out now, and not in the middle of a game."""
    if path.exists():
        raise InputError(f"{path} exists. Record to a new file, or watch this one with --replay.")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    path.unlink()
    return path


def _open() -> pygame.Surface:
    advice = "Run it on a desktop, or write clips with: mvalign generate --clips"
    try:
        pygame.display.init()
        # Without a display, SDL falls back on a window that nobody can see.
        if pygame.display.get_driver() in ("offscreen", "dummy") and not os.environ.get("SDL_VIDEODRIVER"):
            raise InputError(f"There is no display to open a window on. {advice}")
        pygame.font.init()
        pygame.display.set_caption("Multiverse Mechanica")
        return pygame.display.set_mode(WINDOW)
    except pygame.error as error:
        raise InputError(f"Cannot open a window: {error}. {advice}") from None


def _run(session: Session, view: View) -> None:
    clock = pygame.time.Clock()
    while session.running:
        for event in pygame.event.get():
            if event.type == pygame.QUIT:
                session.running = False
            elif event.type == pygame.KEYDOWN:
                session.press(event.key)
        session.advance()
        view.draw(session)
        pygame.display.flip()
        clock.tick(timeline.FPS)
