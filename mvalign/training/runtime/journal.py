"""What a run tells: the terminal, `log.jsonl`, `previews/` and wandb."""

import json
import logging
import time
from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path
from typing import Any

from mvalign import terminal
from mvalign.contrasts.pictures import save_picture
from mvalign.files import write_text
from mvalign.reporting.tracking import Tracker

log = logging.getLogger(__name__)
QUIET_SECONDS = 30
"""Between lines, where there is no terminal for a progress bar."""


class Journal:
    def __init__(self, out: Path, tracker: Tracker, every: int) -> None:
        self.out, self.tracker, self.every = out, tracker, every
        self.file, self.last_line = out / "log.jsonl", time.monotonic()

    def wants(self, step: int, steps: int | None) -> bool:
        """Whether it would record or print this step."""
        return step % self.every == 0 or step == steps or self._line_is_due()

    def _line_is_due(self) -> bool:
        return not terminal.err.is_terminal and time.monotonic() > self.last_line + QUIET_SECONDS

    def step(self, task: str, step: int, steps: int | None, terms: Mapping[str, float], pace: float) -> None:
        if step % self.every == 0 or step == steps:
            self._record(step, {f"{task}/{name}": value for name, value in {**terms, "seconds_a_step": pace}.items()})
        if steps and self._line_is_due():
            self.last_line, left = time.monotonic(), timedelta(seconds=round((steps - step) * pace))
            log.info("%s: step %d of %d, loss %.4f, %s left", task, step, steps, terms["loss"], left)

    def rewind(self, task: str, step: int) -> None:
        """Forget the steps that will be taken again, and a line that a crash broke off."""

        def stays(line: str) -> bool:
            try:
                row = json.loads(line)
                return row["step"] <= step or not any(key.startswith(task) for key in row)
            except (ValueError, KeyError, TypeError):
                return False

        if self.file.exists():
            lines = self.file.read_text(encoding="utf-8", errors="replace").splitlines()
            write_text(self.file, "".join(f"{line}\n" for line in lines if stays(line)))

    def review(self, task: str, step: int, found: Mapping[str, Any]) -> None:
        figures = {name: value for name, value in found.items() if name != "preview"}
        if figures:
            log.info("%s: step %d, held out: %s", task, step, ", ".join(f"{k} {v:.4f}" for k, v in figures.items()))
            self._record(step, {f"{task}_validation/{name}": value for name, value in figures.items()})
        if "preview" in found:
            name = "step" if task == "denoiser" else task
            save_picture(found["preview"], self.out / "previews" / f"{name}-{step:06}.png")
            self.tracker.log({"preview": found["preview"]}, step=step)

    def _record(self, step: int, figures: dict[str, float]) -> None:
        with self.file.open("a", encoding="utf-8") as file:
            file.write(json.dumps({"step": step, **figures}) + "\n")
        self.tracker.log(figures, step=step)
