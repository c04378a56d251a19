"""How exact a folder's pairs are: how far each has drifted, and how much of it changes."""

from typing import NamedTuple

import numpy as np

from mvalign import terminal
from mvalign.contrasts.checking.check import Report
from mvalign.contrasts.contrast import still
from mvalign.contrasts.pictures import Picture, open_picture
from mvalign.contrasts.restoring import Drift, register

GRADED = 200


class Grade(NamedTuple):
    """Of the world in one row, against the first of its contrast."""

    row: int
    drift: Drift
    changed: float
    """The share of the pixels."""
    verdict: str
    """`aligned`, `drifted`, or `changed all over`."""

    def __str__(self) -> str:
        if self.verdict == "drifted":
            return f"{self.drift.misalignment:.1f} px off, tint {self.drift.tint:.0f}, {self.changed:.0%} edit"
        return f"{self.changed:.1%} changed" if self.verdict == "aligned" else self.verdict


def grade_pairs(report: Report, most: int | None = GRADED) -> list[Grade]:
    """Of pairs spread evenly over the table, the worst first. Each that drifts adds a warning to the report."""
    pairs = [(first, row) for first, *others in report.members for row in others]
    pairs = [pair for pair in pairs if len(facts := report.facts_of(pair)) == 2 and facts[0].size == facts[1].size]
    if report.timing and report.problems.errors:
        return []
    if most and len(pairs) > most:
        pairs = [pairs[place] for place in np.linspace(0, len(pairs) - 1, most, dtype=int)]

    def opened(row: int) -> Picture:
        return open_picture(still(report.pixels(row)) if report.timing else report.path / str(report.file_names[row]))

    def graded(pair: tuple[int, int]) -> Grade:
        found = register(*map(opened, pair))
        if found.fault or (found.drift and not found.drifted):
            return Grade(pair[1], found.drift, 1.0, "changed all over")
        return Grade(pair[1], found.drift, float(found.mask.mean()), "drifted" if found.drifted else "aligned")

    with terminal.progress() as bar:
        grades = list(bar.track(map(graded, pairs), len(pairs), description="Grading pairs"))
    for grade in grades:
        if grade.verdict == "drifted":
            message = f"The edit is {grade.drift}. Unless that is meant, `mvalign import` undoes it."
            report.problems.warn("drift", message, report.lines[grade.row])
    if grades and not any(grade.changed for grade in grades) and not report.timing:
        report.problems.warn("no change", "In every graded pair the pictures are alike. Are the right files paired?")
    elif grades and all(grade.verdict == "changed all over" for grade in grades):
        advice = "Unless the causes change every pixel, the wrong files are paired."
        report.problems.warn("all changed", f"Every graded pair changes all over. {advice}")
    return sorted(grades, key=_badness, reverse=True)


def _badness(grade: Grade) -> tuple[bool, float, float]:
    """A pixel of misalignment counts as four levels of tint."""
    return grade.verdict != "aligned", grade.drift.misalignment + grade.drift.tint / 4 + 10 * grade.changed, -grade.row
