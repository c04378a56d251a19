"""`mvalign serve`"""

import functools
import os
import secrets
import signal
import tempfile
from typing import TYPE_CHECKING, Annotated

import typer

from mvalign import terminal
from mvalign.cli.options import DEVICE, MODEL, PRECISION
from mvalign.errors import require

if TYPE_CHECKING:
    from mvalign.web.session import Renderer


def command(
    model: MODEL = None,
    host: Annotated[str, typer.Option(help="Anyone who can reach this address can use the page.")] = "127.0.0.1",
    port: Annotated[int | None, typer.Option(min=1, max=65535, help="By default the first free one from 7860.")] = None,
    device: DEVICE = "auto",
    precision: PRECISION = "auto",
) -> None:
    """Open the playground: flip a variable, and see the edit and its chain of causes."""
    require("web", "The playground", "gradio")
    os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"
    from mvalign import Editor
    from mvalign.contrasts.contrast import Pixels
    from mvalign.game import BATTLE, GameClips, GameContrasts, render_clip

    def fresh() -> Pixels:
        return GameContrasts(1, secrets.randbits(32), size=512, level=1)[0].worlds[0].picture

    def film() -> tuple[Pixels, "Renderer"]:
        turns = GameClips(1, secrets.randbits(32), level=1)
        return turns[0].worlds[0].picture[:], functools.partial(render_clip, seed=turns.scene_seed(0))

    editor = Editor.load(model, device, precision)

    from mvalign.web.playground import build, launch

    for name in {"SIGTERM", "SIGHUP"} & signal.Signals.__members__.keys():
        if signal.getsignal(signal.Signals[name]) == signal.SIG_DFL:  # Not under nohup.
            signal.signal(signal.Signals[name], signal.default_int_handler)
    # Uploads and their edits go when the server does, whether Ctrl-C, `kill` or a closed terminal stops it.
    with tempfile.TemporaryDirectory(prefix="mvalign-", ignore_cleanup_errors=True) as uploads:
        os.environ["GRADIO_TEMP_DIR"] = uploads
        is_battle, clips = editor.causal.names == BATTLE.names, editor.backbone.clips
        takes_clips = clips or editor.takes_both
        page = build(editor, fresh if is_battle and not clips else None, film if is_battle and takes_clips else None)
        terminal.out.print(f"The playground is at {launch(page, host, port)} (Ctrl-C stops it).")
        page.block_thread()
