from pathlib import Path
from typing import Annotated

import typer

from mvalign import terminal
from mvalign.cli.options import assignments
from mvalign.errors import counted


def command(
    seed: Annotated[
        int | None, typer.Option(help="Fixes the foe, the scene and the luck.", show_default="random")
    ] = None,
    set_: Annotated[
        list[str] | None, typer.Option("--set", metavar="K=V", help="Hold a variable fixed in every turn. Repeats.")
    ] = None,
    record: Annotated[Path | None, typer.Option(help="Record the games to this new JSON file.")] = None,
    replay: Annotated[Path | None, typer.Option(help="Watch a recording.")] = None,
) -> None:
    """Play the battle in a window, and see each turn beside its what-if."""
    from mvalign.game.play import play, words

    for game in play(seed, assignments("--set", set_), record=record, replay=replay):
        battle = game.battles()[-1]
        ending = words.verdict(battle) if battle.over else "Unfinished."
        terminal.out.print(f"Seed {game.seed}, {counted(battle.turn, 'turn')}. {ending}")
    if record and record.exists():
        terminal.out.print(f"Recorded to {record}.")
