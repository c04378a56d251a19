"""`mvalign describe`"""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from mvalign import terminal
from mvalign.cli.options import AS_JSON, DEVICE, MODEL, PRECISION, assignments


def command(
    model: MODEL = None,
    image: Annotated[Path | None, typer.Option(help="Say what the model reads in this picture or clip.")] = None,
    given: Annotated[list[str] | None, typer.Option(metavar="K=V", help="A fact about the picture.")] = None,
    as_json: AS_JSON = False,
    device: DEVICE = "auto",
    precision: PRECISION = "auto",
) -> None:
    """List a model's variables, values and aliases, or what it reads in a picture."""
    from mvalign import Editor
    from mvalign.cli.states import print_reading

    facts, editor = assignments("--given", given), Editor.load(model, device, precision)
    found = editor.describe()
    if image:
        editor = editor.for_source(image)
        reading = editor.read(image, facts)
        found = {"model": editor.name, "state": reading.state, "confidence": reading.confidence}
        found |= {"inferred": reading.inferred, "notes": reading.notes, "familiar": reading.familiar}
        found["intervals"] = reading.intervals
    if as_json:
        print(json.dumps(found))
    elif image:
        terminal.out.print(f"Model: {editor.name}")
        known = editor.resolve(facts)
        print_reading(reading.state, reading.inferred, known, familiar=reading.familiar, intervals=reading.intervals)
        for note in reading.notes:
            terminal.out.print(f"Note: {note}", style="yellow")
    else:
        _list(found)


def _list(found: dict[str, Any]) -> None:
    from rich.table import Column, Table

    from mvalign.causal.node import spelt

    size, methods = " x ".join(map(str, found["size"])), ", ".join(found["methods"])
    terminal.out.print(f"Model: {found['model']}. Backbone: {found['backbone']}, {size} pixels. Methods: {methods}.")
    if "frames" in found:
        terminal.out.print(f"It edits clips of {found['frames']:,} frames, at {found['fps']:.4g} a second.")
    if found["any_size"]:
        terminal.out.print("twin edits a picture at its own size.")
    if not found["variables"]:
        flags = "--prompt" if "twin" in found["methods"] else "--source-prompt and --prompt"
        terminal.out.print(f"It has no variables. Edit with {flags}.")
        return
    table = Table(*(Column(title, overflow="fold") for title in ("Variable", "Values", "Aliases")), box=None)
    for name, variable in found["variables"].items():
        others = {
            value: [k for k, v in variable["value_aliases"].items() if v == value] for value in variable["values"]
        }
        values = [value + (f" ({', '.join(aliases)})" if aliases else "") for value, aliases in others.items()]
        if "range" in variable:
            values = ["a number from {} to {}".format(*map(spelt, variable["range"]))]
        table.add_row(name, ", ".join(values), ", ".join(variable["aliases"]))
    terminal.out.print(table, soft_wrap=False)
