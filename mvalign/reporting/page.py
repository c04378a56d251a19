"""A report as a list of blocks, as a self-contained HTML page and as LaTeX tables. Every string stays text."""

import base64
import io
import math
import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from importlib import metadata
from pathlib import Path
from typing import Any, Literal

import jinja2
from PIL import Image

from mvalign import files
from mvalign.reporting import plots

_SIGNS = {"\\": "backslash", "~": "asciitilde", "^": "asciicircum", "<": "less", ">": "greater", "|": "bar"}
_TEX = {sign: rf"\text{name}{{}}" for sign, name in _SIGNS.items()} | {sign: rf"\{sign}" for sign in "#$%&_{}"}
_TEX |= {sign: f"{{{sign}}}" for sign in "[*`"}  # At the start of a row, or after another sign, they mean something.


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Text:
    """A paragraph. Its line breaks are kept."""

    text: str
    style: Literal["plain", "lead", "note", "warning", "code"] = "plain"


@dataclass(frozen=True)
class Figures:
    """Key figures, shown large. A value may be `(value, remark)`. In wandb they join the run's summary."""

    values: Mapping[str, Any]

    def entries(self) -> list[tuple[str, Any, str]]:
        """Each figure's label, value and remark."""
        pairs = {label: value if isinstance(value, tuple) else (value, "") for label, value in self.values.items()}
        return [(label, value, remark) for label, (value, remark) in pairs.items()]


@dataclass(frozen=True)
class Table:
    """A cell is text, a number, a PIL picture or None."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Any]]
    note: str = ""
    printed: int | None = None
    """How many of its rows the terminal shows. By default all."""

    def __post_init__(self) -> None:
        if any(len(row) != len(self.columns) for row in self.rows):
            raise ValueError(f"Each row of the table {self.title!r} needs {len(self.columns)} cells.")

    def numeric(self) -> list[bool]:
        """Which columns hold numbers, and so align to the right."""
        return [any(is_number(row[index]) for row in self.rows) for index in range(len(self.columns))]


@dataclass(frozen=True)
class Plot:
    """`draw(axes)` draws on matplotlib axes. It is called once for each width of screen, and once for wandb."""

    title: str
    draw: Callable[[Any], object]


@dataclass(frozen=True)
class Pictures:
    """A row of `(caption, picture)`. Pictures are enlarged without smoothing."""

    title: str
    pictures: Sequence[tuple[str, Image.Image]]


@dataclass(frozen=True)
class Links:
    """A list of `(label, block)`. Each leads to a heading, table, plot or row of pictures on the same page."""

    title: str
    links: Sequence[tuple[str, "Block"]]


Block = Heading | Text | Figures | Table | Plot | Pictures | Links


@dataclass(frozen=True)
class Page:
    title: str
    blocks: Sequence[Block]
    subtitle: str = ""
    origin: str = ""
    """What wrote it, if there is more to say than mvalign's version."""

    def html(self) -> str:
        """The whole page. It has no script and fetches nothing."""
        return self._render("page.html")

    def latex(self) -> str:
        """Its tables, to input or to copy from."""
        return self._render("tables.tex")

    def _render(self, template: str) -> str:
        anchors = {id(block): f"block-{number}" for number, block in enumerate(self.blocks, 1)}
        loader, escape = jinja2.PackageLoader(__package__, "."), jinja2.select_autoescape()
        environment = jinja2.Environment(loader=loader, autoescape=escape, trim_blocks=True, lstrip_blocks=True)
        environment.filters.update(shown=shown, data_uri=_data_uri, svg=plots.svg, tex=_tex, one_line=_one_line)
        environment.filters.update(kind=lambda block: type(block).__name__, anchor=lambda block: anchors[id(block)])
        environment.tests["picture"] = lambda cell: isinstance(cell, Image.Image)
        return environment.get_template(template).render(page=self, version=metadata.version("mvalign"))

    def write(self, path: str | Path) -> Path:
        # A lone surrogate, which an undecodable file name leaves in a string, has no UTF-8 form.
        files.write_text(Path(path), self.html().encode(errors="replace").decode())
        return Path(path)


def is_number(value: object) -> bool:
    return isinstance(value, numbers.Real | Decimal) and not isinstance(value, bool)


def shown(value: Any) -> str:
    """As people read it: thousands grouped, four significant digits, a dash for None. A `Decimal` keeps its own."""
    if value is None:
        return "\N{EN DASH}"
    if isinstance(value, Decimal) or not is_number(value):
        return str(value)
    if math.isfinite(value) and (isinstance(value, numbers.Integral) or 1000 <= abs(value) < 1e15):
        return f"{round(value):,}"
    return f"{value + 0.0:.4g}"  # Adding zero turns -0 into 0.


def _tex(value: Any) -> str:
    return _one_line(shown(value)).translate(str.maketrans(_TEX)).replace("--", "-{}-{}")


def _one_line(text: str) -> str:
    return "".join(sign if sign.isprintable() else " " for sign in text)


def _data_uri(picture: Image.Image) -> str:
    buffer = io.BytesIO()
    plain = picture if picture.mode in ("1", "L", "P", "RGB", "RGBA") else picture.convert("RGB")
    plain.save(buffer, "PNG", save_all=getattr(plain, "is_animated", False))
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()
