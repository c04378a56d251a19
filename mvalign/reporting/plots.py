"""Plots in the reports' style: as SVG that takes the page's text colour, or as a picture."""

import io
from collections.abc import Callable
from pathlib import Path
from typing import Any

from markupsafe import Markup
from PIL import Image

BLUE, ORANGE, GREEN, RED, PURPLE, GREY = COLOURS = "#3d7fe0", "#e8833a", "#2fa378", "#dd4b5f", "#9670d8", "#8a909c"
INK = "#1d2129"
"""What is drawn in this colour turns light on a dark page."""


def svg(draw: Callable[[Any], object], width: float, name: str) -> Markup:
    """An `<svg>` element, `width` inches wide. `name` keeps its ids apart from those of the page's other plots."""
    text = _render(draw, width, {"svg.hashsalt": name}, format="svg", transparent=True).decode()
    drawing = text[text.index("<svg") :]
    drawing = drawing[: drawing.index("<metadata>")] + drawing[drawing.index("</metadata>") + len("</metadata>") :]
    return Markup(drawing.replace(f": {INK}", ": currentColor"))  # matplotlib has escaped the text.


def picture(draw: Callable[[Any], object]) -> Image.Image:
    return Image.open(io.BytesIO(_render(draw, 8, {}, format="png", dpi=120))).convert("RGB")


def _render(draw: Callable[[Any], object], width: float, style: dict[str, str], **saving: Any) -> bytes:
    import matplotlib
    from cycler import cycler
    from matplotlib.figure import Figure
    from matplotlib.ticker import NullFormatter

    settings: Any = {**style, "axes.prop_cycle": cycler(color=COLOURS)}
    with matplotlib.rc_context(settings, Path(__file__).with_suffix(".mplstyle")):
        figure = Figure(figsize=(width, 3), layout="constrained")
        draw(figure.subplots())
        for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
            if axis.get_scale() in ("log", "symlog"):  # Their own labels are mathtext, which is off.
                axis.set_major_formatter("{x:g}")
                axis.set_minor_formatter(NullFormatter())
        buffer = io.BytesIO()
        figure.savefig(buffer, **saving)
    return buffer.getvalue()
