"""`mvalign edit`"""

import functools
import json
import operator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mvalign import outputs, terminal
from mvalign.cli.options import AS_JSON, DEVICE, FORCE, MODEL, PRECISION, assignments, check_out_folder
from mvalign.errors import InputError

if TYPE_CHECKING:
    from mvalign import Edit, Editor


def command(
    image: Annotated[list[str], typer.Option(help="A picture or a clip, a folder, or a pattern like 'in/*.png'.")],
    # The rest of a pattern that the shell expanded.
    more: Annotated[list[str] | None, typer.Argument(hidden=True, metavar="")] = None,
    set_: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="K=V", help="What if? Repeatable. K=FROM:TO:STEPS sweeps a number."),
    ] = None,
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
    prompt: Annotated[str | None, typer.Option(help="What it should show, or an instruction to a twin.")] = None,
    out: Annotated[Path | None, typer.Option(help="A file, or a folder. By default x.edited.png.")] = None,
    as_json: AS_JSON = False,
    device: DEVICE = "auto",
    precision: PRECISION = "auto",
    mask: Annotated[Path | None, typer.Option(help="Where the edit may reach: white, painted or erased.")] = None,
    negative_prompt: Annotated[str | None, typer.Option(help="What guidance leads away from.")] = None,
    lora_scale: Annotated[float | None, typer.Option(help="The strength of a LoRA, which trained at 1.")] = None,
    allow_unfamiliar: Annotated[
        bool, typer.Option("--allow-unfamiliar", help="Edit a picture that is unlike the training data.")
    ] = False,
    force: FORCE = False,
) -> None:
    """Show a picture or a clip as it would be if something were set: its effects follow, and no other pixel changes."""
    from mvalign.contrasts.clips import is_clip
    from mvalign.contrasts.pictures import open_picture
    from mvalign.editing.bulk import destinations, names_frames, names_one_file

    @functools.cache
    def loaded() -> "Editor":
        from mvalign import Editor

        return Editor.load(model, device, precision, lora_scale=lora_scale)

    do, facts, words = assignments("--set", set_), assignments("--given", given), [*image, *(more or ())]
    _check_request(bool(do), bool(facts), source_prompt, prompt, more or [])
    clips = bool(model and not names_one_file(words) and loaded().backbone.clips)
    jobs = destinations(words, out, clips=clips)
    single = names_one_file(words) or (clips and names_frames(words))
    for folder in sorted({output.parent for output in jobs.values()}):
        check_out_folder(folder)
    if single and not is_clip(words[0]):
        open_picture(words[0])  # A broken picture should not wait for a model to load.
    if mask:
        open_picture(mask)
        if any(output.exists() and output.samefile(mask) for output in jobs.values()):
            raise InputError(f"{mask} is the mask, and inputs are never overwritten. Choose another --out.")
    outputs.check_replaceable(jobs.values(), force=force)

    from mvalign.editing import sweeps

    editor = loaded().for_source(words[0]) if single else loaded()
    settings = editor.settings(method, steps, guidance=guidance, raw=raw, seed=seed, negative_prompt=negative_prompt)
    sets, swept = sweeps.steps_of(editor, do)
    facts = editor.resolve(facts)
    if prompt is None:
        editor.check_given(facts)
    else:
        editor.check_prompts(source_prompt, settings)
    (terminal.err if as_json else terminal.out).print(f"Model: {editor.name}, method {settings.method}")
    done, failed = [], []
    with terminal.progress(show=not single) as bar:
        for source, output in bar.track(jobs.items(), description="Editing"):
            try:
                if prompt is None:
                    edits = editor.sweep(source, sets, facts, settings, mask=mask, allow_unfamiliar=allow_unfamiliar)
                else:
                    edits = [editor.edit_prompt(source, source_prompt, prompt, settings, mask=mask)]
                with outputs.replacing([output], force=force):
                    if swept:
                        sweeps.save_sweep(edits, swept, output)
                    else:
                        edits[0].save(output)
            except InputError as error:
                if single:
                    raise
                failed.append({"input": str(source), "error": str(error)})
                bar.console.print(f"Error: {error}", style="red")
                continue
            described = _described_sweep(edits) if swept else _described(edits[0])
            used = editor.for_source(source).name
            done.append({"input": str(source), "output": str(output), "model": used, **described})
            if single and not as_json:
                (_tell_sweep if swept else _tell)(edits, facts, output)
            elif not as_json:
                if prompt is None and not edits[0].familiar:
                    terminal.out.print(f"Note on {source}: It is unlike the training data.", style="yellow")
                _tell_notes(edits, f"Note on {source}")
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
    if source_prompt is not None and prompt is None:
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
        "intervals": edit.intervals,
        "notes": edit.notes,
        "familiar": edit.familiar,
        "changed_pixels": int(edit.mask.sum()),
    }


def _described_sweep(edits: list["Edit"]) -> dict[str, Any]:
    changed = functools.reduce(operator.or_, (edit.mask for edit in edits))
    return {"sweep": [_described(edit) for edit in edits], "changed_pixels": int(changed.sum())}


def _tell_notes(edits: list["Edit"], title: str = "Note") -> None:
    for note in dict.fromkeys(note for edit in edits for note in edit.notes):
        terminal.out.print(f"{title}: {note}", style="yellow")


def _tell_sweep(edits: list["Edit"], facts: dict[str, str], output: Path) -> None:
    from mvalign.causal.node import spelt
    from mvalign.cli.states import print_reading

    say, first = terminal.out.print, edits[0]
    print_reading(first.factual, first.inferred, facts, familiar=first.familiar, intervals=first.intervals)
    say("Steps:", style="bold")
    for name in dict.fromkeys(change.variable for edit in edits for change in edit.changes):
        say(f"  {name}: {', '.join(spelt(edit.counterfactual[name]) for edit in edits)}")
    _tell_notes(edits)
    say(f"Wrote {output}: {len(edits)} edits.")


def _tell(edits: list["Edit"], facts: dict[str, str], output: Path) -> None:
    from mvalign.causal.node import spelt
    from mvalign.cli.states import print_reading

    say, (edit,) = terminal.out.print, edits
    print_reading(edit.factual, edit.inferred, facts, familiar=edit.familiar, intervals=edit.intervals)
    if edit.changes:
        say("Changed:", style="bold")
        moves = [f"{change.variable}: {spelt(change.before)} -> {spelt(change.after)}" for change in edit.changes]
        for move, change in zip(moves, edit.changes, strict=True):
            say(f"  {move:{max(map(len, moves))}}  ({change.reason})")
        if edit.familiar or facts.keys() == edit.factual.keys():
            say(f"Probability of this counterfactual: {edit.probability:.3g}")
        else:
            say("This counterfactual rests on a guess. --given states what the picture shows.")
    elif edit.factual:
        say("Nothing had to change: that already holds" + ("." if edit.familiar else ", if the state above is right."))
    _tell_notes(edits)
    say(
        f"Wrote {output}: "
        + (f"{edit.mask.mean():.1%} of the pixels changed." if edit.mask.any() else "no pixel changed.")
    )
