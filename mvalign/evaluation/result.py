"""What an evaluation found, and the files that it leaves."""

import csv
import html
import io
import json
import os
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mvalign.errors import InputError
from mvalign.evaluation import report
from mvalign.evaluation.estimates import Row
from mvalign.evaluation.gallery import Example
from mvalign.evaluation.options import EDITS, METRICS, REPORT, TABLES
from mvalign.evaluation.scoring import AXIOMS, MODES
from mvalign.evaluation.truth import SCORES
from mvalign.files import atomic
from mvalign.outputs import replacing
from mvalign.reporting.page import Page
from mvalign.reporting.tracking import Tracker, check_mode

COLUMNS: tuple[str, ...] = ("editor", "contrast", "set", "caption", "changed", *SCORES, "ssim", *AXIOMS)
COLUMNS += (*(f"{mode}_{score}" for mode in MODES for score in SCORES), "detail", "seed")


@dataclass(frozen=True)
class Evaluation:
    metrics: dict[str, Any]
    """The contents of `metrics.json`."""
    rows: dict[str, list[Row]] = field(repr=False)
    """For each editor, the figures of each edit with each of its seeds."""
    examples: dict[str, dict[str, list[Example]]] = field(repr=False)
    """For each editor, its best, typical and worst edits."""

    @property
    def scores(self) -> dict[str, dict[str, float | None]]:
        """For each editor and for `copy`, the means when told both states."""
        return self.metrics["scores"]

    def page(self, *, paper: bool = False) -> Page:
        """The report. `paper` adds the published values to Table 4."""
        return report.page(self.metrics, self.rows, self.examples, paper)

    def write(
        self, out: str | os.PathLike[str], *, paper: bool = False, wandb: str = "off", force: bool = False
    ) -> Path:
        """`metrics.json`, `edits.csv`, `tables.tex` and `report.html`, whose path is returned; and a wandb run."""
        out, page = Path(out), self.page(paper=paper)
        check_mode(wandb)
        texts = {
            METRICS: json.dumps(self.metrics, indent=2, allow_nan=False) + "\n",
            EDITS: self._csv(),
            TABLES: page.latex(),
            REPORT: page.html(),
        }
        try:  # No file is replaced until all are written, so a full disk leaves the earlier evaluation whole.
            with replacing([out / name for name in texts], force=force), ExitStack() as written:
                for name, text in texts.items():
                    written.enter_context(atomic(out / name, suffix=False)).write_bytes(text.encode(errors="replace"))
        except OSError as error:
            raise InputError(f"Cannot write in {out}: {error.strerror}. Make room, or change --out.") from None
        config = {key: self.metrics[key] for key in ("provenance", "data", "settings")}
        with Tracker(out, "eval", mode=wandb, config=config) as tracker:
            tracker.page(page)
            for name, scores in self.scores.items():
                tracker.summary({f"{name}/{key}": value for key, value in scores.items() if value is not None})
        return out / REPORT

    def _repr_html_(self) -> str:
        """A notebook shows the report, in a frame that keeps their styles apart."""
        page = self.page().html().replace("<head>", '<head><base href="about:srcdoc">', 1)  # Links stay in the frame.
        return f'<iframe srcdoc="{html.escape(page)}" width="100%" height="720" frameborder="0"></iframe>'

    def _csv(self) -> str:
        text = io.StringIO()
        writer = csv.writer(text)
        writer.writerow(COLUMNS)
        for name in self.scores:
            for row in self.rows[name]:
                row = row | {"editor": name, "set": " ".join(f"{key}={value}" for key, value in row["do"].items())}
                writer.writerow(_cell(row.get(column)) for column in COLUMNS)
        return text.getvalue()


def _cell(value: object) -> object:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    if isinstance(value, str) and (value.startswith(("\t", "\r")) or value.lstrip().startswith(("=", "+", "-", "@"))):
        return f"'{value}"
    return int(value) if isinstance(value, bool) else value
