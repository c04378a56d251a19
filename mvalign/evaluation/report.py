"""The evaluation as a page."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from mvalign.evaluation import tables
from mvalign.evaluation.contenders import COPY
from mvalign.evaluation.estimates import Row
from mvalign.evaluation.gallery import Example
from mvalign.evaluation.mechanics import FULL
from mvalign.evaluation.tables import Metrics, rounded, span
from mvalign.reporting import plots
from mvalign.reporting.page import Block, Figures, Heading, Page, Pictures, Plot, Table, Text

Examples = Mapping[str, Mapping[str, list[Example]]]

SCORES = (
    "The editor is told both states. An edit has landed when it removes three quarters of the squared error on the "
    "pixels that should change; clean is the share of those within 16 of the truth; kept is the share of the other "
    "pixels that come back bit for bit; a flawless edit has no pixel off by more than 8."
)
MODES = (
    "Read: the target state is given. End to end: only the intervention is, as users edit. Chance caps that mode: "
    "the true outcome is the likeliest one in {:.1%} of the edits, and the oracle always draws the likeliest."
)
AXIOMS = (
    "Composition is the mean absolute error, out of 255, after an edit that asks for no change, and reversibility "
    "after an edit and its undoing. Effectiveness is the share of edits in which a judge sees what was set."
)
MECHANICS = (
    "The editor is told the intervention and none of its effects, and the judge reads the effects that it drew. KL is "
    "from the rules' distribution of each statement's outcome to the drawn one. Obeyed covers the statements that say "
    "always or never. The truth's row shows what the judge's errors and chance cost."
)


def page(metrics: Metrics, rows: Mapping[str, list[Row]], examples: Examples, paper: bool) -> Page:
    blocks = [
        *(Text(warning, "warning") for warning in metrics["warnings"]),
        *_scores(metrics, rows),
        *_examples(examples),
        *_axioms(metrics),
        *_mechanics(metrics),
        *_table4(metrics, paper),
        *_variables(metrics),
        *_rest(metrics),
    ]
    kept = [block for block in blocks if not isinstance(block, Table) or block.rows]
    return Page(f"Evaluation of {_title(metrics)}", kept, tables.subject(metrics))


def _title(metrics: Metrics) -> str:
    names = (metrics["settings"].get(name, {}).get("model", name) for name in metrics["scores"] if name != COPY)
    return " and ".join(dict.fromkeys(names))


def _scores(metrics: Metrics, rows: Mapping[str, list[Row]]) -> Iterator[Block]:
    if not (table := tables.against_truth(metrics)).rows:
        return
    name, first = next(iter(metrics["scores"].items()))
    keys = [key for key in ("psnr", "landed", "clean", "kept") if first[key] is not None]
    remarks = {key: f"{name}, {span(key, metrics['intervals'][name][key])}" for key in keys}
    if "psnr" in keys:
        remarks["psnr"] += f"; copying gives {rounded('psnr', metrics['scores'][COPY]['psnr']):g}"
    yield Figures({tables.title(key): (rounded(key, first[key]), remarks[key]) for key in keys})
    yield from (Heading("Against the truth"), Text(SCORES, "note"), table, tables.intervals(metrics))
    if "psnr" in keys:
        yield Plot("How good is each edit?", lambda axes: _plot_psnrs(axes, {n: rows[n] for n in metrics["scores"]}))
    if metrics["modes"]:
        yield from (
            tables.modes(metrics),
            Text(MODES.format(metrics["modes"]["end_to_end"]["likeliest_is_true"]), "note"),
        )


def _plot_psnrs(axes: Any, rows: Mapping[str, list[Row]]) -> None:
    lines = []
    for name, listed in rows.items():
        psnrs = np.sort([row["psnr"] for row in listed if row.get("psnr") is not None])
        style = {"color": plots.GREY, "linestyle": "--"} if name == COPY else {}
        lines += axes.step([psnrs[0], *psnrs], np.linspace(100, 0, len(psnrs) + 1), where="post", **style)
    axes.set(xlabel="PSNR against the truth, dB (capped at 60)", ylabel="Edits that do better, %", ylim=(-2, 102))
    axes.legend(lines, list(rows))


def _examples(examples: Examples) -> Iterator[Block]:
    for name, kinds in examples.items():
        if any(kinds.values()):
            yield Heading(f"Edits by {name}")
        for kind, chosen in kinds.items():
            for place, example in enumerate(chosen, 1):
                psnr = "" if example.psnr is None else f", {example.psnr:.1f} dB"
                captions = {
                    "factual": f"factual\n{_short(example.contrast)}",
                    "edit": f"edit{psnr}\n{_short(example.label)}",
                    "truth": f"truth\n{_short(example.caption)}".strip(),
                }
                pictures = [(captions.get(role, role), picture) for role, picture in example.pictures.items()]
                yield Pictures(f"{kind} {place}: {name}", pictures)


def _short(caption: str | None, most: int = 90) -> str:
    return f"{caption[:most]}\N{HORIZONTAL ELLIPSIS}" if caption and len(caption) > most else caption or ""


def _axioms(metrics: Metrics) -> Iterator[Block]:
    yield from (Heading("Without the truth"), Text(AXIOMS, "note"), tables.axioms(metrics))
    if judge := metrics["judge"]:
        name, least = min(judge["by_variable"].items(), key=lambda entry: entry[1])
        yield Text(
            f"On {judge['pictures']:,} true pictures the judge reads {judge['accuracy']:.1%} of the values right. "
            f"It is worst at {name}, with {least:.1%}.",
            "note",
        )


def _mechanics(metrics: Metrics) -> Iterator[Block]:
    if found := metrics["mechanics"]:
        yield from (Heading("Did it learn the mechanics?"), Text(MECHANICS, "note"), tables.mechanics(metrics))
        yield Plot("Outcomes as drawn, against the rules", lambda axes: _plot_statements(axes, found))
        yield from (tables.by_mechanic(metrics), tables.statements(metrics))


def _plot_statements(axes: Any, mechanics: Metrics) -> None:
    rules = [100 * about["probability"] for about in mechanics["statements"].values()]
    axes.plot([0, 100], [0, 100], color=plots.GREY, linewidth=0.8)
    marks = []
    for name, tasks in mechanics["editors"].items():
        shown = [100 * found["shown"] for found in tasks[FULL]["statements"].values()]
        style = {"color": plots.GREY, "marker": "x"} if name == COPY else {}
        marks.append(axes.scatter(rules, shown, s=26, alpha=0.7, **style))
    axes.set(xlabel="Chance of a statement's outcome, %", ylabel="Edits that show it, %")
    axes.legend(marks, list(mechanics["editors"]))


def _table4(metrics: Metrics, paper: bool) -> Iterator[Block]:
    if not (found := metrics["table4"]):
        return
    facts = [f"On the first {found['edits']:,} edits. No row compares an edit with the truth, so copying does well."]
    facts += [
        f"{name} is raw ddim with {settings['steps']} steps and guidance {settings['guidance']:g}."
        for name, settings in found["settings"].items()
    ]
    facts += [f"{title} is {found[key]}." for key, title in (("clip", "CLIP"), ("dino", "DINOv2")) if found[key]]
    facts += ["The paper's values were measured on other art and another model."] * paper
    yield from (Heading("The paper's Table 4"), Text(" ".join(facts), "note"), tables.table4(metrics, paper))


def _variables(metrics: Metrics) -> Iterator[Block]:
    listed = [tables.by_variable(metrics, name) for name in metrics["by_variable"] if name != COPY]
    if any(table.rows for table in listed):
        note = "Few edits make a rough figure. --variable NAME spends a whole evaluation on one variable."
        yield from (Heading("By variable"), Text(note, "note"))
        yield from (*listed, tables.classifiers(metrics))


def _rest(metrics: Metrics) -> Iterator[Block]:
    if metrics["settings"] or metrics["not_computed"]:
        yield Heading("About this evaluation")
    keys = ("model", "steps", "guidance", "raw")
    settings = [[name, *(found[key] for key in keys)] for name, found in metrics["settings"].items()]
    yield Table("Settings", ["Editor", *map(str.capitalize, keys)], settings)
    yield Table("Not computed", ["What", "Why"], list(metrics["not_computed"].items()))
