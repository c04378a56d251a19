"""Reading a contrast folder and finding every problem in it at once."""

import math
import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from mvalign.causal import CausalModel, State
from mvalign.causal.fit import Edge, Observed, fit, read_edges
from mvalign.causal.model import Node
from mvalign.causal.spelling import signs, signs_differ, snake
from mvalign.contrasts.checking import causes
from mvalign.contrasts.checking.picture_files import Facts, inspect_pictures, locate
from mvalign.contrasts.checking.stated import check_chances, stated_model
from mvalign.contrasts.clips import is_clip, open_clip
from mvalign.contrasts.clips.limits import check_extent
from mvalign.contrasts.clips.timing import commonest, repeats
from mvalign.contrasts.clips.video import FORMATS as VIDEOS
from mvalign.contrasts.contrast import Pixels, Timing
from mvalign.contrasts.pictures import open_picture
from mvalign.contrasts.pictures.digests import combined
from mvalign.contrasts.problems import Problems, quoted
from mvalign.contrasts.tables import grouping
from mvalign.contrasts.tables.bins import Bins
from mvalign.contrasts.tables.columns import Column, ColumnReader
from mvalign.contrasts.tables.kinds import MOST_CATEGORIES, Kinds, asked_kinds
from mvalign.contrasts.tables.parsing import Table, find_table, read_table
from mvalign.errors import InputError, unknown


@dataclass(eq=False)
class Report:
    """All that a folder holds but its pixels, and its problems. Where there are errors, it has gaps."""

    path: Path
    table: Path
    problems: Problems = field(default_factory=Problems)
    causal: CausalModel = field(default_factory=lambda: CausalModel([]))
    causal_key: Any = None
    """What the fingerprint takes of `causal`. It leaves out smoothing, and weights that differ with the machine."""
    suggested_edges: list[Edge] = field(default_factory=list)
    has_split_column: bool = False
    timing: Timing | None = None
    """Of its clips. None for pictures."""
    # One item for each row.
    lines: list[int] = field(default_factory=list)
    file_names: list[str | None] = field(default_factory=list)
    facts: list[Facts | None] = field(default_factory=list)
    intervened: list[tuple[str, ...] | None] = field(default_factory=list)
    captions: list[str] | None = None
    columns: dict[str, Column] = field(default_factory=dict)
    # One item for each contrast.
    ids: list[str] = field(default_factory=list)
    members: list[tuple[int, ...]] = field(default_factory=list)
    digests: list[str] = field(default_factory=list)
    splits: list[str] = field(default_factory=list)

    @property
    def size(self) -> tuple[int, int] | None:
        """The commonest width and height."""
        sizes = Counter(facts.size for facts in self.facts if facts)
        return sizes.most_common(1)[0][0] if sizes else None

    @cached_property
    def sizes(self) -> list[tuple[int, int]]:
        """Of each contrast, in a folder without errors."""
        return [self.facts_of(rows)[0].size for rows in self.members]

    @property
    def native_size(self) -> tuple[int, int]:
        """The pictures' size once an upscaling that all of them share is undone."""
        factor = math.gcd(*{facts.upscaling for facts in self.facts if facts})
        width, height = self.size or (0, 0)
        return width // factor, height // factor

    def facts_of(self, rows: Iterable[int]) -> list[Facts]:
        """Of those rows whose picture can be read."""
        return list(filter(None, map(self.facts.__getitem__, rows)))

    def pixels(self, row: int) -> Pixels:
        """Decoded from the row's file. A clip has the folder's timing."""
        path = self.path / (self.file_names[row] or "")
        if not self.timing:
            return open_picture(path).pixels
        if is_clip(path):
            return open_clip(path).on(self.timing, "the others").pixels
        return open_picture(path).pixels[None].repeat(self.timing.frames, 0)

    def quoted(self, row: int) -> str:
        return quoted(self.file_names[row] or "")

    def state(self, row: int) -> State:
        codes = {name: column.codes.item(row) for name, column in self.columns.items()}
        return {name: self.columns[name].value(code) for name, code in codes.items() if code >= 0}

    def counts(self) -> dict[str, dict[str, int]]:
        """Category -> value -> the number of rows that have it, for the values that some row has."""
        return {name: column.counts() for name, column in self.columns.items() if column.numbers is None}

    def numbers(self) -> dict[str, dict[str, float]]:
        """Each continuous variable's least, median and greatest number, and how many distinct ones it has."""
        found = {}
        for name, column in self.columns.items():
            if column.numbers is not None:
                low, median, high = np.quantile(column.encoded[column.codes >= 0], [0, 0.5, 1]).tolist()
                found[name] = {"low": low, "median": median, "high": high, "distinct": len(column.numbers)}
        return found

    def split_sizes(self) -> dict[str, int]:
        return {split: self.splits.count(split) for split in grouping.SPLITS}

    def suggested_graph(self) -> dict[str, Any]:
        """What `graph.json` would hold with the suggested edges added."""
        known = [(parent, name) for name, variable in self.causal.variables.items() for parent in variable.parents]
        links = [{"source": cause, "target": effect} for cause, effect in known + self.suggested_edges]
        return {"directed": True, "nodes": [{"id": name} for name in self.columns], "links": links}

    def to_json(self) -> dict[str, Any]:
        counts, numbers = self.counts(), self.numbers()
        values = {name: list(values) for name, values in counts.items()}
        values |= {name: [found["low"], found["high"]] for name, found in numbers.items()}  # type: ignore[list-item]
        return {
            "contrasts": len(self.members),
            "images": len(self.lines),
            "size": self.size,
            **(self.timing._asdict() if self.timing else {}),
            "splits": self.split_sizes(),
            "variables": {name: values[name] for name in self.columns},
            "counts": counts,
            "numbers": numbers,
            "suggested_edges": [{"source": cause, "target": effect} for cause, effect in self.suggested_edges],
            "problems": [vars(problem) for problem in self.problems],
        }


def check(
    path: str | os.PathLike[str],
    bins: Bins | None = None,
    *,
    numbers: Iterable[str] = (),
    categories: Iterable[str] = (),
    most_categories: int | None = MOST_CATEGORIES,
) -> Report:
    """Look at every row and every picture. Only a folder with no table at all, or a bad argument, raises.

    A numeric column with over `most_categories` distinct values is a number, unless another argument names it.
    """
    folder, kinds = Path(path).expanduser(), asked_kinds(bins, numbers, categories)
    report = Report(folder, find_table(folder))
    try:
        table = read_table(report.table, report.problems)
    except InputError as error:
        report.problems.error("table", error)
        return report
    report.lines = table.lines
    report.file_names = locate(folder, table.columns["file_name"], table.lines, report.problems)
    stated = stated_model(folder / "causal.json", report.problems)
    _read_variables(report, table, stated, kinds, most_categories)
    _read_captions(report, table)
    _read_contrasts(report, table, stated)
    _find_causes(report, table, stated)
    _check_sizes(report)
    _check_timing(report)
    _find_duplicates(report)
    _find_contradictions(report)
    report.problems.sort(key=lambda problem: (problem.severity, problem.row or 0))
    return report


def _read_variables(report: Report, table: Table, stated: CausalModel | None, kinds: Kinds, most: int | None) -> None:
    names, problems = table.variables, report.problems
    declared = {snake(name): variable for name, variable in stated.variables.items()} if stated else {}
    _check_kinds(kinds, names, declared, problems)
    contrasts = len(set(table.columns.get("contrast") or table.columns["file_name"]))
    for name in dict.fromkeys([*declared, *names]):
        if name not in names:
            problems.error("graph", f"causal.json has the variable {name}, and the table has no such column. Add it.")
            continue
        reader, header = ColumnReader(name, table.columns[name], table.lines, problems), table.headers[name]
        if variable := declared.get(name):
            column = reader.declared(variable)
            if signs_differ(header, variable.name):
                both = f"the variable {quoted(variable.name)}, and the table has {quoted(header)}"
                problems.error("graph", f"causal.json has {both}. Give them the same sign.")
        else:
            column = reader.read(kinds, most, contrasts)
            if signs(header):
                fact = f"The column {quoted(header)} is called {name}, since a name has no signs"
                problems.warn("header", f"{fact}. To keep one, write plus or minus.")
            if column and stated:
                problems.warn("graph", f"causal.json lacks the column {name}, so it has no causes and no effects.")
        if column:
            report.columns[variable.name if variable else name] = column


def _check_kinds(kinds: Kinds, names: list[str], declared: dict[str, Node], problems: Problems) -> None:
    """They may repeat what `causal.json` says, but not contradict it."""
    for name, (flag, bins) in kinds.items():
        if name not in names:
            problems.error(flag, unknown(f"column in --{flag}", name, names))
        elif variable := declared.get(name):
            fact = f"causal.json gives the {'values' if variable.values else 'range'} of {name}"
            if flag == "bins" and not np.array_equal(bins, variable.edges):
                problems.error("bins", f"{fact}, so it cannot be binned otherwise.")
            if flag == ("numbers" if variable.values else "categories"):
                problems.error("numbers", f"{fact}, which settles its kind. Change it there.")


def _read_captions(report: Report, table: Table) -> None:
    captions = table.columns.get("caption", [])
    if any(captions):
        report.captions = captions
        for caption, line in zip(captions, table.lines, strict=True):
            if not caption:
                advice = "Fill it in, or rename the column _caption to have it ignored."
                report.problems.error("empty cell", f"caption is empty. {advice}", line)
    elif not table.variables:
        report.problems.error("table", "The table says nothing of the pictures. Add variables or a caption column.")


def _spellings(report: Report, table: Table, stated: CausalModel | None) -> dict[str, str]:
    """Every name by which a cell or a graph may mean a variable."""
    aliases = {snake(alias): name for alias, name in stated.aliases.items()} if stated else {}
    return aliases | {snake(name): name for name in [*table.variables, *report.columns]}


def _read_contrasts(report: Report, table: Table, stated: CausalModel | None) -> None:
    report.intervened = grouping.interventions(table, _spellings(report, table, stated), report.problems)
    members = grouping.contrasts(table, report.file_names, report.intervened, report.problems)
    report.ids, report.members = list(members), list(members.values())
    report.facts = inspect_pictures(report.path, report.file_names, table.lines, report.problems)
    digests = [facts.digest if facts else str(row) for row, facts in enumerate(report.facts)]
    report.digests = [combined(digests[row] for row in rows) for rows in report.members]
    report.has_split_column = "split" in table.columns
    if report.has_split_column:
        splits = grouping.stated_splits(table, members, report.problems)
    else:
        splits = grouping.held_out(report.digests)
    report.splits = grouping.with_validation(splits, report.digests)


def _find_causes(report: Report, table: Table, stated: CausalModel | None) -> None:
    graph = None
    if (report.path / "graph.json").exists():
        graph = "graph.json"
    if (report.path / "causal.json").exists():
        if graph:
            report.problems.warn("graph", "graph.json is not used, since causal.json states the causes. Keep one.")
        if not (stated and stated.variables.keys() <= report.columns.keys()):
            return
        graph = "causal.json"
        check_chances(stated, report.columns, report.members, report.intervened, report.lines, report.problems)
    edges = []
    try:
        if graph == "graph.json":
            edges = _edges(report, _spellings(report, table, stated))
        report.causal = _model(report, stated, edges, smooth=True)
        report.causal_key = {"stated": stated and stated.to_json(), "edges": sorted(edges)}
        if not report.causal.numbers:
            report.causal_key = _model(report, stated, edges, smooth=False).to_json()
    except InputError as error:
        report.problems.error("graph", f"graph.json: {error}" if edges and "graph.json" not in str(error) else error)
        return
    found = causes.differences(report.columns, report.members, report.intervened)
    report.suggested_edges = causes.check_causes(found, report.causal, graph, report.lines, report.problems)


def _edges(report: Report, names: dict[str, str]) -> list[Edge]:
    edges = []
    for cause, effect in read_edges(report.path / "graph.json"):
        edge = snake(cause), snake(effect)
        if absent := [end for end in edge if end not in names]:
            raise unknown("column in graph.json", absent[0], names)
        if set(edge) <= report.columns.keys():
            edges.append(edge)
    return edges


def _model(report: Report, stated: CausalModel | None, edges: list[Edge], *, smooth: bool) -> CausalModel:
    """The stated model, with what it lacks fitted from the table. Test rows take no part."""
    usable = np.zeros(len(report.lines), bool)
    all_test = set(report.splits) == {"test"}
    for rows, split in zip(report.members, report.splits, strict=True):
        usable[list(rows)] = all_test or split != "test"
    observed = {}
    for name, column in report.columns.items():
        usable &= column.codes >= 0
        if not (stated and name in stated.variables):
            was_set = np.array([name in (names or ()) for names in report.intervened])
            observed[name] = Observed(column.values, column.encoded, was_set, column.edges)
    fitted = fit(observed, edges, usable, smooth=smooth, contrasts=report.members if smooth else ())
    if stated is None:
        return fitted
    if not fitted.names:
        return stated
    # The stated wording is left out: it would say nothing of the further variables.
    return CausalModel([*stated.variables.values(), *fitted.variables.values()], stated.aliases, stated.statements)


def _check_sizes(report: Report) -> None:
    """Contrasts may differ in size, and the worlds of one may not."""
    counts = Counter(facts.size for facts in report.facts if facts)
    sizes = set()
    for rows in report.members if len(counts) > 1 else ():
        own = {row: facts.size for row in rows if (facts := report.facts[row])}
        for row, size in own.items():
            sizes.add(usual := max(own.values(), key=counts.__getitem__))
            if size != usual:
                fact = "{} is {} x {}, and its parallel world is {} x {}".format(report.quoted(row), *size, *usual)
                report.problems.error("mixed sizes", f"{fact}. `mvalign import` aligns them.", report.lines[row])
    if len(sizes) > 1:
        commonest = "{} x {}".format(*counts.most_common(1)[0][0])
        fact = f"The contrasts have {len(sizes):,} sizes. Stable Diffusion trains each in its own proportions"
        report.problems.warn("several sizes", f"{fact}; the pocket backbone stretches them to those of {commonest}.")


def _check_timing(report: Report) -> None:
    """A folder holds pictures, or clips of one length and frame rate."""
    known = {row: facts.durations for row, facts in enumerate(report.facts) if facts}
    clips = {row: durations for row, durations in known.items() if durations}
    if 2 * len(clips) <= len(known):
        for row in clips:
            fact = f"{report.quoted(row)} is an animation, a video or a folder of frames, among pictures"
            report.problems.error("broken file", f"{fact}. Save the frame that you want.", report.lines[row])
        return
    report.timing = commonest(clips.values())
    for row, durations in known.items():
        if not durations:
            fact = f"{report.quoted(row)} is one picture among clips"
            report.problems.warn("still", f"{fact}. It counts as a clip in which nothing moves.", report.lines[row])
            continue
        slowest = 1 if Path(str(report.file_names[row])).suffix.lower() in VIDEOS else None
        try:
            check_extent(report.quoted(row), report.timing.frames, *report.facts_of([row])[0].size)
            repeats(durations, report.timing, report.quoted(row), "the folder's other clips", slowest)
        except InputError as error:
            report.problems.error("timing", error, report.lines[row])


def _find_duplicates(report: Report) -> None:
    """Contrasts that repeat another, and else pictures that do. Equal worlds in one contrast are an unseen cause."""
    seen: dict[str, tuple[int, int]] = {}

    def recurs(kind: str, name: str, digest: str, index: int, row: int) -> bool:
        first, other = seen.setdefault(digest, (index, row))
        if first != index:
            message = f"{name} is a duplicate of the {kind} in row {report.lines[other]}"
            if (report.splits[index] == "test") != (report.splits[first] == "test"):
                message += ", and only one of them is held out"
            report.problems.warn(f"duplicate {kind}", f"{message}.", report.lines[row])
        return first != index

    for index, rows in enumerate(report.members):
        if not recurs("contrast", f"Contrast {quoted(report.ids[index])}", report.digests[index], index, rows[0]):
            for row in rows:
                if facts := report.facts[row]:
                    recurs("picture", report.quoted(row), facts.digest, index, row)


def _find_contradictions(report: Report) -> None:
    """Contrasts may share a file, such as their factual world, if they agree on what it shows."""
    first_use: dict[str, int] = {}
    for row, name in enumerate(report.file_names):
        if name and (first := first_use.setdefault(name, row)) != row:
            state = report.state(row)
            other = [variable for variable, value in report.state(first).items() if state.get(variable, value) != value]
            if other:
                fact = (
                    f"{quoted(name)} is a duplicate of the file in row {report.lines[first]}, with another {other[0]}"
                )
                report.problems.warn("contradiction", f"{fact}. Correct one.", report.lines[row])
