"""What the playground says, as HTML in which users' names and values stay text."""

from functools import partial
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader

from mvalign.causal import CausalModel
from mvalign.causal.node import spelt
from mvalign.editing.editor import Editor
from mvalign.editing.result import Edit
from mvalign.game import BATTLE
from mvalign.web.session import Session

_TEMPLATES = Environment(loader=FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True)


def worded(causal: CausalModel | None, variable: str, value: str | float) -> str:
    """A value for people: yes and no in place of 1 and 0, where the variable has no others."""
    if causal is None or set(causal[variable].values) != {"0", "1"}:
        return spelt(value)
    return "yes" if value == "1" else "no"


def story(edit: Edit) -> str:
    """An edit's warning and chain of causes, with values as the table spells them."""
    words = _words(None)
    return str(words.warning(edit)) + str(words.chain(edit))


def heading(editor: Editor) -> str:
    """Names the model, and the pictures that it takes."""
    return str(_words(editor.causal).heading(editor, is_battle=editor.causal.names == BATTLE.names))


def warning(session: Session, errors: list[str]) -> str:
    return str(_words(session.editor.causal).warning(session.before, errors, refused=session.refused is not None))


def chain(session: Session, after: Edit | None) -> str:
    return str(_words(session.editor.causal).chain(after, asked=session.value is not None))


def history(session: Session) -> str:
    return str(_words(session.editor.causal).history(session))


def _words(causal: CausalModel | None) -> Any:
    """The macros of story.html."""
    return _TEMPLATES.get_template("story.html").make_module({"worded": partial(worded, causal)})
