"""The figures of `metrics.json` as blocks, which the terminal, the page, LaTeX and wandb all show."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from mvalign.causal.node import spelt
from mvalign.errors import counted
from mvalign.evaluation import estimates, over_time, verdict
from mvalign.evaluation.contenders import COPY, RESERVED
from mvalign.evaluation.estimates import Row
from mvalign.evaluation.figures import FIGURES, gap, percent, rounded, span, title
from mvalign.evaluation.gallery import Example, short
from mvalign.evaluation.mechanics import FULL, PARTIAL
from mvalign.evaluation.metrics import AGAINST_TRUTH, Metrics
from mvalign.evaluation.scoring import AXIOMS, CYCLES, END_TO_END
from mvalign.evaluation.table4 import METRICS
from mvalign.evaluation.truth import SCORES
from mvalign.evaluation.verdict import MODE_NAMES, editors
from mvalign.reporting import plots
from mvalign.reporting.page import Block, Figures, Heading, Links, Page, Pictures, Plot, Table, Text

Examples = Mapping[str, Mapping[str, list[Example]]]
Labelled = tuple[Row, Row]
KEY_SCORES = ("psnr", "landed", "flawless", "kept")
TASKS = {FULL: "given", PARTIAL: "read"}
MOST_PRINTED_COLUMNS, MOST_PRINTED_INSTRUCTIONS, MOST_INSTRUCTIONS = 5, 10, 50


def page(metrics: Metrics, rows: estimates.Rows, examples: Examples, paper: bool) -> Page:
    pictures, worst = _examples(examples)
    blocks = [*summary(metrics), *against_truth(metrics)]
    if worst:
        blocks.append(Plot("How good is each edit?", lambda axes: _plot_psnrs(axes, metrics, rows)))
        if "over_time" in metrics:
            blocks.append(Plot("Error against time", lambda axes: _plot_over_time(axes, metrics)))
        blocks.append(Links("The worst edits", worst))
    blocks += [*pictures, *rest(metrics, paper)]
    kept = [block for block in blocks if not isinstance(block, Table) or block.rows]
    # A lone model's rows have only the names of its methods.
    models = {name: name.rpartition(": ")[0] or found["model"] for name, found in metrics["settings"].items()}
    names = dict.fromkeys(models.get(name, name) for name in editors(metrics))
    origin = "mvalign {version}: {command}".format_map(metrics["provenance"])
    return Page(f"Evaluation of {' and '.join(names)}", kept, subject(metrics), origin)


def subject(metrics: Metrics) -> str:
    data = metrics["data"]
    invisible = f"; {data['invisible']:,} with no visible change count for kept alone" if data["invisible"] else ""
    size = "their own sizes" if data["mixed_sizes"] else "{} x {} pixels".format(*data["size"])
    size += f" and {data['frames']:,} frames" if "frames" in data else ""
    return f"{counted(data['edits'], 'edit')} of {data['name']}, at {size}{invisible}."


def summary(metrics: Metrics) -> Iterator[Block]:
    """The key figures of the first editor, and the verdict on each. The warnings may overturn them."""
    yield from (Text(warning, "warning") for warning in metrics["warnings"])
    name = editors(metrics)[0]
    mode = verdict.headline_mode(metrics, name)
    scores, bounds = verdict.section(metrics, mode)["scores"][name], _intervals(metrics, name, mode)
    if scores["psnr"] is not None:
        count, noun = verdict.visible_edits(metrics, name)
        figures = {title(key): (rounded(key, scores[key]), bounds.get(key, "")) for key in KEY_SCORES}
        yield Figures({f"{noun.capitalize()}s": (count, f"{name}, {MODE_NAMES[mode]}"), **figures})
    yield from (Text(paragraph, "lead") for paragraph in verdict.verdicts(metrics))


def _intervals(metrics: Metrics, name: str, mode: str) -> Row:
    """None where the contrasts are too few for them to mean anything."""
    copy = metrics["comparisons"][mode][name][COPY]
    bounds = verdict.section(metrics, mode)["intervals"][name]
    return {key: span(key, bounds[key]) for key in SCORES if copy[key] and copy[key]["interval"]}


def _table(
    name: str, rows: Sequence[Labelled], keys: Sequence[str], note: str = "", printed: int | None = None
) -> Table:
    """A row is its labels by column, and the figures of which `keys` are shown. One with none of them is left out."""
    columns = [*rows[0][0], *map(title, keys)] if rows else []
    kept = ((labels, figures) for labels, figures in rows if any(figures[key] is not None for key in keys))
    lines = [[*labels.values(), *(rounded(key, figures[key]) for key in keys)] for labels, figures in kept]
    return Table(name, columns, lines, note, printed)


def _of_editors(name: str, scores: Mapping[str, Row], keys: Sequence[str], note: str = "") -> Table:
    """Its note says what the figures mean."""
    note = " ".join([*(FIGURES[key].meaning for key in keys), note]).strip()
    return _table(name, [({"Editor": editor}, found) for editor, found in scores.items()], keys, note)


def against_truth(metrics: Metrics) -> Iterator[Block]:
    if "Scores against the truth" in metrics["not_computed"]:
        return
    yield Heading("Against the truth")
    if metrics["modes"]:
        rows = []
        for mode, section in reversed(metrics["modes"].items()):
            rows += [({"Editor": name, "Mode": MODE_NAMES[mode]}, found) for name, found in section["scores"].items()]
        likeliest = percent(metrics["modes"][END_TO_END]["likeliest_is_true"])
        note = "End to end, as users edit, a model has only the picture and the change. Read, it has the target state. "
        note += f"The oracle draws the likeliest outcome, which is the true one in {likeliest} of the edits."
        yield _table("With the state read from the picture", rows, SCORES, note)
    listed = metrics["scores"] | metrics["baselines"].get("scores", {}) | metrics["references"]
    told = {name: scores | {"median": metrics["medians"][name]["psnr"]} for name, scores in listed.items()}
    note = "A baseline applies what the training pairs with a like intervention did."
    yield _of_editors("Told both states", told, ("psnr", "median", *AGAINST_TRUTH[1:]), note)
    yield from _comparisons(metrics)
    if "over_time" in metrics:
        yield _of_editors("Over time, told both states", metrics["over_time"], over_time.SCORES)


def _comparisons(metrics: Metrics) -> Iterator[Block]:
    between, from_baselines, intervals, seeds = (list[Any]() for _ in range(4))
    for mode, compared in metrics["comparisons"].items():
        for place, (name, others) in enumerate(compared.items()):
            label = {"Editor": name, "Mode": MODE_NAMES[mode]}
            if bounds := _intervals(metrics, name, mode):
                intervals.append([*label.values(), *map(bounds.get, SCORES)])
            if len(each := metrics["seeds"][mode][name]) > 1:
                seeds += [(label | {"Seed": seed}, found) for seed, found in enumerate(each)]
            for other, found in list(others.items())[place:]:  # Each pair once.
                if found["psnr"]:
                    row = [*label.values(), other, found["psnr"]["finding"], *(gap(k, found[k]) for k in KEY_SCORES)]
                    (between if other in compared else from_baselines).append(row)
    columns = ["Editor", "Mode", "Against", "In PSNR", *map(title, KEY_SCORES)]
    note = "Paired on the same edits, with 95% intervals over contrasts, not over seeds. More is better in each score."
    yield Table("Differences between the editors", columns, between, note)
    yield Table("Differences from copying and the baselines", columns, from_baselines, note, printed=0)
    yield _table("By seed", seeds, SCORES)
    yield Table("95% intervals", ["Editor", "Mode", *map(title, SCORES)], intervals, printed=0)


def _plot_psnrs(axes: Any, metrics: Metrics, rows: estimates.Rows) -> None:
    lines = []
    for name in metrics["scores"]:
        psnrs = sorted(estimates.values(rows[name], "psnr"))
        style = {"color": plots.GREY, "linestyle": "--"} if name == COPY else {}
        lines += axes.step([psnrs[0], *psnrs], np.linspace(100, 0, len(psnrs) + 1), where="post", **style)
    axes.set(xlabel="PSNR when told, dB (capped at 60)", ylabel="Edits that do better, %", ylim=(-2, 102))
    axes.legend(lines, list(metrics["scores"]))


def _plot_over_time(axes: Any, metrics: Metrics) -> None:
    lines = []
    for name, found in metrics["over_time"].items():
        style = {"color": plots.GREY, "linestyle": "--"} if name == COPY else {}
        decibels = found["psnr_by_frame"]
        lines += axes.plot(np.arange(len(decibels)) / metrics["data"]["fps"], decibels, **style)
    axes.set(xlabel="Seconds", ylabel="PSNR when told, dB (capped at 60)")
    axes.legend(lines, list(metrics["over_time"]))


def _examples(examples: Examples) -> tuple[list[Block], list[tuple[str, Block]]]:
    """Their blocks, and links to those of the worst."""
    blocks: list[Block] = []
    worst = []
    for name, kinds in examples.items():
        if any(kinds.values()):
            blocks.append(Heading(f"Edits by {name}, told both states"))
        for kind, chosen in kinds.items():
            for place, example in enumerate(chosen, 1):
                blocks.append(Pictures(f"{kind} {place}: {name}", example.pictures))
                if kind == "Worst":
                    worst.append((f"{name}, {example.psnr:.1f} dB: {example.label}", blocks[-1]))
    return blocks, worst


def rest(metrics: Metrics, paper: bool) -> Iterator[Block]:
    """What the terminal shows once the judge and Table 4 are done."""
    for name in editors(metrics):
        yield _groups(metrics, name, "variable", printed=0)
        yield _groups(metrics, name, "instruction", MOST_PRINTED_INSTRUCTIONS)
    yield from _without_truth(metrics)
    if metrics["mechanics"]:
        yield from _mechanics(metrics["mechanics"])
    if metrics["table4"]:
        yield from _table4(metrics["table4"], metrics["not_computed"], paper)

    yield Heading("About this evaluation")
    yield Table("Not computed", ["What", "Why"], list(metrics["not_computed"].items()))
    rows = [["The data", metrics["data"]["name"], metrics["provenance"]["data"]]]
    for name, seeds in metrics["provenance"]["editors"].items():
        rows += [[name, seed["source"], seed["digest"]] for seed in seeds]
    yield Table("Digests", ["Of", "From", "Digest"], rows, printed=0)
    rows = [[name, one["steps"], one["guidance"], one["raw"]] for name, one in metrics["settings"].items()]
    yield Table("Settings", ["Editor", "Steps", "Guidance", "Raw"], rows, printed=0)


def _groups(metrics: Metrics, editor: str, kind: str, printed: int) -> Table:
    groups, rows = metrics[f"by_{kind}"], []
    for name, found in groups[editor].items():
        copy = rounded("psnr", groups[COPY][name]["psnr"])
        rows.append(({kind.capitalize(): short(name), "Edits": found["edits"], "PSNR of copy": copy}, found))
    if kind == "instruction" and len(rows) > MOST_INSTRUCTIONS:
        editor += f", the {MOST_INSTRUCTIONS} commonest of {len(rows):,}"
        del rows[MOST_INSTRUCTIONS:]
    note = "Told both states. Few edits make a rough figure."
    return _table(f"By {kind}: {editor}", rows, (*KEY_SCORES, "effectiveness"), note, printed)


def _without_truth(metrics: Metrics) -> Iterator[Block]:
    yield Heading("Without the truth")
    yield _of_editors("Axioms", metrics["scores"] | metrics["references"], AXIOMS)
    if found := metrics["composition"]:
        scores = {name: found["scores"][name] for name in found["scores"] if name != COPY}
        yield _of_editors(f"Unmasked composition, on {counted(found['edits'], 'picture')}", scores, list(CYCLES))
    if found := metrics["realism"]:
        note = f"Both go by {found['real_pictures']:,} real pictures, and lower is better. Compare with copying."
        yield _of_editors(f"In {found['features']} features", found["scores"], ("realism", "minimality"), note)
    yield from (_interventions(metrics, name) for name in metrics["interventions"] if name not in RESERVED)

    classifiers = {f"Reader of {name}, %": found["by_variable"] for name, found in metrics["readers"].items()}
    if metrics["judge"]:
        classifiers["Judge, %"] = metrics["judge"]["by_variable"]
    if classifiers:
        names = dict.fromkeys(name for shares in classifiers.values() for name in shares)
        rows = [[name, *(rounded("share", shares.get(name)) for shares in classifiers.values())] for name in names]
        yield Text(" ".join(verdict.accuracies(metrics)))
        yield Table("Accuracy by variable", ["Variable", *classifiers], rows, printed=0)


def _interventions(metrics: Metrics, editor: str) -> Table:
    """Each variable against what was set."""
    groups, judge, rows = metrics["interventions"][editor], metrics["judge"], []
    for name in judge["by_variable"]:
        if name in judge["mae"]:
            row = [f"{name}, MAE", *(spelt(float(f"{one['mae'][name]:.3g}")) for one in (*groups.values(), judge))]
        else:
            shares = [*(one["accuracy"][name] for one in groups.values()), judge["by_variable"][name]]
            row = [f"{name}, % right", *(str(rounded("share", share)) for share in shares)]
        for column, found in enumerate(groups.values(), 1):
            if name in found["must_not_move"]:
                row[column] += " *"
        rows.append(row)
    columns = ["Variable", *(f"do({name.strip('()')})" for name in groups), "True pictures"]
    printed = 0 if len(groups) > MOST_PRINTED_COLUMNS else None
    note = "Each edit is judged on each variable, against the counterfactual state. The last column tests the judge."
    return Table(f"What the judge sees: {editor} (* is no effect, and must not move)", columns, rows, note, printed)


def _mechanics(mechanics: Metrics) -> Iterator[Block]:
    statements, rows, tasks = mechanics["statements"], [], {}
    for name, found in mechanics["editors"].items():
        for task, one in found.items():
            kl, obeyed = ([rounded(key, one[key]), span(key, one["intervals"].get(key))] for key in ("kl", "obeyed"))
            rows.append([name, TASKS[task], *kl, *obeyed])
            tasks[f"{name}, state {TASKS[task]}"] = one["mechanics"]
    yield Heading("Did it learn the mechanics?")
    note = "An editor is told no effect of the intervention, and the judge reads those that it drew. The truth's row "
    note += f"shows what the judge's errors and chance cost. {FIGURES['kl'].meaning} {FIGURES['obeyed'].meaning}"
    yield Table("Mechanics", ["Editor", "State", title("kl"), "KL interval", title("obeyed"), "Interval"], rows, note)

    shown = {name: found[FULL]["statements"] for name, found in mechanics["editors"].items()}
    yield Plot("Outcomes as drawn, against the rules", lambda axes: _plot_statements(axes, statements, shown))
    names = dict.fromkeys(about["mechanic"] for about in statements.values())
    rows = [[name, *(rounded("kl", found[name]["kl"]) for found in tasks.values())] for name in names]
    yield Table("KL by mechanic", ["Mechanic", *tasks], rows, printed=0)

    rows = []
    for name, about in statements.items():
        shares = [about["probability"], *(found[name]["shown"] for found in shown.values())]
        cells = (rounded("share", share) for share in shares)
        rows.append([f"{name}: {about['text']}", about["claim"], about["edits"], *cells])
    columns = ["Statement", "Claim", "Edits", "The rules, %", *(f"{name}, %" for name in shown)]
    yield Table("Edits that show each statement's outcome", columns, rows, printed=0)


def _plot_statements(axes: Any, statements: Metrics, shown: Metrics) -> None:
    rules = [100 * about["probability"] for about in statements.values()]
    axes.plot([0, 100], [0, 100], color=plots.GREY, linewidth=0.8)
    marks = []
    for name, found in shown.items():
        style = {"color": plots.GREY, "marker": "x"} if name == COPY else {}
        marks.append(axes.scatter(rules, [100 * one["shown"] for one in found.values()], s=26, alpha=0.7, **style))
    axes.set(xlabel="Chance of a statement's outcome, %", ylabel="Edits that show it, %")
    axes.legend(marks, list(shown))


def _table4(table: Metrics, not_computed: Mapping[str, str], paper: bool) -> Iterator[Block]:
    facts = ["No row compares an edit with the truth, so copying does well."]
    for name, settings in table["settings"].items():
        facts.append(f"{name} is raw ddim with {settings['steps']} steps and guidance {settings['guidance']:g}.")
    facts += [f"{name} is {table[key]}." for key, name in (("clip", "CLIP"), ("dino", "DINOv2")) if table[key]]
    rows = []
    for key, metric in METRICS.items():
        cells = ["not computed" if metric.needs in not_computed else one[key] for one in table["scores"].values()]
        rows.append([metric.title, *cells, metric.published])
    columns = ["Metric", *table["scores"], "Paper, on other art"]
    if not paper:
        columns, *rows = (row[:-1] for row in (columns, *rows))
    yield Heading("The paper's Table 4")
    yield Table("Table 4", columns, rows, " ".join(facts))
    yield Text(f"Table 4 covers the first {counted(table['edits'], 'edit')}; --sample takes more.")
