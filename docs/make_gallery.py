"""Write docs/gallery.md and the pictures of the game's pages: `python docs/make_gallery.py`."""

from pathlib import Path

import numpy as np
import pygame
from PIL import Image

from mvalign.causal import Statement, graphs
from mvalign.causal.graphs_drawing import svg
from mvalign.causal.statements import Event, occurs
from mvalign.files import write_text
from mvalign.game import BATTLE, GameContrasts
from mvalign.game.play.session import Session
from mvalign.game.play.view import WINDOW, View
from mvalign.game.source import Take

DOCS = Path(__file__).parent
IMAGES = DOCS / "images"

# The statements to film, each with what must also hold in the second world for the film to be telling.
ARROW = {"player_weapon": ("bow",), "opponent_is_immune_to_attack": ("0",)}
FILMS: dict[str, list[tuple[str, Event]]] = {
    "shield": [("E.1.4-2", ARROW | {"opponent_weapon": ("short_sword",)})],
    "elemental_immunity": [("E.2.4-3", {"player_weapon": ("long_sword",), "background": ("forest",)})],
    "weapon_range": [("E.3.4-1", {"player_action": ("ranged_attack",), "opponent_is_hurt": ("1",)})],
    "spell_casting": [("E.5.7-3", {}), ("E.5.5-1", ARROW | {"opponent_does_dodge": ("1",)})],
}
INTRODUCTION = """# Gallery

Each mechanic of [the game](game.md), with its statements, its marginalised DAG and a moving contrast: the factual world
on the left, the counterfactual on the right. A statement is named after its section of the Multiverse Mechanica paper.
The site fills in the statements from [the rules](../mvalign/game/statements.py), and P is the exact
probability of *then* in the counterfactual world. `python docs/make_gallery.py` writes the rest.
"""


def tiled(frames: list[np.ndarray], columns: int, zoom: int) -> Image.Image:
    framed = [np.pad(frame, ((1, 1), (1, 1), (0, 0)), constant_values=24) for frame in frames]
    sheet = np.vstack([np.hstack(framed[start : start + columns]) for start in range(0, len(frames), columns)])
    return Image.fromarray(sheet.repeat(zoom, 0).repeat(zoom, 1))


def example(statement: Statement, also: Event) -> list[Take]:
    """The first contrast of this statement, by day, in which its consequence comes about."""
    source = GameContrasts(10**6, mechanic=statement.mechanic)
    found = (source.takes(index) for index in range(len(source)) if source.statement(index) is statement)
    return next(
        t for t in found if occurs({**statement.then, **also}, t[1].state) and t[1].turn.scene.daylight == "day"
    )


def film(takes: list[Take], path: Path) -> None:
    """A GIF at 25 frames a second. Its palette is the frames' own, so no colour changes."""
    frames = [tiled([take.turn.frame(tick) for take in takes], 2, 1) for tick in range(0, 200, 2)]
    strip = Image.fromarray(np.vstack(frames)).quantize(255, dither=Image.Dither.NONE)
    width, height = frames[0].size
    first, *rest = (
        strip.crop((0, top, width, top + height)).resize((3 * width, 3 * height), Image.Resampling.NEAREST)
        for top in range(0, strip.height, height)
    )
    first.save(path, save_all=True, append_images=rest, duration=40, loop=0, optimize=True)


def section(mechanic: str) -> str:
    statements = {statement.name: statement for statement in graphs.statements_of(BATTLE, mechanic)}
    lines = [f"## {mechanic.replace('_', ' ').capitalize()}", ""]
    for name, also in FILMS[mechanic]:
        film(example(statements[name], also), IMAGES / f"gallery-{name}.gif")
        lines += [f"![A contrast of {name}](images/gallery-{name}.gif)", "", f"{name}: {statements[name].text}", ""]
    write_text(IMAGES / f"gallery-{mechanic}.svg", svg(graphs.mechanic_graph(BATTLE, mechanic), mechanic))
    lines += [f"![The marginalised DAG of {mechanic}](images/gallery-{mechanic}.svg)", ""]
    return "\n".join([*lines, f"<!-- statements of {mechanic} -->", ""])


def window() -> pygame.Surface:
    pygame.font.init()
    session, view = Session(5), View(pygame.Surface(WINDOW))
    for key in pygame.K_4, pygame.K_RETURN, pygame.K_3, pygame.K_w, pygame.K_RIGHT:
        session.press(key)
    session.tick = 120
    view.draw(session)
    return view.screen


def main() -> None:
    IMAGES.mkdir(exist_ok=True)
    write_text(DOCS / "gallery.md", "\n".join([INTRODUCTION, *map(section, BATTLE.mechanics)]))
    frames = [contrast.worlds[0].picture for contrast in iter(GameContrasts(12, seed=4, level=1))]
    tiled(frames, 4, 3).save(IMAGES / "game-frames.png", optimize=True)
    pygame.image.save(window(), IMAGES / "game-play.png")
    write_text(IMAGES / "graphs-dag.svg", svg(graphs.causal_graph(BATTLE), "Causal DAG"))
    statement = graphs.statements_of(BATTLE, "shield")[2]
    for kind, graph in graphs.statement_graphs(graphs.mechanic_graph(BATTLE, "shield"), statement).items():
        write_text(IMAGES / f"graphs-{kind}.svg", svg(graph, f"{statement.name}: {kind.replace('_', ' ')} graph"))


if __name__ == "__main__":
    main()
