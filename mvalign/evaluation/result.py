"""What an evaluation found, and the files that it leaves."""

import csv
import html
import io
import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mvalign.evaluation import report
from mvalign.evaluation.contenders import ORACLE, TRUTH, VAE
from mvalign.evaluation.estimates import Row
from mvalign.evaluation.gallery import Example
from mvalign.evaluation.metrics import TOLD
from mvalign.evaluation.scoring import MODES
from mvalign.evaluation.truth import SCORES
from mvalign.files import write_text
from mvalign.reporting.page import Page
from mvalign.reporting.tracking import Tracker, check_mode

COLUMNS = ("editor", "contrast", "set", "caption", "changed", *TOLD, *(f"{m}_{s}" for m in MODES for s in SCORES))


@dataclass(frozen=True)
class Evaluation:
    metrics: dict[str, Any]
    """The contents of `metrics.json`."""
    rows: dict[str, list[Row]] = field(repr=False)
    """For each editor, the figures of each edit."""
    examples: dict[str, dict[str, list[Example]]] = field(repr=False)
    """For each editor, its best, typical and worst edits."""

    @property
    def scores(self) -> dict[str, dict[str, float | None]]:
        """For each editor and for `copy`, the means when told both states."""
        return self.metrics["scores"]

    def page(self, *, paper: bool = False) -> Page:
        """The report. `paper` adds the published values to Table 4."""
        return report.page(self.metrics, self.rows, self.examples, paper)

    def write(self, out: str | os.PathLike[str], *, paper: bool = False, wandb: str = "off") -> Path:
        """`metrics.json`, `edits.csv`, and `report.html`, whose path is returned; and a wandb run of the same."""
        out, page = Path(out), self.page(paper=paper)
        check_mode(wandb)
        write_text(out / "metrics.json", json.dumps(self.metrics, indent=2, allow_nan=False) + "\n")
        write_text(out / "edits.csv", self._csv())
        path = page.write(out / "report.html")
        with Tracker(out, "eval", mode=wandb, config={k: self.metrics[k] for k in ("data", "settings")}) as tracker:
            tracker.page(page)
            summary: dict[str, float] = {}
            for name, scores in self.scores.items():
                summary |= {f"{name}/{key}": value for key, value in scores.items() if value is not None}
            tracker.summary(summary)
        return path

    def _repr_html_(self) -> str:
        """A notebook shows the report, in a frame that keeps their styles apart."""
        return f'<iframe srcdoc="{html.escape(self.page().html())}" width="100%" height="720" frameborder="0"></iframe>'

    def _csv(self) -> str:
        text = io.StringIO()
        writer = csv.writer(text)
        writer.writerow(COLUMNS)
        for name, rows in self.rows.items():
            if name in (TRUTH, VAE, ORACLE):
                continue
            for row in rows:
                row = row | {"editor": name, "set": " ".join(f"{key}={value}" for key, value in row["do"].items())}
                writer.writerow(_cell(row.get(column)) for column in COLUMNS)
        return text.getvalue().encode(errors="replace").decode()


def _cell(value: object) -> object:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    if isinstance(value, str) and (value.startswith(("\t", "\r")) or value.lstrip().startswith(("=", "+", "-", "@"))):
        return f"'{value}"
    return int(value) if isinstance(value, bool) else value
