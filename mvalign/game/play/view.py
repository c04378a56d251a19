"""Drawing a session."""

import pygame

from mvalign.game import timeline
from mvalign.game.battle import MAX_TURNS, Battle
from mvalign.game.play import words
from mvalign.game.play.session import Session
from mvalign.game.rules import BATTLE
from mvalign.game.scene import SIZE
from mvalign.game.turn import Turn

WINDOW = (960, 600)
_PAPER, _FRAME, _INK, _FAINT, _GOLD = "#1a1426", "#525a74", "#f6f1e4", "#97a3b8", "#ffd95e"
_PANEL, _PANEL_WIDTH = 568, 368


class View:
    def __init__(self, screen: pygame.Surface) -> None:
        self.screen = screen
        self._fonts = {size: pygame.font.Font(None, size) for size in (22, 26, 32, 44)}

    def draw(self, session: Session) -> None:
        self.screen.fill(_PAPER)
        if session.what_ifs:
            self._what_if(session)
            keys = "Left, Right: another what-if      W: back"
        elif session.choosing:
            self._choice(session)
            keys = "Left, Right: class      Up, Down: weapon      N: another foe      Enter: fight      Esc: quit"
        else:
            self._battle(session)
            enter = "skip" if session.animating else "next" if session.replay else "new game" * session.battle.over
            keys = "W: what if...?      " if session.battle.turn else ""
            keys += f"Enter: {enter}      Esc: quit" if enter else "Esc: quit"
        self._text(keys, 24, 564, 22, _FAINT, 912)

    def _choice(self, session: Session) -> None:
        self._at_rest(session)
        self._text("Choose your fighter", _PANEL, 28, 44, _GOLD)
        for index, kind in enumerate(BATTLE["player_class"].values):
            self._option(index, kind.capitalize(), _GOLD if kind == session.battle.state["player_class"] else _INK)
        self._fighters(session.battle)

    def _battle(self, session: Session) -> None:
        battle = session.battle
        if session.animating or battle.over:
            tick = session.tick if session.animating else timeline.TICKS + session.clock % timeline.IDLE_PERIOD
            landed = self._turn(session.before, battle, tick, (24, 24), 8)
        else:
            self._at_rest(session)
            landed = True
        self._fighters(battle)
        if battle.turn and landed:
            self._text(words.outcome(battle.state), _PANEL, 348, 26, _GOLD)
        if session.animating:
            self._text(f"Turn {battle.turn}", _PANEL, 28, 44, _FAINT)
            self._text(words.ACTION_LABELS[battle.state["player_action"]], _PANEL, 112, 32)
        elif battle.over:
            self._text(words.verdict(battle), _PANEL, 28, 44, _GOLD)
        elif session.replay:
            self._text("Replay", _PANEL, 28, 44, _GOLD)
        else:
            role = "You are dazed" if battle.dazed[0] else "You attack" if battle.attacker == "player" else "You defend"
            self._text(role, _PANEL, 28, 44, _GOLD)
            self._text(f"Turn {battle.turn + 1} of {MAX_TURNS}", _PANEL, 68, 22, _FAINT)
            for index, action in enumerate(battle.choices):
                self._option(index, words.ACTION_LABELS[action], _INK)

    def _what_if(self, session: Session) -> None:
        shown = [("What happened", session.battle, _INK), (*session.what_ifs[0], _GOLD)]
        for left, (title, battle, colour) in zip((20, 492), shown, strict=True):
            self._text(title, left, 20, 26, colour, 448)
            self._turn(session.before, battle, session.tick, (left, 52), 7)
            self._text(words.outcome(battle.state), left, 512, 26, colour, 448)

    def _fighters(self, battle: Battle) -> None:
        for top, side, title in (420, "player", "You"), (484, "opponent", "Opponent"):
            self._text(title, _PANEL, top, 22, _FAINT)
            self._text(words.describe(battle.state, side), _PANEL, top + 22, 22)

    def _at_rest(self, session: Session) -> None:
        battle = session.battle.intervened(session.battle.do)
        waiting = battle._replace(state=battle.state | {"attacker": battle.attacker})
        self._turn(waiting, waiting, session.clock % timeline.IDLE_PERIOD, (24, 24), 8)

    def _turn(self, before: Battle, after: Battle, tick: int, at: tuple[int, int], zoom: int) -> bool:
        """Draw one tick of a turn, and tell whether its blows have landed."""
        landed = tick >= Turn(after.state, after.seed).impact
        frame = (after if landed else after._replace(health=before.health)).frame(tick)
        stage = pygame.transform.scale_by(pygame.image.frombytes(frame.tobytes(), (SIZE, SIZE), "RGB"), zoom)
        pygame.draw.rect(self.screen, _FRAME, self.screen.blit(stage, at).inflate(6, 6), 3)
        return landed

    def _option(self, index: int, label: str, colour: str) -> None:
        top = 108 + 38 * index
        pygame.draw.rect(self.screen, _FRAME, (_PANEL, top, 30, 30), border_radius=6)
        self._text(str(index + 1), _PANEL + 10, top + 7, 26)
        self._text(label, _PANEL + 44, top + 4, 32, colour)

    def _text(self, text: str, x: int, y: int, size: int, colour: str = _INK, width: int = _PANEL_WIDTH) -> None:
        self.screen.blit(self._fonts[size].render(text, True, colour, wraplength=width), (x, y))
