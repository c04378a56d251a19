"""A contact sheet: some contrasts side by side, each with what was set, so that wrong labels can be seen."""

from contextlib import suppress

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from mvalign.contrasts.checking.check import Report
from mvalign.contrasts.pictures import open_picture
from mvalign.contrasts.pictures.scaling import Size, fit
from mvalign.contrasts.store import native_size
from mvalign.errors import InputError

_CONTRASTS, _MOST_WORLDS, _PICTURES_ACROSS = 24, 4, 8
_SIDE, _GAP, _LINE = 160, 14, 15
_PAPER, _INK, _FAINT, _BROKEN = "#f6f4ef", "#1d1d1f", "#6b6b70", "#e8b4ac"


def contact_sheet(report: Report) -> Image.Image | None:
    """Contrasts spread evenly over the table. None if no picture can be read."""
    if report.size is None or not report.members:
        return None
    width, height = tile = _tile(native_size(report))
    chosen = np.unique(np.linspace(0, len(report.members) - 1, _CONTRASTS).round().astype(int))
    worlds = min(_MOST_WORLDS, max(len(report.members[index]) for index in chosen))
    across = min(len(chosen), _PICTURES_ACROSS // worlds)
    column = max(width, _SIDE * 3 // 4) + 2
    cell = worlds * column + _GAP, height + 2 * _LINE + _GAP
    sheet = Image.new("RGB", (_GAP + across * cell[0], _GAP + -(-len(chosen) // across) * cell[1]), _PAPER)
    for place, index in enumerate(chosen):
        rows = report.members[index][:worlds]
        for world, row in enumerate(rows):
            left, top = _GAP + place % across * cell[0] + world * column, _GAP + place // across * cell[1]
            sheet.paste(_thumbnail(report, row, tile), (left, top))
            label, note = _labels(report, row, rows)
            _write(sheet, label, (left, top + height + 2), column - 6, _INK)
            _write(sheet, note, (left, top + height + 2 + _LINE), column - 6, _FAINT)
    return sheet


def _tile(size: Size) -> Size:
    scale = _SIDE // max(size) or _SIDE / max(size)
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def _thumbnail(report: Report, row: int, tile: Size) -> Image.Image:
    if report.facts[row] and (name := report.file_names[row]):
        with suppress(InputError):
            return Image.fromarray(fit(open_picture(report.path / name).pixels, tile))
    return Image.new("RGB", tile, _BROKEN)


def _labels(report: Report, row: int, rows: tuple[int, ...]) -> tuple[str, str]:
    """The world's values of what its contrast sets; and its row, or what it set."""
    state, own = report.state(row), report.intervened[row] or ()
    names = dict.fromkeys(name for other in rows for name in report.intervened[other] or ()) or state
    values = ", ".join(state.get(name, "?") for name in names)
    label = values if state or not report.captions else report.captions[row]
    return label, f"do({', '.join(own)})" if own and state else f"row {report.lines[row]}"


def _write(sheet: Image.Image, text: str, corner: tuple[int, int], room: int, colour: str) -> None:
    font, text = ImageFont.load_default(11), " ".join(text.split())[:80]
    while font.getlength(text) > room:
        text = text.removesuffix("...")[:-1] + "..."
    ImageDraw.Draw(sheet).text(corner, text, fill=colour, font=font)
