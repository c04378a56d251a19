"""From rows of single edits to the contents of `metrics.json`."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from typing import Any

from mvalign.evaluation import estimates, truth
from mvalign.evaluation.cases import Cases
from mvalign.evaluation.caveats import Caveats
from mvalign.evaluation.contenders import COPY, ORACLE, TRUTH, VAE
from mvalign.evaluation.estimates import Row
from mvalign.evaluation.scoring import AXIOMS, END_TO_END, MODES, Accuracy, Scoring
from mvalign.evaluation.table4 import METRICS, Table4

FORMAT = 1
TOLD = (*truth.SCORES, "ssim", *AXIOMS)
SEVERAL = "(several)"


def _section(rows: Mapping[str, list[Row]], keys: Iterable[str], prefix: str = "") -> dict[str, Any]:
    scores, intervals = {}, {}
    for name, listed in rows.items():
        scores[name], intervals[name] = estimates.summarised(listed, keys, prefix)
    return {"scores": scores, "intervals": intervals}


def scores(scoring: Scoring, cases: Cases, caveats: Caveats) -> dict[str, Any]:
    told = _section({name: rows for name, rows in scoring.rows.items() if name != ORACLE}, TOLD)
    references = {name: told["scores"].pop(name) for name in (TRUTH, VAE) if name in told["scores"]}
    _explain_gaps(scoring, cases, caveats)
    return {
        **told,
        "references": references,
        "modes": _modes(scoring, caveats) if cases.paired and scoring.readers else {},
        "by_variable": {name: _by_variable(scoring.rows[name]) for name in told["scores"]},
        "readers": {editor.name: _accuracy(accuracy) for editor, accuracy in scoring.readers.items()},
        "judge": {"steps": scoring.judge.steps, **_accuracy(scoring.judged)} if scoring.judge else {},
    }


def _explain_gaps(scoring: Scoring, cases: Cases, caveats: Caveats) -> None:
    if not cases.paired:
        reason = "The data has no pairs. Each picture was asked for a change of one variable, with no truth to compare."
        caveats.not_computed["Scores against the truth"] = reason
    elif not any(row["changed"] for row in scoring.rows[COPY]):
        caveats.not_computed["Scores but kept"] = "Nothing visible changes in any of these contrasts."
    elif all(row["kept"] is None for row in scoring.rows[COPY]):
        caveats.not_computed["Kept"] = "Every pixel changes in every one of these contrasts."
    if cases.tolerance:
        caveats.warn(f"The pictures are lossy, so pixels within {cases.tolerance} of each other count as equal.")
    if min(cases.size) < 11:
        caveats.not_computed["SSIM"] = "The pictures are smaller than its window of 11 pixels."
    for editor in cases.editors:
        if editor not in scoring.readers:
            caveats.not_computed[f"Read and end to end, for {editor.name}"] = "The model has no reader."
    for contender in scoring.contenders:
        if not contender.draw and contender.name not in (TRUTH, VAE):
            reason = "They ask for further edits, which a folder cannot make. A function can."
            caveats.not_computed[f"Composition and reversibility of {contender.name}"] = reason


def _modes(scoring: Scoring, caveats: Caveats) -> dict[str, Any]:
    rows = {c.name: scoring.rows[c.name] for c in scoring.contenders if c.editor in scoring.readers}
    modes = {mode: dict(rows) for mode in MODES}
    if scoring.render or all(scoring.likeliest):
        modes[END_TO_END][ORACLE] = scoring.rows[ORACLE]
    else:
        reason = "Some likeliest counterfactuals are not in the data, and nothing draws them."
        caveats.not_computed["The oracle"] = reason
    found = {mode: _section(listed, truth.SCORES, f"{mode}_") for mode, listed in modes.items()}
    found[END_TO_END]["likeliest_is_true"] = sum(scoring.likeliest) / len(scoring.likeliest)
    return found


def _by_variable(rows: list[Row]) -> dict[str, Any]:
    """Edits with a visible change, by the variable that they set."""
    groups = defaultdict(list)
    for row in rows:
        if row["do"] and row.get("changed") != 0:
            groups[next(iter(row["do"])) if len(row["do"]) == 1 else SEVERAL].append(row)
    found: dict[str, Any] = {}
    for name, group in sorted(groups.items()):
        found[name] = {"edits": len(group)}
        for key in *truth.SCORES, "effectiveness":
            found[name][key] = estimates.mean(group, key)
    return found


def _accuracy(accuracy: Accuracy) -> dict[str, Any]:
    shares = accuracy.shares()
    return {"pictures": accuracy.pictures, "accuracy": sum(shares.values()) / len(shares), "by_variable": shares}


def table4(table: Table4) -> dict[str, Any]:
    return {
        **_section(table.rows, METRICS),
        "edits": len(table.rows[COPY]),
        "settings": {name: asdict(settings) for name, (_, settings) in table.inverters.items()},
        "clip": table.clip.name if table.clip else None,
        "dino": table.dino.name if table.dino else None,
    }


def data(scoring: Scoring, cases: Cases) -> dict[str, Any]:
    rows = scoring.rows[COPY]
    return {
        "name": cases.name,
        "fingerprint": cases.source.fingerprint,
        "size": list(cases.size),
        "contrasts": len({row["contrast"] for row in rows}),
        "edits": len(rows),
        "invisible": sum(row.get("changed") == 0 for row in rows),
        "tolerance": cases.tolerance,
        "trained_on": {editor.name: cases.leaks[editor] for editor in cases.editors},
    }
