"""`mvalign edit`"""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mvalign import terminal
from mvalign.cli.options import AS_JSON, MODEL, assignments
from mvalign.errors import InputError

if TYPE_CHECKING:
    from mvalign import Edit


def command(
    image: Annotated[list[str], typer.Option(help="A picture, a folder of them, or a pattern such as 'in/*.png'.")],
    # The rest of a pattern that the shell expanded.
    more: Annotated[list[str] | None, typer.Argument(hidden=True, metavar="")] = None,
    set_: Annotated[list[str] | None, typer.Option("--set", metavar="K=V", help="What if? Repeatable.")] = None,
    given: Annotated[list[str] | None, typer.Option(metavar="K=V", help="A fact; the rest is read.")] = None,
    model: MODEL = None,
    method: Annotated[
        str | None, typer.Option(help="twin, offset, replay or ddim. By default the model's best.")
    ] = None,
    steps: Annotated[int | None, typer.Option(help="Of the sampler.")] = None,
    guidance: Annotated[float | None, typer.Option(help="Classifier-free guidance; not for twin.")] = None,
    raw: Annotated[bool, typer.Option("--raw", help="No mask: every pixel comes from the model.")] = False,
    seed: Annotated[int, typer.Option(help="Of the sampler's noise.")] = 0,
    source_prompt: Annotated[str | None, typer.Option(help="What the picture shows (Stable Diffusion).")] = None,
    prompt: Annotated[str | None, typer.Option(help="What it should show (Stable Diffusion).")] = None,
    out: Annotated[Path | None, typer.Option(help="A file, or a folder. By default x.edited.png.")] = None,
    as_json: AS_JSON = False,
) -> None:
    """Show a picture as it would be if something were set: its effects follow, and no other pixel changes."""
    from mvalign.contrasts.pictures import open_picture, save_picture
    from mvalign.diffusion.editing.bulk import destinations, names_one_file

    do, facts, words = assignments("--set", set_), assignments("--given", given), [*image, *(more or ())]
    _check_request(bool(do), bool(facts), source_prompt, prompt, more or [])
    jobs, single = destinations(words, out), names_one_file(words)
    if single:
        open_picture(words[0])  # A broken picture should not wait for a model to load.

    from mvalign import Editor

    editor = Editor.load(model)
    settings = editor.settings(method, steps, guidance=guidance, raw=raw, seed=seed)
    do, facts = editor.resolve(do), editor.resolve(facts)
    (terminal.err if as_json else terminal.out).print(f"Model: {editor.name}, method {settings.method}")
    done, failed = [], []
    with terminal.progress(show=not single) as bar:
        for source, output in bar.track(jobs.items(), description="Editing"):
            try:
                if prompt is None or source_prompt is None:
                    edit = editor.edit(source, do, facts, method, steps, guidance=guidance, raw=raw, seed=seed)
                else:
                    edit = editor.edit_prompt(source, source_prompt, prompt, settings)
                save_picture(edit.image, output)
            except InputError as error:
                if single:
                    raise
                failed.append({"input": str(source), "error": str(error)})
                bar.console.print(f"Error: {error}", style="red")
                continue
            done.append({"input": str(source), "output": str(output), "model": editor.name, **_described(edit)})
            if single and not as_json:
                _tell(edit, facts, output)
    if as_json:
        print(json.dumps(done[0] if single else {"edits": done, "failed": failed}))
    elif done and not single:
        idle = sum(not entry["changed_pixels"] for entry in done)
        terminal.out.print(f"Wrote {len(done)} edits, such as {done[0]['output']}. In {idle}, no pixel had to change.")
    if failed:
        raise InputError(
            f"{len(failed)} of {len(jobs)} pictures could not be edited; the first is {failed[0]['input']}."
        )


def _check_request(sets: bool, gives: bool, source_prompt: str | None, prompt: str | None, more: list[str]) -> None:
    for word in more:
        if "=" in word and not Path(word).exists():
            raise InputError(f"Each setting needs its own flag: --set {word}")
    if (source_prompt is None) != (prompt is None):
        raise InputError("--source-prompt and --prompt go together: what the picture shows, and what it should show.")
    if prompt is not None and (sets or gives):
        raise InputError("Edit by variables (--set, --given) or by prompts, not both.")
    if prompt is None and not sets:
        raise InputError("Say what to change, such as --set shield=1. `mvalign describe` lists the variables.")


def _described(edit: "Edit") -> dict[str, Any]:
    return {
        "factual": edit.factual,
        "counterfactual": edit.counterfactual,
        "probability": edit.probability,
        "changes": [asdict(change) for change in edit.changes],
        "inferred": edit.inferred,
        "notes": edit.notes,
        "changed_pixels": int(edit.mask.sum()),
    }


def _tell(edit: "Edit", facts: dict[str, str], output: Path) -> None:
    from mvalign.cli.states import print_reading

    say = terminal.out.print
    print_reading(edit.factual, edit.inferred, facts)
    if edit.changes:
        say("Changed:", style="bold")
        moves = [f"{change.variable}: {change.before} -> {change.after}" for change in edit.changes]
        for move, change in zip(moves, edit.changes, strict=True):
            say(f"  {move:{max(map(len, moves))}}  ({change.reason})")
        say(f"Probability of this counterfactual: {edit.probability:.3g}")
    elif edit.factual:
        say("Nothing had to change: that already holds.")
    for note in edit.notes:
        say(f"Note: {note}", style="yellow")
    say(
        f"Wrote {output}: "
        + (f"{edit.mask.mean():.1%} of the pixels changed." if edit.mask.any() else "no pixel changed.")
    )
