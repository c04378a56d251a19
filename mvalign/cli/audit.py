"""`mvalign audit`: does the agent act for the wrong reason?"""

import dataclasses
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
    from mvalign.diagnostics.audit import Audit, Case

EXAMPLES = {
    "taxi": "mvalign.diagnostics.audit.examples.taxi",
    "traffic": "mvalign.diagnostics.audit.examples.traffic",
    "cartpole": "mvalign.diagnostics.audit.examples.cartpole",
    "battle": "mvalign.examples.battle_audit",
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
    if (function is None) == (example is None):
        raise InputError(f"Give either module:function or --example NAME. The examples are {', '.join(EXAMPLES)}.")
    from mvalign.diagnostics.audit import audit, report
    from mvalign.reporting.tracking import Tracker, check_mode

    check_mode(wandb)
    check_out_folder(out)
    record = out / "audit.json"
    path = out / "report.html"
    outputs.check_replaceable([record, path], force=force)
    changes: dict[str, Any] = {
        "learner": learner,
        "train_steps": train_steps,
        "max_hidden": max_hidden,
        "horizon": horizon,
    }
    changes = {name: value for name, value in changes.items() if value is not None}
    if max_hidden:
        changes["subsets"] = None
    with foreign.hosting():
        case = (
            _own(function, seed, unconfounded) if function is not None else _example(str(example), seed, unconfounded)
        )
        result = audit(dataclasses.replace(case, **changes), seed=seed)
        data = result.to_dict()
        page = report(result)
        with outputs.replacing([record, path], force=force):
            files.write_text(record, json.dumps(data) + "\n")
            page.write(path)
    if as_json:
        print(json.dumps({**data, "report": str(path)}))
    else:
        _print(result, data, path)
    config = {key: data[key] for key in ("name", "seed", "learner", "horizon", "margin", "features")}
    with Tracker(out, "audit", mode=wandb, config=config) as tracker:
        tracker.page(page)


def _example(name: str, seed: int, unconfounded: bool) -> "Case":
    if name not in EXAMPLES:
        raise unknown("example", name, EXAMPLES)
    return importlib.import_module(EXAMPLES[name]).case(seed, confused=not unconfounded)


def _own(function: str, seed: int, unconfounded: bool) -> "Case":
    from mvalign.diagnostics.audit import Case

    if unconfounded:
        raise InputError("--unconfounded is for the examples. Your function brings its own agent.")
    build = plugins.load(function)
    with foreign.users_code(function):
        case = build(seed=seed) if "seed" in inspect.signature(build).parameters else build()
    if isinstance(case, tuple) and len(case) == 2:
        return Case(*case, name=function)
    if not isinstance(case, Case):
        raise InputError(f"{function} must return a Case or (env, policy), not a {type(case).__name__}.")
    return case


def _print(result: "Audit", data: dict[str, Any], path: Path) -> None:
    from mvalign.diagnostics.audit.reports import advice, verdict

    terminal.out.print(verdict(data), style="bold")
    for key in ("critical", "flagged", "flagged_after_fix"):
        terminal.out.print(f"  {key.replace('_', ' '):<18}{data[key]:>4}")
    for fix in data["fixes"]:
        terminal.out.print(f"Fix: {advice(data, fix)}")
    if result.validation is not None:
        terminal.out.print(result.validation.account(result.spurious))
    terminal.out.print(f"Report: {path}")
