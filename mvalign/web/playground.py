"""Drop a picture or draw a fresh one, flip a variable, and see what follows."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from html import escape
from typing import Any

import gradio as gr
import numpy as np
from PIL import Image

from mvalign.contrasts.contrast import Pixels
from mvalign.contrasts.pictures import open_picture
from mvalign.diffusion.editing.editor import Editor
from mvalign.errors import InputError
from mvalign.web.story import story

MAX_UPLOAD = "64mb"
CSS = """
.picture img { image-rendering: pixelated; width: 100%; height: 100%; object-fit: contain; }
.picture .image-frame { width: 100%; height: 100%; }
#story { overflow-wrap: anywhere; }
#story ol { list-style: decimal; padding-left: 1.6em; }
#story .faint { opacity: 0.7; }
"""


@contextmanager
def _shown() -> Iterator[None]:
    """Bad input becomes a message on the page. Gradio would read it as HTML."""
    try:
        yield
    except InputError as error:
        raise gr.Error(escape(str(error)), print_exception=False) from None


def build(editor: Editor, fresh: Callable[[], Pixels] | None = None) -> gr.Blocks:
    """The page. `fresh` draws a new picture. Nothing is kept between requests, so clients cannot mix."""
    if not editor.causal.names:
        raise InputError(
            f"{editor.name} has no variables to flip. Use `mvalign edit --source-prompt ... --prompt ...`."
        )

    def flip(path: str | None, name: str) -> Any:
        """Offer the variable's values, and choose one that does not hold."""
        with _shown():
            values = editor.values(name)
            now = editor.read(path).state[name] if path and editor.model.reader else None
        other = next((value for value in values if value != now), now)
        return gr.update(choices=[(f"{v} (now)" if v == now else v, v) for v in values], value=other)

    def edit(path: str | None, name: str, value: str) -> tuple[Image.Image | None, Image.Image | None, str]:
        if not path:
            return None, None, "<p>Drop a picture first.</p>"
        with _shown():
            result = editor.edit(path, set={name: value})
            after = (
                result.image
                if result.image.mode in ("RGB", "RGBA")
                else Image.fromarray(open_picture(result.image).pixels)
            )
        return after, Image.fromarray(result.mask.astype(np.uint8) * 255), story(result)

    first = editor.causal.aliases.get("shield", editor.causal.names[0])
    look = {"format": "png", "image_mode": None, "height": 380, "elem_classes": "picture", "type": "filepath"}
    with gr.Blocks(title="mvalign", analytics_enabled=False, delete_cache=(3600, 3600)) as page:
        gr.HTML(f"<h1>What if...?</h1><p>mvalign, with the model {escape(editor.name)}</p>")
        with gr.Row():
            before = gr.Image(label="Before", sources=["upload", "clipboard"], elem_id="before", **look)
            after = gr.Image(label="After", interactive=False, elem_id="after", **look)
            mask = gr.Image(label="Changed pixels", interactive=False, elem_id="mask", **look)
        with gr.Row():
            with gr.Column():
                name = gr.Dropdown(list(editor.causal.names), value=first, label="Variable")
                value = gr.Dropdown(list(editor.values(first)), label="Value", allow_custom_value=True)
                with gr.Row():
                    again = gr.Button("Edit", variant="primary")
                    keep = gr.Button("Go on from this edit")
                    draw = gr.Button("Draw a fresh frame", visible=fresh is not None)
            with gr.Column(scale=2):
                chain = gr.HTML(elem_id="story")
        asked, answer, private = [before, name, value], [after, mask, chain], {"api_visibility": "private"}
        again.click(edit, asked, answer, api_name="edit", concurrency_limit=4)
        value.input(edit, asked, answer, **private)
        gr.on([before.change, name.change], flip, [before, name], value, **private).success(
            edit, asked, answer, **private
        )
        keep.click(lambda path: path or gr.skip(), after, before, **private)
        if fresh:
            gr.on([draw.click, page.load], fresh, None, before, **private)
    return page


def launch(page: gr.Blocks, host: str = "127.0.0.1", port: int | None = None) -> str:
    """Serve in the background, and return the address. Nothing is shared, reported or fetched from elsewhere."""
    os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"
    theme = gr.themes.Base(primary_hue="amber", font=["system-ui", "sans-serif"], font_mono=["monospace"])
    options = {"theme": theme, "css": CSS, "footer_links": [], "max_file_size": MAX_UPLOAD, "ssr_mode": False}
    try:
        page.launch(server_name=host, server_port=port, share=False, quiet=True, prevent_thread_lock=True, **options)
    except OSError:
        raise InputError(
            f"Cannot listen on {host}, port {port or 'from 7860'}. Choose another --port or --host."
        ) from None
    return page.local_url
