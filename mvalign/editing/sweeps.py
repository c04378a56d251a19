"""A number in steps, `azimuth=-60:60:9`, and its edits as a strip or a GIF."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from mvalign.causal import State
from mvalign.causal.node import spelt
from mvalign.contrasts.clips import open_clip, save_clip
from mvalign.contrasts.montage import in_step, montage
from mvalign.contrasts.pictures import open_picture, save_picture
from mvalign.editing.editor import Editor
from mvalign.editing.result import Edit
from mvalign.errors import InputError

MOST_STEPS = 200
STRIP_SIDE, GIF_MILLISECONDS = 112, 120


def steps_of(editor: Editor, asked: Mapping[str, str]) -> tuple[list[State], list[str]]:
    """The what-if of each step, and the variables that are swept. Without a sweep there is one step."""
    swept, fixed = {}, {}
    for key, text in asked.items():
        if editor.causal.names and editor.causal[key].name in editor.ranges and ":" in text:
            swept[editor.causal[key].name] = _values(editor, key, text)
        else:
            fixed[key] = text
    counts = {len(values) for values in swept.values()} or {1}
    if len(counts) > 1:
        raise InputError(f"{' and '.join(swept)} are swept together, so they need the same number of steps.")
    steps = []
    for step in range(counts.pop()):
        steps.append(editor.resolve(fixed | {name: values[step] for name, values in swept.items()}))
    return steps, list(swept)


def _values(editor: Editor, key: str, text: str) -> list[float]:
    *ends, count = (part.strip() for part in text.split(":"))
    if len(ends) != 2 or not (count.isdecimal() and len(count) < 9 and 2 <= int(count) <= MOST_STEPS):
        raise InputError(f"A sweep is {key}=FROM:TO:STEPS, with 2 to {MOST_STEPS} steps, not {key}={text[:40]}.")
    first, last = map(editor.causal[key].resolve, ends)
    return np.linspace(first, last, int(count)).tolist()


def save_sweep(edits: Sequence[Edit], swept: Sequence[str], path: Path) -> None:
    """A GIF that goes there and back, or in any other format a strip with the values below. Clips play in one."""
    labels = ["\n".join(f"{name}={spelt(edit.counterfactual[name])}" for name in swept) for edit in edits]
    if edits[0].frames:
        clips = [open_clip(edit.frames).pixels for edit in edits]
        save_clip(in_step(clips, labels, STRIP_SIDE), edits[0].durations, path, edits[0].video)
        return
    pictures = [open_picture(edit.image).pixels for edit in edits]
    if path.suffix.lower() != ".gif":
        save_picture(montage([pictures], below=labels, side=STRIP_SIDE), path)
        return
    pictures += pictures[-2:0:-1]
    save_clip(np.stack(pictures), [GIF_MILLISECONDS / 1000] * len(pictures), path)
