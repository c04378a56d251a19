from pathlib import Path
from typing import Annotated, Any

import typer

from mvalign import terminal
from mvalign.cli.options import assignments, check_out_folder
from mvalign.errors import InputError, counted


def command(
    out: Annotated[Path, typer.Option(help="A new or empty folder.")],
    count: Annotated[int | None, typer.Option(help="How many contrasts.", show_default="1000")] = None,
    seed: Annotated[int | None, typer.Option(help="Different seeds share no contrast.", show_default="0")] = None,
    mechanic: Annotated[
        str | None,
        typer.Option(help="Draw the statements of shield, elemental_immunity, weapon_range or spell_casting."),
    ] = None,
    level: Annotated[
        int | None, typer.Option(help="1 observes, 2 intervenes, 3 draws parallel worlds.", show_default="3")
    ] = None,
    set_: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="K=V", help="The intervention, in place of a random one. Repeats."),
    ] = None,
    size: Annotated[int | None, typer.Option(help="Width and height. The art is 64.", show_default="512")] = None,
    clips: Annotated[bool, typer.Option("--clips", help="Also film each world, with a JSON record.")] = False,
    impact: Annotated[
        str | None,
        typer.Option(
            help="Which frame is the picture: poma (point of maximum action), constant or equilibrium.",
            show_default="poma",
        ),
    ] = None,
    benchmark: Annotated[str | None, typer.Option(help="Write a fixed test set instead: v1.")] = None,
    workers: Annotated[int | None, typer.Option(help="How many processes.", show_default="all cores")] = None,
    data: Annotated[str | None, typer.Option(help="Your simulator, as file.py:function, in place of the game.")] = None,
) -> None:
    """Draw contrasts of the battle game, or of your simulator, into a contrast folder."""
    from mvalign.contrasts.simulation import Simulator
    from mvalign.game import GameContrasts
    from mvalign.game.benchmark import write_benchmark
    from mvalign.game.generate import generate
    from mvalign.workers import cores

    check_out_folder(out)
    options = {"count": count, "seed": seed, "mechanic": mechanic, "level": level, "size": size, "impact": impact}
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    workers = cores() if workers is None else workers
    if data is not None:
        games = [*(given.keys() - {"count", "seed"}), *["set"] * bool(set_), *["clips"] * clips]
        if games or benchmark:
            raise InputError(f"--{min(games, default='benchmark')} is for the game. Leave it out, or --data.")
        Simulator(data, workers).generate(out, **given)
        terminal.out.print(f"{out} holds {counted(given.get('count', 1000), 'contrast')} of {data}.")
        return
    if benchmark is None:
        defaults: dict[str, Any] = {"count": 1000, "size": 512}
        source = GameContrasts(**defaults | given, do=assignments("--set", set_))
        generate(source, out, clips=clips, workers=workers)
    elif extra := [*given, *["set"] * bool(set_), *["clips"] * clips]:
        raise InputError(f"A benchmark is fixed. Leave out --{', --'.join(extra)}.")
    else:
        source, checksum = write_benchmark(benchmark, out, workers)
        terminal.out.print(f"Benchmark {benchmark}, checksum {checksum}")
    what = f"{len(source):,} level-{source.level} contrast{'s' * (len(source) != 1)}"
    terminal.out.print(f"{out} holds {what} of {source.size[0]} pixels{', with clips' * clips}.")
