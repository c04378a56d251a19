"""MkDocs' hooks. The site has the repository's own paths, so that a link works in both."""

import functools
import html
import json
import os
import re
from pathlib import Path
from typing import Any

import griffe
import typer
from latex2mathml.converter import convert
from mkdocs.structure.files import File, Files

from mvalign.backbones import BACKBONES
from mvalign.causal import probability
from mvalign.causal.graphs import statements_of
from mvalign.causal.statements import Event
from mvalign.cli.main import _application
from mvalign.config import Section
from mvalign.game import BATTLE
from mvalign.training.config import Config

ROOT = Path(__file__).parents[1]
PAGES = "README.md", "CHANGELOG.md", "docs/*.md", "mvalign/models/*/README.md"
ASSETS = "docs/images/*", "docs/site.css"
SOURCE_LINK = re.compile(r"\]\((?!https?:)([^)#]+\.(?:py|yaml|cff)|[./]*LICENSE)\)")
NOTEBOOK_LINK = re.compile(r"\]\((?!https?:)([^)#]+\.ipynb)\)")
EQUATION = re.compile(r'<(span|div) class="arithmatex">(.*?)</\1>', re.DOTALL)


def on_files(files: Files, config: Any) -> Files:
    """The pages, their pictures, and each source file or notebook that a page links to."""
    found = [file for file in files if file.src_dir != config.docs_dir]  # The theme's.
    pages = [path for pattern in PAGES for path in ROOT.glob(pattern)]
    assets = [path for pattern in ASSETS for path in ROOT.glob(pattern)]
    for path in {*pages, *assets, *_linked(pages, NOTEBOOK_LINK)}:
        found.append(File(path.relative_to(ROOT).as_posix(), str(ROOT), config.site_dir, use_directory_urls=False))
    for path in _linked(pages, SOURCE_LINK):
        name = path.relative_to(ROOT).as_posix()
        listing = f"# `{name}`\n\n````{path.suffix[1:]}\n{path.read_text(encoding='utf-8')}````\n"
        found.append(
            File.generated(config, f"source/{name}.md", content=f"---\nsearch: {{exclude: true}}\n---\n{listing}")
        )
    return Files(found)


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    if page.file.src_uri.startswith("source/"):
        return markdown
    folder = (ROOT / page.file.src_uri).parent

    def to_listing(link: re.Match[str]) -> str:
        listing = ROOT / "source" / (folder / link[1]).resolve().relative_to(ROOT)
        return f"]({Path(os.path.relpath(listing, folder)).as_posix()}.md)"

    markdown = SOURCE_LINK.sub(to_listing, markdown)
    for mark, table in ("<!-- config keys -->", config_keys), ("<!-- commands -->", commands):
        if mark in markdown:
            markdown = markdown.replace(mark, table())
    return re.sub(r"<!-- statements of (\w+) -->", lambda mark: statements(mark[1]), markdown)


def on_page_content(content: str, **_: Any) -> str:
    """Equations as MathML, which browsers draw with no script."""

    def drawn(equation: re.Match[str]) -> str:
        return convert(html.unescape(equation[2]), display="block" if equation[1] == "div" else "inline")

    return EQUATION.sub(drawn, content)


def config_keys() -> str:
    """A table for each section, with the default of each backbone."""
    configs = {name: Config.model_validate({"backbone": name}) for name in BACKBONES}
    text = _keys("The run", "", configs)
    for name, value in configs["pocket"]:
        if isinstance(value, Section):
            owners = [name] if name in BACKBONES else BACKBONES
            text += _keys(f"`{name}`", f"{name}.", {owner: getattr(configs[owner], name) for owner in owners})
    return text


def commands() -> str:
    """A table for each command, as its `--help` has it."""
    text = ""
    for name, command in typer.main.get_command(_application("")).commands.items():
        rows = []
        for option in command.params:
            if not option.hidden:
                flag = option.opts[0] if option.opts[0].startswith("-") else option.metavar or option.name.upper()
                default = "" if option.default in (None, False, "") else f"`{option.default}`"
                rows.append([f"`{flag}`", "required" if option.required else default, option.help or ""])
        text += f"## `{name}`\n\n{command.help}\n\n{_table(['Option', 'Default', 'Meaning'], rows)}"
    return text


def statements(mechanic: str) -> str:
    """Those of one mechanic of the game."""

    def spelt(event: Event) -> str:
        return "<br>".join(f"`{name}` = {' or '.join(values)}" for name, values in event.items())

    rows = []
    for one in statements_of(BATTLE, mechanic):
        events = one.given, {name: (value,) for name, value in one.do.items()}, one.then
        rows.append([f"**{one.name}** {one.text}", *map(spelt, events), f"{probability(BATTLE, one):.2g}"])
    return _table(["Statement", "Given", "Do", "Then", "P"], rows)


def _keys(title: str, prefix: str, sections: dict[str, Section]) -> str:
    first = next(iter(sections.values()))
    kind = next(kind for kind in type(first).__mro__ if kind is not Config)
    source = _package()[f"{kind.__module__}.{kind.__name__}".removeprefix("mvalign.")]
    rows = []
    for key in kind.model_fields:
        if not (isinstance(getattr(first, key), Section) and not prefix):
            values = {name: section.model_dump(mode="json")[key] for name, section in sections.items()}
            rows.append([f"`{prefix}{key}`", "" if key == "backbone" else _defaults(values), _docstring(source[key])])
    return f"### {title}\n\n{_docstring(source)}\n\n{_table(['Key', 'Default', 'Meaning'], rows)}"


@functools.cache
def _package() -> Any:
    return griffe.load("mvalign", search_paths=[ROOT])


def _defaults(values: dict[str, Any]) -> str:
    """The first backbone's, and then those that differ from it."""
    (_, usual), *others = values.items()
    return "<br>".join([_value(usual), *(f"{name}: {_value(value)}" for name, value in others if value != usual)])


def _value(value: Any) -> str:
    if isinstance(value, dict) and value:
        return "<br>".join(f"`{key}`: {_value(part)}" for key, part in value.items())
    return f"`{json.dumps(value).replace(chr(34), '')}`"


def _docstring(source: Any) -> str:
    return " ".join(source.docstring.value.split()) if source.docstring else ""


def _table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(cell.replace('|', '&#124;') for cell in line)} |\n" for line in lines) + "\n"


def _linked(pages: list[Path], pattern: re.Pattern[str]) -> set[Path]:
    return {(page.parent / link).resolve() for page in pages for link in pattern.findall(page.read_text("utf-8"))}
