"""The evaluation as a page."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from mvalign.evaluation import tables
from mvalign.evaluation.contenders import COPY, RESERVED
from mvalign.evaluation.estimates import Row
from mvalign.evaluation.gallery import Example
from mvalign.evaluation.mechanics import FULL
from mvalign.evaluation.tables import Metrics, rounded, span
from mvalign.evaluation.verdict import judges_accuracy, verdicts
from mvalign.reporting import plots
from mvalign.reporting.page import Block, Figures, Heading, Links, Page, Pictures, Plot, Table, Text

Examples = Mapping[str, Mapping[str, list[Example]]]

SCORES = (
    "The editor is told both states. An edit has landed when it removes three quarters of the squared error on the "
    "pixels that should change; clean is the share of those within 16 of the truth; kept is the share of the other "
    "pixels that come back bit for bit; a flawless edit has no pixel off by more than 8. Detail is 1 where the "
    "fine structure of the changed region is the truth's, and 0 for a blur. The baselines apply what the training "
    "pairs with a like intervention did: on average, as a difference or a ratio, or in the nearest picture."
)
MODES = (
    "Read: the target state is given. End to end: only the intervention is, as users edit. Chance caps that mode: "
    "the true outcome is the likeliest one in {:.1%} of the edits, and the oracle always draws the likeliest."
)
AXIOMS = (
    "Composition is the mean absolute error, out of 255, after an edit that asks for no change, and reversibility "
    "after an edit and its undoing. Effectiveness is the share of edits in which a judge sees what was set."
)
INTERVENTIONS = (
    "Every edit is judged on every variable, against the counterfactual state. A star marks a variable that is no "
    "effect of the one that was set, and so must not move. The last column is the judge's own error."
)
COMPOSITION = (
    "The first {:,} pictures, redrawn with no change and no mask, once and ten times over: the mean absolute error, "
    "out of 255."
)
REALISM = (
    "Lower is better in both. Realism is the Fréchet distance to {:,} real pictures, and cannot be compared with a "
    "published FID. Minimality is the share of real pictures with the values that were set which lie nearer to the "
    "factual picture than its edit does. Copying shows what untouched pictures score."
)
MECHANICS = (
    "The editor is told the intervention and none of its effects, and the judge reads the effects that it drew. KL is "
    "from the rules' distribution of each statement's outcome to the drawn one. Obeyed covers the statements that say "
    "always or never. The truth's row shows what the judge's errors and chance cost."
)


def page(metrics: Metrics, rows: Mapping[str, list[Row]], examples: Examples, paper: bool) -> Page:
    pictures, worst = _examples(examples)
    blocks = [
        *(Text(warning, "warning") for warning in metrics["warnings"]),  # They may overturn the verdict.
        *(Text(verdict, "lead") for verdict in verdicts(metrics)),
        *_key_figures(metrics),
        *([Links("The worst edits", worst)] if worst else []),
        *_scores(metrics, rows),
        *pictures,
        *_axioms(metrics),
        *_mechanics(metrics),
        *_table4(metrics, paper),
        *_variables(metrics),
        *_instructions(metrics),
        *_rest(metrics),
    ]
    kept = [block for block in blocks if not isinstance(block, Table) or block.rows]
    return Page(f"Evaluation of {_title(metrics)}", kept, tables.subject(metrics))


def _title(metrics: Metrics) -> str:
    names = (metrics["settings"].get(name, {}).get("model", name) for name in metrics["scores"] if name != COPY)
    return " and ".join(dict.fromkeys(names))


def _key_figures(metrics: Metrics) -> Iterator[Block]:
    name, first = next(iter(metrics["scores"].items()))
    figures = {}
    for key in "psnr", "landed", "clean", "kept":
        if first[key] is None:
            continue
        remark = f"{name}, {span(key, metrics['intervals'][name][key])}"
        if key == "psnr":
            median, copied = metrics["medians"][name][key], metrics["scores"][COPY][key]
            remark += f"; median {rounded(key, median):g}; copying gives {rounded(key, copied):g}"
        figures[tables.title(key)] = rounded(key, first[key]), remark
    if figures:
        yield Figures(figures)


def _scores(metrics: Metrics, rows: Mapping[str, list[Row]]) -> Iterator[Block]:
    if not (table := tables.against_truth(metrics)).rows:
        return
    yield from (Heading("Against the truth"), Text(SCORES, "note"), table, tables.intervals(metrics))
    if metrics["scores"][COPY]["psnr"] is not None:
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


def _examples(examples: Examples) -> tuple[list[Block], list[tuple[str, Block]]]:
    """Their blocks, and links to those of the worst."""
    blocks: list[Block] = []
    worst = []
    for name, kinds in examples.items():
        if any(kinds.values()):
            blocks.append(Heading(f"Edits by {name}"))
        for kind, chosen in kinds.items():
            for place, example in enumerate(chosen, 1):
                blocks.append(_pictures(f"{kind} {place}: {name}", example))
                if kind == "Worst":
                    worst.append((f"{name}, {example.psnr:.1f} dB: {_short(example.label)}", blocks[-1]))
    return blocks, worst


def _pictures(title: str, example: Example) -> Pictures:
    psnr = "" if example.psnr is None else f", {example.psnr:.1f} dB"
    captions = {
        "factual": f"factual\n{_short(example.contrast)}",
        "edit": f"edit{psnr}\n{_short(example.label)}",
        "truth": f"truth\n{_short(example.caption)}".strip(),
    }
    return Pictures(title, [(captions.get(role, role), picture) for role, picture in example.pictures.items()])


def _short(caption: str | None, most: int = 90) -> str:
    return f"{caption[:most]}\N{HORIZONTAL ELLIPSIS}" if caption and len(caption) > most else caption or ""


def _axioms(metrics: Metrics) -> Iterator[Block]:
    yield from (Heading("Without the truth"), Text(AXIOMS, "note"), tables.axioms(metrics))
    if metrics["judge"]:
        yield Text(judges_accuracy(metrics), "note")
    if metrics["interventions"]:
        yield from (tables.interventions(metrics, name) for name in metrics["interventions"] if name not in RESERVED)
        yield Text(INTERVENTIONS, "note")
    if found := metrics["composition"]:
        yield from (tables.composition(metrics), Text(COMPOSITION.format(found["edits"]), "note"))
    if found := metrics["realism"]:
        yield from (tables.realism(metrics), Text(REALISM.format(found["real_pictures"]), "note"))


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


def _instructions(metrics: Metrics) -> Iterator[Block]:
    listed = [tables.by_instruction(metrics, name) for name in metrics["by_instruction"] if name != COPY]
    if any(table.rows for table in listed):
        yield Heading("By instruction")
        yield from listed


def _rest(metrics: Metrics) -> Iterator[Block]:
    if metrics["settings"] or metrics["not_computed"]:
        yield Heading("About this evaluation")
    keys = ("model", "steps", "guidance", "raw")
    settings = [[name, *(found[key] for key in keys)] for name, found in metrics["settings"].items()]
    yield Table("Settings", ["Editor", *map(str.capitalize, keys)], settings)
    yield Table("Not computed", ["What", "Why"], list(metrics["not_computed"].items()))
