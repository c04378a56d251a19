"""From rows of single edits to the contents of `metrics.json`."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from typing import Any

from mvalign.causal import CausalModel
from mvalign.evaluation import estimates, truth
from mvalign.evaluation.cases import Cases
from mvalign.evaluation.caveats import Caveats
from mvalign.evaluation.composition import CYCLES, Cycles
from mvalign.evaluation.contenders import COPY, ORACLE, TRUTH, VAE
from mvalign.evaluation.effectiveness import SEVERAL, Accuracy, group_of
from mvalign.evaluation.estimates import Row
from mvalign.evaluation.judge import Judge
from mvalign.evaluation.scoring import AXIOMS, END_TO_END, MODES, Scoring
from mvalign.evaluation.table4 import METRICS, Table4
from mvalign.evaluation.users_judge import UsersJudge

FORMAT = 1
TOLD = (*truth.SCORES, "ssim", *AXIOMS, "detail")


def _section(rows: Mapping[str, list[Row]], keys: Iterable[str], prefix: str = "") -> dict[str, Any]:
    scores, intervals = {}, {}
    for name, listed in rows.items():
        scores[name], intervals[name] = estimates.summarised(listed, keys, prefix)
    return {"scores": scores, "intervals": intervals}


def scores(scoring: Scoring, cases: Cases, caveats: Caveats) -> dict[str, Any]:
    """All that the rows hold so far."""
    told = _section({name: rows for name, rows in scoring.rows.items() if name != ORACLE}, TOLD)
    references = {name: told["scores"].pop(name) for name in (TRUTH, VAE) if name in told["scores"]}
    medians = scoring.baseline_rows | {name: scoring.rows[name] for name in told["intervals"]}
    baselines = {}
    if scoring.baselines:
        baselines = _section(scoring.baseline_rows, (*truth.SCORES, "ssim", "detail"))
        baselines["pairs"] = scoring.baselines.count
    _explain_gaps(scoring, cases, caveats)
    return {
        **told,
        "references": references,
        "baselines": baselines,
        "medians": {name: {"psnr": estimates.median(rows, "psnr")} for name, rows in medians.items()},
        "modes": _modes(scoring, caveats) if cases.paired and scoring.readers else {},
        "by_variable": {name: _by_variable(scoring.rows[name]) for name in told["scores"]},
        "by_instruction": {name: _by_instruction(scoring.rows[name]) for name in told["scores"]},
        "readers": {editor.name: _accuracy(accuracy) for editor, accuracy in scoring.readers.items()},
        "data": _data(scoring, cases),
    }


def judge(judge: Judge | UsersJudge, accuracy: Accuracy) -> dict[str, Any]:
    whose = {"function": judge.name} if isinstance(judge, UsersJudge) else {}
    return {"steps": judge.steps, **whose, **_accuracy(accuracy)}


def interventions(found: Mapping[str, Mapping[str, Accuracy]], causal: CausalModel) -> dict[str, Any]:
    """Editor -> the variable that was set -> what the judge sees of each variable, and those that must not move."""
    tables: dict[str, Any] = defaultdict(dict)
    for editor, groups in found.items():
        for name in filter(groups.__contains__, [*causal.names, SEVERAL]):
            errors, shares = groups[name].errors(), groups[name].shares()
            moving = set(shares) if name == SEVERAL else {name, *causal.descendants([name])}
            tables[editor][name] = {
                "edits": groups[name].pictures,
                "accuracy": {variable: share for variable, share in shares.items() if variable not in errors},
                "mae": errors,
                "must_not_move": [variable for variable in shares if variable not in moving],
            }
    return dict(tables)


def composition(cycles: Cycles) -> dict[str, Any]:
    return {**_section(cycles.rows, CYCLES), "edits": len(cycles.rows[COPY])}


def _explain_gaps(scoring: Scoring, cases: Cases, caveats: Caveats) -> None:
    if not cases.paired:
        reason = "The data has no pairs. Each picture was asked for a change of one variable, with no truth to compare."
        caveats.not_computed["Scores against the truth"] = reason
    elif not any(row["changed"] for row in scoring.rows[COPY]):
        caveats.not_computed["Scores but kept"] = "Nothing visible changes in any of these contrasts."
    elif all(row["kept"] is None for row in scoring.rows[COPY]):
        caveats.not_computed["Kept"] = "Every pixel changes in every one of these contrasts."
    if cases.tolerance:
        caveats.warn(
            f"The pictures are lossy or noisy, so pixels within {cases.tolerance} of each other count as equal."
        )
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
            groups[group_of(row["do"])].append(row)
    return _means(sorted(groups.items()))


def _by_instruction(rows: list[Row]) -> dict[str, Any]:
    """Edits that set no variable and have a visible change, by their caption. The commonest come first."""
    groups = defaultdict(list)
    for row in rows:
        if not row["do"] and row["caption"] and row.get("changed") != 0:
            groups[row["caption"]].append(row)
    return _means(sorted(groups.items(), key=lambda group: (-len(group[1]), group[0])))


def _means(groups: Iterable[tuple[str, list[Row]]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, group in groups:
        found[name] = {"edits": len(group)}
        for key in *truth.SCORES, "effectiveness":
            found[name][key] = estimates.mean(group, key)
    return found


def _accuracy(accuracy: Accuracy) -> dict[str, Any]:
    shares = accuracy.shares()
    mean = sum(shares.values()) / len(shares)
    return {"pictures": accuracy.pictures, "accuracy": mean, "by_variable": shares, "mae": accuracy.errors()}


def table4(table: Table4) -> dict[str, Any]:
    return {
        **_section(table.rows, METRICS),
        "edits": len(table.rows[COPY]),
        "settings": {name: asdict(settings) for name, (_, settings) in table.inverters.items()},
        "clip": table.clip.name if table.clip else None,
        "dino": table.dino.name if table.dino else None,
    }


def _data(scoring: Scoring, cases: Cases) -> dict[str, Any]:
    rows = scoring.rows[COPY]
    return {
        "name": cases.name,
        "fingerprint": cases.source.fingerprint,
        "size": list(cases.size),
        "mixed_sizes": cases.mixed,
        "contrasts": len({row["contrast"] for row in rows}),
        "edits": len(rows),
        "invisible": sum(row.get("changed") == 0 for row in rows),
        "tolerance": cases.tolerance,
        "trained_on": {editor.name: 0 for editor in cases.editors},
        "left_out_as_seen": len(cases.seen),
    }
