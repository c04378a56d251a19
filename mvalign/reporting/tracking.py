"""Logging to wandb without its surprises: no prompt, no dropped step, and no upload that was not asked for."""

import logging
import os
import re
import secrets
import shutil
from collections.abc import Mapping
from contextlib import ExitStack
from decimal import Decimal
from pathlib import Path
from typing import Any, Self

from PIL import Image

from mvalign import terminal
from mvalign.errors import InputError, unknown
from mvalign.reporting import plots
from mvalign.reporting.page import Figures, Page, Pictures, Plot, Table, Text

logger = logging.getLogger(__name__)

MODES = ("auto", "online", "offline", "off")

# Besides what we log, wandb would record the machine (asking a cloud's metadata server), the checkout and the console.
_SETTINGS: dict[str, Any] = {
    "console": "off",
    "disable_code": True,
    "disable_git": True,
    "host": "mvalign",
    "silent": True,
    "x_disable_machine_info": True,
    "x_disable_meta": True,
    "x_disable_stats": True,
    "x_save_requirements": False,
}
_FLUSH_SECONDS = 1.0
"""A kill loses what was logged since the last flush. wandb's own interval is 15 seconds."""
_HEADER_BYTES = 7
"""The size of a `.wandb` file with no record."""


def check_mode(mode: str) -> str:
    """Refuse a misspelt mode, which a command does before its long work."""
    if mode not in MODES:
        raise unknown("wandb mode", mode, MODES)
    return mode


class Tracker:
    """One wandb run, with its files under `out/wandb`. Use it in a `with` block.

    Only `online` uploads. `auto` is `offline`, whoever is logged in, or `off` where `WANDB_MODE` is `disabled`.
    `off` imports nothing and writes nothing. Trackers with the same `run_id` continue one run online, and form one
    group offline. A run of the caller's own, in the same process, is left alone.
    """

    def __init__(
        self,
        out: str | Path,
        job: str,
        *,
        mode: str = "auto",
        config: Mapping[str, Any] | None = None,
        run_id: str | None = None,
    ) -> None:
        self.mode = check_mode(mode)
        if mode == "auto":
            self.mode = "off" if os.environ.get("WANDB_MODE", "").lower() == "disabled" else "offline"
        self._run: Any = None
        self._cleanup = ExitStack()
        if self.mode != "off":
            with ExitStack() as cleanup:
                self._start(Path(out).resolve(), job, dict(config or {}), run_id, cleanup)
                self._cleanup = cleanup.pop_all()

    def _start(self, out: Path, job: str, config: dict[str, Any], run_id: str | None, cleanup: ExitStack) -> None:
        (out / "wandb").mkdir(parents=True, exist_ok=True)
        # wandb reads these from the environment alone.
        defaults = {
            "ERROR_REPORTING": "false",
            "DATA_DIR": out / "wandb" / "data",
            "CACHE_DIR": out / "wandb" / "cache",
        }
        for name, value in defaults.items():
            if f"WANDB_{name}" not in os.environ:
                os.environ[f"WANDB_{name}"] = str(value)
                cleanup.callback(os.environ.pop, f"WANDB_{name}", None)
        import wandb

        def start(**options: Any) -> Any:
            project = os.environ.get("WANDB_PROJECT", "mvalign")
            settings = wandb.Settings(**_SETTINGS, x_transaction_log_flush_interval=_FLUSH_SECONDS)
            options |= {"dir": out, "project": project, "job_type": job, "config": config, "reinit": "create_new"}
            return wandb.init(settings=settings, **options)

        if self.mode == "online":
            try:
                if not wandb.login(prompt=False, verify=False):
                    raise InputError("wandb is not logged in. Run `wandb login`, or choose the wandb mode offline.")
                self._run = start(mode="online", id=run_id, resume="allow" if run_id else None)
            except wandb.Error as error:
                raise InputError(f"wandb cannot upload: {error}\nThe wandb mode offline needs no server.") from error
            logger.info("Uploading to wandb: %s", self._run.url)
        elif run_id:
            _remove_empty_runs(out, run_id)
            self._run = start(mode="offline", group=run_id, id=f"{run_id}-{secrets.token_hex(4)}")
        else:
            self._run = start(mode="offline")
        # wandb drops a row whose own step is below the last, as after a resume. A step that is a metric may repeat.
        self._run.define_metric("*", step_metric="step")

    def log(self, values: Mapping[str, Any], step: int | None = None) -> None:
        """One row of numbers, PIL pictures, and lists of `(caption, picture)`."""
        if self._run is not None:
            row = {key: _loggable(value) for key, value in values.items()}
            self._run.log(row if step is None else {**row, "step": step})

    def summary(self, values: Mapping[str, Any]) -> None:
        if self._run is not None:
            self._run.summary.update(dict(values))

    def page(self, page: Page, step: int | None = None) -> None:
        """A report: its key figures and warnings join the summary, and the other blocks are logged by title.

        A key is the title in lower snake case, numbered if it repeats.
        """
        if self._run is None:
            return
        import wandb

        row: dict[str, Any] = {}
        summary: dict[str, Any] = {}
        for block in page.blocks:
            if isinstance(block, Figures):
                for label, value, _ in block.entries():
                    summary[_key(label, summary)] = _loggable(value)
            elif isinstance(block, Text) and block.style == "warning":
                summary[_key("warning", summary)] = block.text
            elif isinstance(block, Table):
                cells = [[_loggable(cell) for cell in line] for line in block.rows]
                row[_key(block.title, row)] = wandb.Table(list(block.columns), cells, allow_mixed_types=True)
            elif isinstance(block, Plot):
                row[_key(block.title, row)] = plots.picture(block.draw)
            elif isinstance(block, Pictures) and block.pictures:
                row[_key(block.title, row)] = list(block.pictures)
        self.log(row, step)
        self.summary(summary)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        with self._cleanup:
            if self._run is not None:
                sync = terminal.command_line(["wandb", "sync", str(Path(self._run.dir).parent)])
                self._run.finish(exit_code=int(kind is not None))
                if self.mode == "offline":
                    logger.info("Nothing went to wandb. --wandb online uploads a run; to upload this one: %s", sync)
        self._run = None


def _remove_empty_runs(out: Path, run_id: str) -> None:
    """A start that was killed before its first flush holds nothing that `wandb sync` could upload."""
    for log in list((out / "wandb").glob(f"offline-run-*/run-{run_id}-*.wandb")):
        if log.stat().st_size <= _HEADER_BYTES:
            shutil.rmtree(log.parent)


def _key(title: str, taken: Mapping[str, Any]) -> str:
    """wandb makes file and artifact names of keys, so they hold only what is safe in both."""
    key = stem = re.sub(r"[^a-z0-9]+", "_", title.lower()).strip("_")[:60] or "untitled"
    count = 1
    while key in taken or key == "step":
        count += 1
        key = f"{stem}_{count}"
    return key


def _loggable(value: Any) -> Any:
    import wandb

    if isinstance(value, Image.Image):
        return wandb.Image(value)
    if isinstance(value, list) and value and isinstance(value[0], tuple):
        return [wandb.Image(picture, caption=caption) for caption, picture in value]
    return float(value) if isinstance(value, Decimal) else value
