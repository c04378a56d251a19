"""`mvalign check`."""

import json
import logging
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mvalign import files, outputs, terminal
from mvalign.cli.options import AS_JSON, CATEGORIES, FORCE, NUMBERS
from mvalign.errors import InputError, counted

if TYPE_CHECKING:
    from mvalign.contrasts.checking.check import Report
    from mvalign.contrasts.checking.grading import Grade

logger = logging.getLogger(__name__)

_SHOWN = 10


def command(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Pictures beside metadata.csv, or file.py:function.")],
    bins: Annotated[
        list[str] | None, typer.Option(metavar="K=N", help="Bin a numeric column: age=4 ranges, or cuts age=18,65.")
    ] = None,
    sheet: Annotated[
        Path | None, typer.Option(help="Where to write the contact sheet.", show_default="the cache")
    ] = None,
    every: Annotated[bool, typer.Option("--all", help="List every problem, and grade every pair.")] = False,
    as_json: AS_JSON = False,
    numbers: NUMBERS = None,
    categories: CATEGORIES = None,
    force: FORCE = False,
) -> None:
    """Find every problem in a contrast folder, count its values, grade its pairs, and draw a contact sheet."""
    from mvalign.contrasts.checking.check import check
    from mvalign.contrasts.checking.grading import GRADED, grade_pairs
    from mvalign.contrasts.pictures import check_picture_path
    from mvalign.contrasts.simulation import Simulator, names_a_function
    from mvalign.contrasts.tables.bins import parse_bins

    if sheet is not None:
        check_picture_path(sheet)
        if sheet.resolve().is_relative_to(folder.resolve()):
            raise InputError(f"{sheet} is inside {folder}, among the data. Write the sheet elsewhere.")
        outputs.check_replaceable([sheet], force=force)
    if names_a_function(folder):
        simulator = Simulator(str(folder))
        terminal.err.print(f"{simulator.name} repeats for a seed, and its worlds are parallel. This is its survey:")
        folder = simulator.survey()
    report = check(folder, parse_bins(bins), numbers=numbers or (), categories=categories or ())
    grades = grade_pairs(report, None if every else GRADED)
    sheet = _write_sheet(report, grades, sheet, force)
    if as_json:
        pairs = [grade._asdict() | {"row": report.lines[grade.row], "drift": vars(grade.drift)} for grade in grades]
        print(json.dumps(report.to_json() | {"pairs": pairs, "sheet": sheet and str(sheet)}))
    else:
        _describe(report)
        _describe_pairs(grades)
        _list_problems(report, len(report.problems) if every else _SHOWN)
        _suggest(report)
        if sheet:
            terminal.out.print(f"Contact sheet: {sheet}")
    _conclude(report, quiet=as_json)


def _write_sheet(report: "Report", grades: list["Grade"], asked: Path | None, force: bool) -> Path | None:
    from mvalign.contrasts.checking.contact_sheet import contact_sheet
    from mvalign.contrasts.pictures import save_picture

    image = contact_sheet(report, grades)
    if image is None:
        return None
    if asked:
        with outputs.replacing([asked], force=force):
            save_picture(image, asked)
        return asked
    try:
        path = files.cache_folder("sheets") / f"{report.path.resolve().name or 'sheet'}.png"
        save_picture(image, path)
    except InputError as error:
        logger.warning("No contact sheet was drawn. %s", error)
        return None
    return path


def _describe(report: "Report") -> None:
    from mvalign.causal.node import spelt

    if not report.lines:
        return
    contrasts = counted(len(report.members), "contrast")
    size = " of {} x {}".format(*report.size) if report.size else ""
    if len({facts.size for facts in report.facts if facts}) > 1:
        size = f", the most{size}"
    kind = f"clips{size}, {report.timing}" if report.timing else f"pictures{size}"
    splits = ", ".join(f"{count:,} {name}" for name, count in report.split_sizes().items())
    terminal.out.print(f"{report.path}: {contrasts}, {len(report.lines):,} {kind}", style="bold")
    terminal.out.print(f"Contrasts by split: {splits}\n")
    counts = report.counts()
    width = max(map(len, report.columns), default=0)
    for name, found in report.numbers().items():
        low, median, high = (spelt(found[key]) for key in ("low", "median", "high"))
        terminal.out.print(
            f"  {name:{width}}  a number from {low} to {high}, median {median}; {found['distinct']:,} values"
        )
    for name, values in counts.items():
        shown = [f"{value if value.isprintable() else repr(value)}: {count:,}" for value, count in values.items()]
        rest = f"  and {len(shown) - 12} more" if len(shown) > 12 else ""
        terminal.out.print(f"  {name:{width}}  {'  '.join(shown[:12])}{rest}")
    terminal.out.print("" if report.columns else "  No variables.\n")


def _describe_pairs(grades: list["Grade"]) -> None:
    if not grades:
        return
    verdicts = ", ".join(f"{count:,} {verdict}" for verdict, count in Counter(one.verdict for one in grades).items())
    shares = [_percent(share) for share in sorted(grade.changed for grade in grades)]
    terminal.out.print(f"Of {counted(len(grades), 'graded pair')}: {verdicts}.")
    terminal.out.print(f"Pixels changed: {shares[0]} to {shares[-1]}, median {shares[len(shares) // 2]}.\n")


def _percent(share: float) -> str:
    return "under 0.1%" if 0 < share < 0.001 else f"{share:.1%}"


def _list_problems(report: "Report", each: int) -> None:
    from mvalign.contrasts.problems import summary

    for title, found, style in (
        ("Errors", report.problems.errors, "red"),
        ("Warnings", report.problems.warnings, "yellow"),
    ):
        if found:
            terminal.out.print(f"{title} in {report.table}", style=f"bold {style}")
            terminal.out.print("".join(f"  {line}\n" for line in summary(found, each)))


def _suggest(report: "Report") -> None:
    if not report.suggested_edges:
        return
    terminal.out.print("Causal edges that the table suggests", style="bold")
    terminal.out.print("".join(f"  {cause} -> {effect}\n" for cause, effect in report.suggested_edges))
    if not (report.path / "causal.json").exists():
        terminal.out.print(f"If they are right, save this as {report.path / 'graph.json'}:")
        terminal.out.print(f"  {json.dumps(report.suggested_graph())}\n")


def _conclude(report: "Report", *, quiet: bool) -> None:
    errors, warnings = report.problems.errors, report.problems.warnings
    if errors:
        message = f"{report.path} has {counted(len(errors), 'error')} and {counted(len(warnings), 'warning')}."
        if quiet:
            message += f" The first: {errors[0]}"
        raise InputError(message)
    if quiet:
        return
    if warnings:
        purpose = "train" if "train" in report.splits else "score, but not to train"
        terminal.out.print(f"Ready to {purpose}, with {counted(len(warnings), 'warning')}.", style="green")
    else:
        terminal.out.print("No problems found.", style="green")
