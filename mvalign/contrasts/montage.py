"""Pictures in a grid, with words above and below them."""

from collections.abc import Sequence

from PIL import Image, ImageDraw, ImageFont

from mvalign.contrasts.contrast import Pixels

PAPER, INK, FAINT = "#17191f", "#eceae4", "#a3a8b3"
GAP, LINE, LABELS = 8, 16, 64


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
    width, height, left = width * zoom, height * zoom, GAP + LABELS * bool(rows)
    top, bottom = (GAP + LINE * max((text.count("\n") + 1 for text in texts), default=0) for texts in (above, below))
    foot = top + len(grid) * (height + GAP)
    sheet = Image.new("RGB", (left + len(grid[0]) * (width + GAP), foot + bottom - GAP * (not below)), PAPER)
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(13)
    for y, pictures in enumerate(grid):
        for x, picture in enumerate(pictures):
            enlarged = Image.fromarray(picture).resize((width, height), Image.Resampling.NEAREST)
            sheet.paste(enlarged, (left + x * (width + GAP), top + y * (height + GAP)))
    for y, text in enumerate(rows):
        pen.text((GAP, top + y * (height + GAP) + height // 2 - LINE // 2), text, INK, font)
    for texts, y, colour in (above, GAP // 2, INK), (below, foot - GAP // 2, FAINT):
        for x, text in enumerate(texts):
            pen.multiline_text((left + x * (width + GAP), y), text, colour, font, spacing=3)
    return sheet
