"""What `blame` and `audit` share: finding the function that builds the world, and handing the answer over."""

import json
import pkgutil
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mvalign import files, outputs, plugins, terminal
from mvalign.cli.options import check_out_folder
from mvalign.errors import InputError, unknown
from mvalign.reporting.tracking import Tracker, check_mode

if TYPE_CHECKING:
    from mvalign.reporting.page import Page


def builder(function: str | None, example: str | None, examples: Mapping[str, str]) -> Callable[..., Any]:
    """The user's function, or the example's."""
    if (function is None) == (example is None):
        raise InputError(f"Give either module:function or --example NAME. The examples are {', '.join(examples)}.")
    if function is not None:
        return plugins.load(function)
    if example is None or example not in examples:
        raise unknown("example", example, examples)
    return pkgutil.resolve_name(examples[example])


@dataclass(frozen=True)
class Destination:
    """Where a command's answer goes. Making one refuses what could not be written, before the long work."""

    command: str
    out: Path
    wandb: str
    as_json: bool
    force: bool

    def __post_init__(self) -> None:
        check_mode(self.wandb)
        check_out_folder(self.out)
        outputs.check_replaceable(self._paths(), force=self.force)

    def _paths(self) -> tuple[Path, Path]:
        return self.out / f"{self.command}.json", self.out / "report.html"

    def deliver(self, data: dict[str, Any], page: "Page", details: Iterable[str], config: dict[str, Any]) -> None:
        """Write the record and the page, print the verdict with its details, and log the page to wandb."""
        record, report = self._paths()
        with outputs.replacing([record, report], force=self.force):
            files.write_text(record, json.dumps(data) + "\n")
            page.write(report)
        if self.as_json:
            print(json.dumps({**data, "report": str(report)}))
        else:
            terminal.out.print(page.subtitle, style="bold")
            terminal.out.print(*details, f"Report: {report}", sep="\n")
        with Tracker(self.out, self.command, mode=self.wandb, config=config) as tracker:
            tracker.page(page)
