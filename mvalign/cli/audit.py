"""`mvalign audit`: does the agent act for the wrong reason?"""

import dataclasses
import inspect
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mvalign import foreign
from mvalign.cli.diagnosis import Destination, builder
from mvalign.cli.options import AS_JSON, FORCE, WANDB
from mvalign.errors import InputError

if TYPE_CHECKING:
    from mvalign.diagnostics.audit import Case

EXAMPLES = {
    "taxi": "mvalign.diagnostics.audit.examples.taxi:case",
    "traffic": "mvalign.diagnostics.audit.examples.traffic:case",
    "cartpole": "mvalign.diagnostics.audit.examples.cartpole:case",
    "battle": "mvalign.examples.battle_audit:case",
}


def command(
    function: Annotated[str | None, typer.Argument(help="Your own module:function, which returns a Case.")] = None,
    example: Annotated[str | None, typer.Option(help=f"One of {', '.join(EXAMPLES)}.")] = None,
    unconfounded: Annotated[
        bool, typer.Option("--unconfounded", help="Train the example's agent without the confounding.")
    ] = False,
    learner: Annotated[str | None, typer.Option(help="Of the subsets' policies: tabular, dqn or imitation.")] = None,
    train_steps: Annotated[int | None, typer.Option(min=1, help="Steps of the environment that it trains on.")] = None,
    max_hidden: Annotated[int | None, typer.Option(min=1, help="Try only subsets that hide so many or fewer.")] = None,
    seed: Annotated[int, typer.Option(min=0, help="For training, episodes and rollouts.")] = 0,
    out: Annotated[Path, typer.Option(help="Folder for report.html and audit.json.")] = Path("runs/audit"),
    wandb: WANDB = "auto",
    as_json: AS_JSON = False,
    horizon: Annotated[int | None, typer.Option(min=1, help="Steps over which returns are compared.")] = None,
    force: FORCE = False,
) -> None:
    """Find the critical states where an agent leans on a spurious feature, name the feature, and check the fix."""
    from mvalign.diagnostics.audit import audit, reports

    destination = Destination("audit", out, wandb, as_json, force)
    flags = {"learner": learner, "train_steps": train_steps, "max_hidden": max_hidden, "horizon": horizon}
    changes: dict[str, Any] = {name: value for name, value in flags.items() if value is not None}
    if max_hidden:
        changes["subsets"] = None
    with foreign.hosting():
        result = audit(dataclasses.replace(_case(function, example, seed, unconfounded), **changes), seed=seed)
        data, page = result.to_dict(), reports.report(result)
    config = {key: data[key] for key in ("name", "seed", "learner", "horizon", "margin", "features")}
    destination.deliver(data, page, reports.details(data), config)


def _case(function: str | None, example: str | None, seed: int, unconfounded: bool) -> "Case":
    from mvalign.diagnostics.audit import Case

    build = builder(function, example, EXAMPLES)
    if function is None:
        return build(seed, confused=not unconfounded)
    if unconfounded:
        raise InputError("--unconfounded is for the examples. Your function brings its own agent.")
    with foreign.users_code(function):
        case = build(seed=seed) if "seed" in inspect.signature(build).parameters else build()
    if isinstance(case, tuple) and len(case) == 2:
        return Case(*case, name=function)
    if not isinstance(case, Case):
        raise InputError(f"{function} must return a Case or (env, policy), not a {type(case).__name__}.")
    return case
