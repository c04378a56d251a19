"""Drop a picture or draw a fresh one, flip a variable, and see what follows.

Every click is first noted, in order and at once. One event at a time then carries out all that was noted, and shows
the result. So no click is lost, and an old answer never covers a newer one.
"""

import base64
import os
import threading
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from html import escape
from pathlib import Path
from typing import Any

import gradio as gr
import numpy as np
from gradio.processing_utils import save_bytes_to_cache
from gradio.utils import get_upload_folder
from PIL import Image

from mvalign.contrasts.clips import is_clip, open_clip
from mvalign.contrasts.clips.writing import animated_png
from mvalign.contrasts.contrast import Pixels
from mvalign.contrasts.montage import in_step
from mvalign.contrasts.pictures import open_picture, read_picture
from mvalign.contrasts.pictures.scaling import fit, size_of, size_within
from mvalign.editing.editor import Editor
from mvalign.editing.result import Edit
from mvalign.errors import InputError
from mvalign.web import story
from mvalign.web.controls import control_for
from mvalign.web.session import Renderer, Session

MAX_UPLOAD = "64mb"
CLIP_SIDE = 192
CSS = Path(__file__).with_name("playground.css").read_text(encoding="utf-8")
SCRIPT = Path(__file__).with_name("playground.js").read_text(encoding="utf-8")

_DEVICE = threading.Lock()
"""Held for all work of a model. Apple's MPS cannot be used from two threads at once."""
_PICTURE = {"format": "png", "image_mode": None, "type": "filepath", "elem_classes": "picture", "min_width": 0}
_IN_TURN = {"concurrency_limit": 1, "api_visibility": "private"}

Action = Callable[[Session], None]
Shown = Image.Image | str
"""A picture, or the file of an animation."""


def build(
    editor: Editor, fresh: Callable[[], Pixels] | None = None, film: Callable[[], tuple[Pixels, Renderer]] | None = None
) -> gr.Blocks:
    """The page. `fresh` draws a new picture, and `film` a new clip. Each browser tab has a history of its own."""
    if not editor.causal.names:
        raise InputError(
            f"{editor.name} has no variables to flip. Use `mvalign edit --source-prompt ... --prompt ...`."
        )
    first = editor.causal.aliases.get("shield", editor.causal.names[0])
    with gr.Blocks(title="mvalign", analytics_enabled=False, delete_cache=(3600, 3600)) as page:
        _offer_api(editor, first)
        view = _View(editor, first)
        view.on(view.upload.upload, _upload, view.upload)
        view.on(view.variable.change, Session.choose, view.variable)
        for name, control in view.controls.items():
            view.on(control.picked, partial(_pick, name), control.component, trigger_mode=control.trigger_mode)
        view.on(view.keep.click, Session.keep)
        view.on(view.undo.click, Session.undo)
        view.on(view.anyway.click, Session.take_refused)
        starts: dict[str, Action] = {}
        if fresh:
            starts["Draw a fresh frame"] = lambda session: session.start(Image.fromarray(fresh()))
        if film:
            starts["Film a fresh turn"] = lambda session: _start_clip(session, *film())
        with view.sources:
            for label, start in starts.items():
                view.on(gr.Button(label, size="md", min_width=120).click, start)
        if starts:
            view.on(page.load, next(iter(starts.values())))
    return page


def _upload(session: Session, file: dict[str, Any]) -> None:
    path = Path(file["path"])
    session.start(open_clip(path, path.name) if is_clip(path) else read_picture(path, path.name).image)


def _start_clip(session: Session, clip: Pixels, renderer: Renderer) -> None:
    session.start(open_clip(clip), renderer)


def _pick(variable: str, session: Session, value: str | float | None) -> None:
    if variable == session.variable:  # Else its control was already being hidden.
        session.pick(value)
        session.picked = True


def _catch_up(session: Session, noted: deque[Action]) -> tuple[Edit | None, list[str]]:
    """Carry out the actions, also those that arrive meanwhile. Returns the last edit, and what was refused."""
    after, errors = None, []
    while noted:
        try:
            noted.popleft()(session)
        except InputError as error:
            errors.append(str(error))
        try:
            after = None if noted else session.after()
        except InputError as error:
            after = None
            errors.append(str(error))
    return after, errors


class _View:
    """The components, and how they show a session. On a phone they stand in this order."""

    def __init__(self, editor: Editor, first: str) -> None:
        self.editor, self.first = editor, first
        upload = "Upload a clip" if editor.backbone.clips else "Upload a picture"
        self.session, self.noted = gr.State(), gr.State(deque())
        gr.HTML(story.heading(editor), elem_id="heading")
        self.warning = gr.HTML(elem_id="warning", visible=False)
        self.anyway = gr.Button("Edit it anyway", size="md", visible=False)
        with gr.Row():
            with gr.Column(scale=2):
                self.in_step = gr.HTML(elem_id="in-step", visible=False)
                with gr.Row():
                    self.before = gr.Image(label="Before", elem_id="before", interactive=False, buttons=[], **_PICTURE)
                    self.after = _result("After", "after")
            with gr.Column():
                self.variable = gr.Dropdown(list(editor.causal.names), value=first, label="Variable")
                self.controls = {name: control_for(editor, name, visible=name == first) for name in editor.causal.names}
                with gr.Row():
                    self.keep = gr.Button("Go on from this edit", size="md", variant="primary", interactive=False)
                    self.undo = gr.Button("Undo", size="md", min_width=80, scale=0, interactive=False)
                with gr.Row() as self.sources:
                    self.upload = gr.UploadButton(upload, size="md", min_width=120, elem_id="upload")
                self.history = gr.HTML(elem_id="history")
        with gr.Row():
            with gr.Column(scale=2):
                self.chain = gr.HTML("<p>Drop a picture first.</p>", elem_id="story")
            with gr.Column():
                self.mask = _result("Changed pixels", "mask")
        self._values = [control.component for control in self.controls.values()]
        self.variable.change(self._only, self.variable, self._values, show_progress="hidden", api_visibility="private")

    def _only(self, variable: str) -> list[dict[str, Any]]:
        """The variable's control appears at once, so that a value can be picked while its first edit is drawn."""
        return [gr.update(visible=name == variable) for name in self.controls]

    def on(
        self, event: Callable[..., Any], action: Callable[..., None], *inputs: Any, trigger_mode: str = "multiple"
    ) -> None:
        """When `event` happens, call `action` with the session and the values that `inputs` had then."""

        def note(noted: deque[Action], *values: Any) -> None:
            noted.append(lambda session: action(session, *values))

        outputs = [self.session, self.warning, self.before, self.after, self.mask, self.chain, self.history]
        outputs += [self.anyway, self.keep, self.undo, self.in_step, *self._values]
        # Gradio's own preprocessing would open an upload, and fail on a bad one without saying why.
        noting = event(
            note, [self.noted, *inputs], preprocess=False, concurrency_id="note", trigger_mode=trigger_mode, **_IN_TURN
        )
        progress = {"show_progress": "minimal", "show_progress_on": self.after}
        noting.then(
            self._answer,
            [self.session, self.noted],
            outputs,
            concurrency_id="edit",
            trigger_mode="multiple",
            **progress,
            **_IN_TURN,
        )

    def _answer(self, session: Session | None, noted: deque[Action]) -> dict[Any, Any]:
        if not noted:
            return gr.skip()
        session = session or Session(self.editor, self.first)
        with _DEVICE:
            after, errors = _catch_up(session, noted)
        return self._showing(session, after, errors)

    def _showing(self, session: Session, after: Edit | None, errors: list[str]) -> dict[Any, Any]:
        warning = story.warning(session, errors).strip()
        control, value = self.controls[session.variable], session.now if session.value is None else session.value
        return {
            self.session: session,
            control.component: control.showing(value, session.now, moved=session.picked),
            self.warning: gr.update(value=warning, visible=bool(warning)),
            self.anyway: gr.update(visible=session.refused is not None),
            self.in_step: gr.update(value=_in_step(session, after), visible=bool(after and after.frames)),
            self.before: _for_browsers(session.before) if session.before else None,
            self.after: _for_browsers(after) if after else None,
            self.mask: _mask(after) if after else None,
            self.chain: story.chain(session, after),
            self.history: story.history(session),
            self.keep: gr.update(interactive=session.trying),
            self.undo: gr.update(interactive=session.trying or bool(session.kept)),
        }


def _offer_api(editor: Editor, first: str) -> None:
    """`/edit`, for programs. It keeps nothing between calls."""

    def edit(
        path: str | None, name: str, value: str, allow_unfamiliar: bool = False
    ) -> tuple[Shown | None, Shown | None, str]:
        if not path:
            return None, None, "<p>Drop a picture first.</p>"
        try:
            with _DEVICE:
                result = editor.edit(path, set={name: value}, allow_unfamiliar=allow_unfamiliar)
        except InputError as error:
            raise gr.Error(escape(str(error)), print_exception=False) from None  # Gradio reads it as HTML.
        return _for_browsers(result), _mask(result), story.story(result)

    with gr.Group(visible=False):
        picture = gr.Image(**_PICTURE)
        name = gr.Dropdown(list(editor.causal.names), value=first, allow_custom_value=True)
        value = gr.Dropdown(list(editor.values(first)), allow_custom_value=True)
        outputs = [gr.Image(**_PICTURE), gr.Image(**_PICTURE), gr.HTML()]
        gr.Button().click(
            edit, [picture, name, value, gr.Checkbox(False)], outputs, api_name="edit", concurrency_id="edit"
        )


def _result(label: str, elem_id: str) -> gr.Image:
    """With no Share button, which works only on Hugging Face Spaces."""
    return gr.Image(label=label, elem_id=elem_id, interactive=False, buttons=["download", "fullscreen"], **_PICTURE)


def _for_browsers(edit: Edit) -> Shown:
    if edit.frames:
        return _animation(edit.frames, edit)
    return edit.image if edit.image.mode in ("RGB", "RGBA") else Image.fromarray(open_picture(edit.image).pixels)


def _mask(edit: Edit) -> Shown:
    white = edit.mask.astype(np.uint8) * 255
    return _animation(list(map(Image.fromarray, white)), edit) if edit.frames else Image.fromarray(white)


def _animation(frames: Sequence[Image.Image], edit: Edit) -> str:
    return save_bytes_to_cache(animated_png(frames, edit.durations), "clip.png", get_upload_folder())


def _in_step(session: Session, after: Edit | None) -> str:
    """One animation, since a browser keeps no two in step."""
    if not (session.before and after and after.frames):
        return ""
    clips = {"factual": open_clip(session.before.frames).pixels, "edit": open_clip(after.frames).pixels}
    if session.renderer:
        clips["the game, in the edit's state"] = session.renderer(after.counterfactual)
    small = [fit(clip, size_within(size_of(clips["edit"]), CLIP_SIDE)) for clip in clips.values()]
    content = base64.b64encode(animated_png(in_step(small, list(clips), CLIP_SIDE), after.durations)).decode()
    return f'<img alt="The clips, in step" src="data:image/png;base64,{content}">'


def launch(page: gr.Blocks, host: str = "127.0.0.1", port: int | None = None) -> str:
    """Serve in the background, and return the address. Nothing is shared, reported or fetched from elsewhere."""
    os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"
    theme = gr.themes.Base(primary_hue="amber", font=["system-ui", "sans-serif"], font_mono=["monospace"])
    options = {"theme": theme, "css": CSS, "footer_links": [], "max_file_size": MAX_UPLOAD, "ssr_mode": False}
    options["head"] = f"<script>{SCRIPT}</script>"
    try:
        page.launch(server_name=host, server_port=port, share=False, quiet=True, prevent_thread_lock=True, **options)
    except OSError:
        raise InputError(
            f"Cannot listen on {host}, port {port or 'from 7860'}. Choose another --port or --host."
        ) from None
    return page.local_url
