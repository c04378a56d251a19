"""`mvalign blame`: which of a world model's mistakes cost the return?"""

import importlib
import inspect
import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mvalign import files, foreign, outputs, plugins, terminal
from mvalign.cli.options import AS_JSON, FORCE, WANDB, check_out_folder
from mvalign.errors import InputError, unknown

if TYPE_CHECKING:
    from mvalign.diagnostics.blame import Attribution, Pooled

_PAPER = "mvalign.diagnostics.blame.examples"
EXAMPLES = {
    "ring": (f"{_PAPER}.ring", "ring"),
    "ring-joint": (f"{_PAPER}.ring", "ring_joint"),
    "pong": (f"{_PAPER}.pong", "pong"),
    "platformer-poison": (f"{_PAPER}.platformer", "poison"),
    "platformer-wind": (f"{_PAPER}.platformer", "wind"),
    "rover": (f"{_PAPER}.rover", "rover"),
    "battle": ("mvalign.examples.battle_blame", "battle"),
}
PRINTED = 20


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
    if (function is None) == (example is None):
        raise InputError(f"Give either module:function or --example NAME. The examples are {', '.join(EXAMPLES)}.")
    from mvalign.diagnostics import blame
    from mvalign.diagnostics.blame.attribution import check_options
    from mvalign.reporting.tracking import Tracker, check_mode

    check_options(method, budget, tolerance, draws=draws, episodes=episodes)
    if episodes is not None and method != "auto":
        raise InputError("--method is for one episode. With --episodes, blame is shared in one way only.")
    check_mode(wandb)
    check_out_folder(out)
    record = out / "blame.json"
    path = out / "report.html"
    outputs.check_replaceable([record, path], force=force)
    sizes = {name: size for name, size in {"steps": steps, "faults": faults}.items() if size is not None}
    options: dict[str, Any] = {"method": method, "budget": budget, "tolerance": tolerance, "seed": seed}
    with foreign.hosting():
        world, about = _example(example, seed, sizes) if example is not None else (_own(str(function), sizes), "")
        hybrid = world if isinstance(world, blame.Hybrid) else None
        result: Attribution | Pooled
        if hybrid is None:
            if episodes is not None or draws is not None:
                raise InputError("--episodes and --draws need a Hybrid, and your function returns (value, horizon).")
            result = blame.attribute(*world, **options)
        elif episodes is None:
            result = hybrid.attribute(draws=draws, **options)
        else:
            result = blame.pool(hybrid, episodes, draws=draws, budget=budget, tolerance=tolerance)
        page = blame.report(result, hybrid, about=about)
        with outputs.replacing([record, path], force=force):
            files.write_text(record, json.dumps(result.to_dict(), indent=2) + "\n")
            page.write(path)
    if as_json:
        print(json.dumps({**result.to_dict(), "report": str(path)}))
    elif isinstance(result, blame.Pooled):
        _print_pooled(result, page.subtitle, path)
    else:
        _print(result, page.subtitle, path)
    config = {"world": example or function, "horizon": result.horizon, "episodes": episodes, "draws": draws, **options}
    if isinstance(result, blame.Attribution):
        config["method"] = result.method
    with Tracker(out, "blame", mode=wandb, config=config) as tracker:
        tracker.page(page)


def _example(name: str, seed: int, sizes: dict[str, int]) -> Any:
    if name.lower().startswith("coinrun"):
        raise InputError("CoinRun's variants run on a platformer of our own: platformer-poison and platformer-wind.")
    if name not in EXAMPLES:
        raise unknown("example", name, EXAMPLES)
    module, function = EXAMPLES[name]
    build = getattr(importlib.import_module(module), function)
    for flag in sizes.keys() - inspect.signature(build).parameters.keys():
        raise InputError(f"The example {name} takes no --{flag}.")
    return build(seed=seed, **sizes)


def _own(function: str, sizes: dict[str, int]) -> Any:
    from mvalign.diagnostics.blame import Hybrid

    for flag in sizes:
        raise InputError(f"--{flag} is for the examples. Your function sets its own.")
    world = plugins.call(function)
    if not (isinstance(world, Hybrid) or (isinstance(world, tuple) and len(world) == 2 and callable(world[0]))):
        raise InputError(f"{function} must return a Hybrid or (value, horizon), not a {type(world).__name__}.")
    return world


def _print(result: "Attribution", verdict: str, path: Path) -> None:
    from mvalign.diagnostics.blame import wording
    from mvalign.reporting.page import shown

    terminal.out.print(verdict, style="bold")
    shares = wording.shares(result)
    for share in sorted(shares[:PRINTED]):
        label = "step" if share.first == share.last else "steps"
        error = f" ± {shown(share.error)}" if share.error else ""
        terminal.out.print(f"  {label} {share.steps():>{len(shown(result.horizon))}}   phi {shown(share.phi)}{error}")
    if len(shares) > PRINTED:
        terminal.out.print(f"  and {len(shares) - PRINTED:,} smaller, in blame.json")
    for start, stop, phi in result.suspects[:PRINTED]:
        where = f"somewhere in steps {start:,} to {stop - 1:,}" if stop - start > 1 else f"suspected: step {start:,}"
        terminal.out.print(f"  {where}   phi {shown(phi)}")
    for note in result.notes:
        terminal.out.print(note, style="yellow")
    terminal.out.print(f"{result.rollouts:,} rollouts ({wording.effort(result)}). Report: {path}")


def _print_pooled(result: "Pooled", verdict: str, path: Path) -> None:
    from mvalign.reporting.page import shown

    terminal.out.print(verdict, style="bold")
    for region in result.regions:
        terminal.out.print(f"  {region.describe()}   blame {shown(region.blame)} ± {shown(region.standard_error)}")
    for note in result.notes:
        terminal.out.print(note, style="yellow")
    terminal.out.print(f"{result.rollouts:,} rollouts. Report: {path}")
