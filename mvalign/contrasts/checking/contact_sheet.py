"""Some contrasts of a folder side by side, each with what was set, so that wrong labels can be seen."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from PIL import Image, ImageOps

from mvalign.causal.node import spelt
from mvalign.contrasts.checking.check import Report
from mvalign.contrasts.checking.grading import Grade
from mvalign.contrasts.clips.stills import strobe
from mvalign.contrasts.contrast import Pixels
from mvalign.contrasts.montage import PAPER, montage, wrapped
from mvalign.contrasts.pictures.scaling import Size, fit, size_of
from mvalign.errors import InputError

_CONTRASTS, _WORST, _MOST_WORLDS, _PICTURES_ACROSS = 24, 8, 4, 8
_SIDE = 192
_BROKEN = "#e8b4ac"


def contact_sheet(report: Report, grades: Sequence[Grade] = ()) -> Image.Image | None:
    """The worst of the graded pairs, then contrasts spread evenly over the table. None if no picture can be read."""
    if report.size is None or not report.members:
        return None
    width, height = report.native_size
    scale = _SIDE // max(width, height) or _SIDE / max(width, height)
    size = max(1, round(width * scale)), max(1, round(height * scale))
    indices = np.unique(np.linspace(0, len(report.members) - 1, _CONTRASTS).round().astype(int))
    worst = [grade.row for grade in grades if grade.verdict != "aligned"][:_WORST]
    contrasts = [rows for row in worst for rows in report.members if row in rows]
    contrasts += [report.members[index] for index in indices]
    chosen = [rows[:_MOST_WORLDS] for rows in dict.fromkeys(contrasts)][:_CONTRASTS]
    remarks = {grade.row: str(grade) for grade in grades}
    worlds = max(map(len, chosen))
    panels = [_panel(report, rows, worlds, size, remarks) for rows in chosen]
    tallest = max(map(len, panels))
    panels = [np.pad(panel, [(0, tallest - len(panel)), (0, 0), (0, 0)], "edge") for panel in panels]
    across = _PICTURES_ACROSS // worlds
    return montage([panels[start : start + across] for start in range(0, len(panels), across)], side=1)


def _panel(report: Report, rows: tuple[int, ...], worlds: int, size: Size, remarks: dict[int, str]) -> Pixels:
    """One contrast, with places for so many worlds. A narrow picture is padded, to leave room for its words."""
    room = max(size[0], _SIDE * 3 // 4)
    pictures, words = [np.asarray(Image.new("RGB", (room, size[1]), PAPER))] * worlds, []
    for place, row in enumerate(rows):
        padded = Image.fromarray(pictures[place]).copy()
        padded.paste(_thumbnail(report, row, size))
        pictures[place] = np.asarray(padded)
        texts = _values(report, row, rows), _origin(report, row), remarks.get(row, "")
        words.append("\n".join(line for text in texts for line in wrapped(text, room)))
    return np.asarray(montage([pictures], below=words, side=1))


def _thumbnail(report: Report, row: int, size: Size) -> Image.Image:
    name = report.file_names[row]
    if name and report.facts[row]:
        with suppress(InputError):
            pixels = strobe(report.pixels(row))
            if size_of(pixels) != report.size:
                return ImageOps.pad(Image.fromarray(pixels), size, color=PAPER)
            return Image.fromarray(fit(pixels, size))
    return Image.new("RGB", size, _BROKEN)


def _values(report: Report, row: int, rows: tuple[int, ...]) -> str:
    """The world's values of what its contrast sets, or else all its values, or else its caption."""
    state = report.state(row)
    if report.captions and not state:
        return report.captions[row]
    names: list[str] = []
    for other in rows:
        names += report.intervened[other] or ()
    return ", ".join(spelt(state.get(name, "?")) for name in dict.fromkeys(names or state))


def _origin(report: Report, row: int) -> str:
    was_set = report.intervened[row]
    if was_set and report.state(row):
        return f"do({', '.join(was_set)})"
    return f"row {report.lines[row]}"
