"""The figures of `metrics.json` as tables, for the terminal, the page and wandb alike."""

from collections.abc import Mapping
from typing import Any

from mvalign.causal.node import spelt
from mvalign.errors import counted
from mvalign.evaluation.composition import CYCLES
from mvalign.evaluation.contenders import COPY
from mvalign.evaluation.mechanics import FULL, PARTIAL
from mvalign.evaluation.scoring import AXIOMS, END_TO_END, READ
from mvalign.evaluation.table4 import METRICS
from mvalign.evaluation.truth import SCORES
from mvalign.reporting.page import Table

Metrics = Mapping[str, Any]
SHARES = {"landed", "clean", "kept", "flawless", "effectiveness", "obeyed", "shown", "accuracy", "probability"}
TITLES = {"psnr": "PSNR, dB", "median_psnr": "Median PSNR, dB", "ssim": "SSIM", "kl": "KL, nats"}
TITLES |= {"once": "1 cycle", "ten_times": "10 cycles", "realism": "Realism (Fréchet distance)"}
WORDS = {READ: "read", END_TO_END: "end to end", FULL: "given", PARTIAL: "read"}
NOT_COMPUTED = "not computed"


def title(key: str) -> str:
    return TITLES.get(key, key.capitalize()) + ", %" * (key in SHARES)


def rounded(key: str, value: float | None) -> float | None:
    """Shares become percentages. One that falls short of 100, however slightly, never rounds up to it."""
    if value is None:
        return None
    if key in SHARES:
        digits = 2 if key == "kept" else 1
        return round(min(100 * value, 100 - 10**-digits) if value < 1 - 1e-12 else 100 * value, digits)
    return round(value, 2 if "psnr" in key else 4)


def span(key: str, bounds: list[float] | None) -> str | None:
    return "{:.4g} to {:.4g}".format(*(rounded(key, bound) for bound in bounds)) if bounds else None


def _of_editors(name: str, scores: Mapping[str, Any], keys: tuple[str, ...]) -> Table:
    rows = [[editor, *(rounded(key, found[key]) for key in keys)] for editor, found in scores.items()]
    return Table(name, ["Editor", *map(title, keys)], [row for row in rows if any(c is not None for c in row[1:])])


def against_truth(metrics: Metrics) -> Table:
    listed = metrics["scores"] | metrics["baselines"].get("scores", {}) | metrics["references"]
    scores = {name: found | {"median_psnr": metrics["medians"][name]["psnr"]} for name, found in listed.items()}
    _, *shares = SCORES
    return _of_editors("Against the truth", scores, ("psnr", "median_psnr", *shares, "ssim", "detail"))


def axioms(metrics: Metrics) -> Table:
    return _of_editors("Axioms", metrics["scores"] | metrics["references"], AXIOMS)


def intervals(metrics: Metrics) -> Table:
    keys = ("psnr", "landed", "clean", "kept", "effectiveness")
    rows = [[name, *(span(key, found.get(key)) for key in keys)] for name, found in metrics["intervals"].items()]
    return Table("95% intervals", ["Editor", *map(title, keys)], rows)


def modes(metrics: Metrics) -> Table:
    rows = [
        [name, WORDS[mode], *(rounded(key, found[key]) for key in SCORES)]
        for mode, section in metrics["modes"].items()
        for name, found in section["scores"].items()
    ]
    return Table("With the state read from the picture", ["Editor", "Mode", *map(title, SCORES)], rows)


def by_variable(metrics: Metrics, editor: str) -> Table:
    keys, copy = ("psnr", "landed", "kept", "effectiveness"), metrics["by_variable"]["copy"]
    rows = [
        [name, found["edits"], rounded("psnr", copy[name]["psnr"]), *(rounded(key, found[key]) for key in keys)]
        for name, found in metrics["by_variable"][editor].items()
    ]
    return Table(f"By variable: {editor}", ["Variable", "Edits", "PSNR of copy", *map(title, keys)], rows)


def by_instruction(metrics: Metrics, editor: str, most: int = 50) -> Table:
    """The `most` commonest."""
    keys, copy, rows = ("psnr", "landed", "kept"), metrics["by_instruction"][COPY], []
    for text, found in list(metrics["by_instruction"][editor].items())[:most]:
        name = text if len(text) <= 60 else f"{text[:57]}..."
        rows.append([name, found["edits"], rounded("psnr", copy[text]["psnr"]), *(rounded(k, found[k]) for k in keys)])
    part = f", the {most} commonest of {len(copy):,}" if len(copy) > most else ""
    return Table(f"By instruction: {editor}{part}", ["Instruction", "Edits", "PSNR of copy", *map(title, keys)], rows)


def classifiers(metrics: Metrics) -> Table:
    columns = {f"Reader of {name}, %": found for name, found in metrics["readers"].items()}
    columns |= {"Judge, %": metrics["judge"]} if metrics["judge"] else {}
    names = dict.fromkeys(name for found in columns.values() for name in found["by_variable"])
    rows = [[n, *(rounded("accuracy", found["by_variable"].get(n)) for found in columns.values())] for n in names]
    return Table("Accuracy by variable", ["Variable", *columns], rows)


def interventions(metrics: Metrics, editor: str) -> Table:
    """Each variable against what was set. A star marks one that must not move."""
    groups, rows = metrics["interventions"][editor], []
    for name in metrics["judge"]["by_variable"]:
        key = "mae" if name in metrics["judge"]["mae"] else "accuracy"
        cells = []
        for found in groups.values():
            cells.append(_judged(key, found[key][name]) + (" *" if name in found["must_not_move"] else "  "))
        floor = metrics["judge"]["mae" if key == "mae" else "by_variable"][name]
        rows.append([f"{name}, {'MAE' if key == 'mae' else '% right'}", *cells, _judged(key, floor)])
    columns = ["Variable", *(f"do({name.strip('()')})" for name in groups), "True pictures"]
    return Table(f"What the judge sees: {editor}", columns, rows)


def _judged(key: str, value: float) -> str:
    return spelt(float(f"{value:.3g}")) if key == "mae" else f"{rounded(key, value):.1f}"


def composition(metrics: Metrics) -> Table:
    scores = {name: found for name, found in metrics["composition"].get("scores", {}).items() if name != COPY}
    return _of_editors("Unmasked composition", scores, tuple(CYCLES))


def realism(metrics: Metrics) -> Table:
    found = metrics["realism"]
    return _of_editors(f"In {found.get('features')} features", found.get("scores", {}), ("realism", "minimality"))


def _tasks(metrics: Metrics) -> list[tuple[str, str, Any]]:
    editors = metrics["mechanics"].get("editors", {})
    return [(name, WORDS[task], found) for name, tasks in editors.items() for task, found in tasks.items()]


def mechanics(metrics: Metrics) -> Table:
    rows = []
    for name, task, found in _tasks(metrics):
        cells = ((rounded(key, found[key]), span(key, found["intervals"].get(key))) for key in ("kl", "obeyed"))
        rows.append([name, task, *(cell for pair in cells for cell in pair)])
    return Table("Mechanics", ["Editor", "State", title("kl"), "KL interval", title("obeyed"), "Interval"], rows)


def by_mechanic(metrics: Metrics) -> Table:
    tasks = _tasks(metrics)
    names = tasks[0][2]["mechanics"] if tasks else {}
    rows = [[name, *(rounded("kl", found["mechanics"][name]["kl"]) for *_, found in tasks)] for name in names]
    return Table("KL by mechanic", ["Mechanic", *(f"{name}, state {task}" for name, task, _ in tasks)], rows)


def statements(metrics: Metrics) -> Table:
    """The share of edits that show the outcome: `always` wants all, `never` none, `possibly` the rules' share."""
    editors = {name: tasks[FULL] for name, tasks in metrics["mechanics"].get("editors", {}).items()}
    rows = [
        [f"{name}: {about['text']}", about["claim"], about["edits"], rounded("shown", about["probability"])]
        + [rounded("shown", found["statements"][name]["shown"]) for found in editors.values()]
        for name, about in metrics["mechanics"].get("statements", {}).items()
    ]
    columns = ["Statement", "Claim", "Edits", "The rules, %", *(f"{name}, %" for name in editors)]
    return Table("Edits that show each statement's outcome", columns, rows)


def table4(metrics: Metrics, paper: bool) -> Table:
    scores, rows = metrics["table4"].get("scores", {}), []
    for key, metric in METRICS.items() if scores else ():
        missing = metric.needs in metrics["not_computed"]
        cells = [NOT_COMPUTED if missing else rounded(key, found[key]) for found in scores.values()]
        rows.append([metric.title, *cells, *[metric.published] * paper])
    return Table("Table 4", ["Metric", *scores, *["Paper, on other art"] * paper], rows)


def subject(metrics: Metrics) -> str:
    data = metrics["data"]
    edits = counted(data["edits"], "edit")
    invisible = f"; {data['invisible']:,} with no visible change count for kept alone" if data["invisible"] else ""
    size = "their own sizes" if data.get("mixed_sizes") else "{} x {} pixels".format(*data["size"])
    return f"{edits} of {data['name']}, at {size}{invisible}."
