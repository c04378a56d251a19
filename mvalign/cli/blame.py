"""`mvalign blame`: which of a world model's mistakes cost the return?"""

import inspect
from pathlib import Path
from typing import Annotated, Any

import typer

from mvalign import foreign
from mvalign.cli.diagnosis import Destination, builder
from mvalign.cli.options import AS_JSON, FORCE, WANDB
from mvalign.errors import InputError

_PAPER = "mvalign.diagnostics.blame.examples"
EXAMPLES = {
    "ring": f"{_PAPER}.ring:ring",
    "ring-joint": f"{_PAPER}.ring:ring_joint",
    "pong": f"{_PAPER}.pong:pong",
    "platformer-poison": f"{_PAPER}.platformer:poison",
    "platformer-wind": f"{_PAPER}.platformer:wind",
    "rover": f"{_PAPER}.rover:rover",
    "battle": "mvalign.examples.battle_blame:battle",
}


def command(
    function: Annotated[
        str | None, typer.Argument(help="Your own module:function, which returns a Hybrid or (value, horizon).")
    ] = None,
    example: Annotated[str | None, typer.Option(help=f"One of {', '.join(EXAMPLES)}.")] = None,
    steps: Annotated[int | None, typer.Option("--steps", "--horizon", help="Length of the example's episode.")] = None,
    faults: Annotated[int | None, typer.Option(help="Errors to plant in the rings, or blackouts in Pong.")] = None,
    method: Annotated[str, typer.Option(help="auto, bisect, repair, recursive, recursive-published or flat.")] = "auto",
    budget: Annotated[int | None, typer.Option(help="Stop after this many rollouts, with the answer so far.")] = None,
    tolerance: Annotated[float | None, typer.Option(help="Returns this close count as equal.")] = None,
    seed: Annotated[int, typer.Option(min=0, help="For the example's episode, and for methods that sample.")] = 0,
    out: Annotated[Path, typer.Option(help="Folder for report.html and blame.json.")] = Path("runs/blame"),
    wandb: WANDB = "auto",
    as_json: AS_JSON = False,
    episodes: Annotated[int | None, typer.Option(help="Pool blame over so many episodes, by region.")] = None,
    draws: Annotated[int | None, typer.Option(help="Of a random model's noise, for each expected return.")] = None,
    force: FORCE = False,
) -> None:
    """Name the steps whose modelling errors explain the gap between a world model's return and the real one."""
    from mvalign.diagnostics import blame
    from mvalign.diagnostics.blame import attribution, wording

    attribution.check_options(method, budget, tolerance, draws, episodes)
    if episodes is not None and method != "auto":
        raise InputError("--method is for one episode. With --episodes, blame is shared in one way only.")
    destination = Destination("blame", out, wandb, as_json, force)
    sizes = {name: size for name, size in {"steps": steps, "faults": faults}.items() if size is not None}
    options: dict[str, Any] = {"method": method, "budget": budget, "tolerance": tolerance, "seed": seed}
    with foreign.hosting():
        world = _world(function, example, seed, sizes)
        hybrid = world if isinstance(world, blame.Hybrid) else None
        result: blame.Attribution | blame.Pooled
        if hybrid is None:
            if episodes is not None or draws is not None:
                raise InputError("--episodes and --draws need a Hybrid, and your function returns (value, horizon).")
            result = blame.attribute(*world, **options)
        elif episodes is None:
            result = hybrid.attribute(draws=draws, **options)
        else:
            result = blame.pool(hybrid, episodes, draws=draws, budget=budget, tolerance=tolerance)
        page = blame.report(result, hybrid)
    config = {"world": example or function, "horizon": result.horizon, "episodes": episodes, "draws": draws, **options}
    config["method"] = getattr(result, "method", method)
    destination.deliver(result.to_dict(), page, wording.details(result), config)


def _world(function: str | None, example: str | None, seed: int, sizes: dict[str, int]) -> Any:
    from mvalign.diagnostics.blame import Hybrid

    if example and example.lower().startswith("coinrun"):
        raise InputError("CoinRun's variants run on a platformer of our own: platformer-poison and platformer-wind.")
    build = builder(function, example, EXAMPLES)
    if function is None:
        if unknown := sizes.keys() - inspect.signature(build).parameters.keys():
            raise InputError(f"The example {example} takes no --{min(unknown)}.")
        return build(seed=seed, **sizes)
    if sizes:
        raise InputError(f"--{min(sizes)} is for the examples. Your function sets its own.")
    with foreign.users_code(function):
        world = build()
    if not (isinstance(world, Hybrid) or (isinstance(world, tuple) and len(world) == 2 and callable(world[0]))):
        raise InputError(f"{function} must return a Hybrid or (value, horizon), not a {type(world).__name__}.")
    return world
