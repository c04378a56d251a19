"""Pictures in a grid, with words above and below them."""

import textwrap
from collections.abc import Sequence

from PIL import Image, ImageDraw, ImageFont

from mvalign.contrasts.contrast import Pixels

PAPER, INK, FAINT = "#17191f", "#eceae4", "#a3a8b3"
GAP, LINE, LABELS, FONT_SIZE = 8, 16, 64, 13
LONGEST = 1000


def montage(
    grid: Sequence[Sequence[Pixels]],
    rows: Sequence[str] = (),
    above: Sequence[str] = (),
    below: Sequence[str] = (),
    side: int = 192,
) -> Image.Image:
    """Rows of equal pictures, enlarged by a whole factor up to `side`. A column's words may have several lines."""
    height, width = grid[0][0].shape[:2]
    zoom = max(1, side // max(width, height))
    width, height = width * zoom, height * zoom
    across, down = width + GAP, height + GAP
    left, top = GAP, GAP + _height(above)
    if rows:
        left += LABELS
    foot = bottom = top + len(grid) * down
    if below:
        bottom += GAP + _height(below)
    sheet = Image.new("RGB", (left + len(grid[0]) * across, bottom), PAPER)
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(FONT_SIZE)
    for y, pictures in enumerate(grid):
        for x, picture in enumerate(pictures):
            enlarged = Image.fromarray(picture).resize((width, height), Image.Resampling.NEAREST)
            sheet.paste(enlarged, (left + x * across, top + y * down))
    for y, text in enumerate(rows):
        pen.text((GAP, top + y * down + height // 2 - LINE // 2), text, INK, font)
    for texts, y, colour in (above, GAP // 2, INK), (below, foot - GAP // 2, FAINT):
        for x, text in enumerate(texts):
            pen.multiline_text((left + x * across, y), text, colour, font, spacing=3)
    return sheet


def in_step(clips: Sequence[Pixels], below: Sequence[str], side: int = 192) -> list[Image.Image]:
    """Clips side by side, as the frames of one."""
    return [montage([frames], below=below, side=side) for frames in zip(*clips, strict=True)]


def _height(texts: Sequence[str]) -> int:
    return LINE * max((text.count("\n") + 1 for text in texts), default=0)


def wrapped(text: str, room: int) -> list[str]:
    """The text in lines that are at most `room` pixels wide. Past `LONGEST` characters, it ends in dots."""
    font = ImageFont.load_default(FONT_SIZE)
    if len(text) > LONGEST:
        text = text[:LONGEST] + "..."
    for letters in range(room // 5, 0, -1):
        lines = textwrap.wrap(text, letters)
        if all(font.getlength(line) <= room for line in lines):
            break
    return lines
