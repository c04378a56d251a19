"""From the rows of single edits to their sections of `metrics.json`."""

import hashlib
import itertools
import json
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict
from functools import cache
from typing import Any

import torch
from torch import nn

from mvalign import __version__
from mvalign.contrasts.pictures.digests import combined
from mvalign.editing.editor import Editor
from mvalign.evaluation import estimates, over_time
from mvalign.evaluation.baselines import BASELINES
from mvalign.evaluation.contenders import COPY, ORACLE, RESERVED, TRUTH, VAE
from mvalign.evaluation.estimates import Row, Rows
from mvalign.evaluation.judging import group_of
from mvalign.evaluation.scoring import AXIOMS, END_TO_END, MODES, TOLD, Scoring
from mvalign.evaluation.similarity import WINDOW
from mvalign.evaluation.truth import SCORES

Metrics = Mapping[str, Any]
AGAINST_TRUTH = (*SCORES, "ssim", "detail")


def scores(scoring: Scoring) -> dict[str, Any]:
    """All that the rows hold so far."""

    def rows_of(names: Iterable[str]) -> dict[str, list[Row]]:
        return {name: scoring.rows[name] for name in names if name in scoring.rows}

    editors = rows_of(contender.name for contender in scoring.contenders if contender.name not in RESERVED)
    listed, baselines = editors | rows_of([COPY]), rows_of(BASELINES)
    told = estimates.summary(listed | rows_of([TRUTH, VAE]), (*AGAINST_TRUTH, *AXIOMS, "unedited"))
    modes = _modes(scoring)
    compared = {END_TO_END: {name: rows for name, rows in modes[END_TO_END].items() if name != ORACLE}, TOLD: editors}
    firsts = (contender for contender in scoring.contenders if contender.seed == 0)
    sections = {
        **told,
        "references": {name: told["scores"].pop(name) for name in rows_of([TRUTH, VAE])},
        "baselines": {},
        "medians": {name: _median(rows) for name, rows in scoring.rows.items() if name != ORACLE},
        "modes": {mode: estimates.summary(rows, SCORES) for mode, rows in modes.items() if rows},
        "comparisons": {mode: _comparisons(rows, rows_of([COPY]) | baselines) for mode, rows in compared.items()},
        "seeds": {mode: {name: _by_seed(rows) for name, rows in found.items()} for mode, found in compared.items()},
        "by_variable": {name: _by_variable(rows) for name, rows in listed.items()},
        "by_instruction": {name: _by_instruction(rows) for name, rows in listed.items()},
        "readers": {editor.name: accuracy.summary() for editor, accuracy in scoring.readers.items()},
        "data": _data(scoring),
        "settings": {one.name: {"model": one.source, **asdict(one.settings)} for one in firsts if one.settings},
    }
    if scoring.cases.timing:
        sections["over_time"] = {name: over_time.summary(rows) for name, rows in listed.items()}
    if scoring.baselines:
        sections["baselines"] = estimates.summary(baselines, AGAINST_TRUTH) | {"pairs": scoring.baselines.count}
    if sections["modes"]:
        sections["modes"][END_TO_END]["likeliest_is_true"] = estimates.mean(scoring.rows[ORACLE], "likeliest_is_true")
    _explain_gaps(scoring)
    return sections | asdict(scoring.cases.caveats)


def _median(rows: list[Row]) -> Row:
    return {"psnr": statistics.median(estimates.values(rows, "psnr") or [None])}


def _modes(scoring: Scoring) -> dict[str, dict[str, list[Row]]]:
    """The rows of the editors whose every seed reads the picture, and of the oracle."""
    blind = {contender.name for contender in scoring.contenders if contender.editor not in scoring.readers}
    names = [contender.name for contender in scoring.contenders if contender.name not in blind and scoring.cases.paired]
    modes: dict[str, dict[str, list[Row]]] = {mode: {} for mode in MODES}
    for mode, name in itertools.product(MODES, names):
        modes[mode][name] = [row | {key: row[f"{mode}_{key}"] for key in SCORES} for row in scoring.rows[name]]
    if names and (scoring.cases.testbed.render or all(row["likeliest_is_true"] for row in scoring.rows[ORACLE])):
        modes[END_TO_END][ORACLE] = scoring.rows[ORACLE]
    elif names:
        reason = "Some likeliest counterfactuals are not in the data, and nothing draws them."
        scoring.cases.caveats.not_computed["The oracle"] = reason
    return modes


def _comparisons(editors: Rows, baselines: Rows) -> dict[str, Any]:
    """Editor -> another, or a baseline -> score -> their paired difference."""
    everyone, found = {**editors, **baselines}, defaultdict[str, Row](dict)
    for name, other in itertools.product(editors, everyone):
        if other != name:
            found[name][other] = {key: estimates.difference(editors[name], everyone[other], key) for key in SCORES}
    return dict(found)


def _by_seed(rows: list[Row]) -> list[Row]:
    return list(_grouped(rows, lambda row: row["seed"]).values())


def _by_variable(rows: list[Row]) -> dict[str, Row]:
    """Edits with a visible change, by the variable that they set."""
    shown = (row for row in rows if row["do"] and row["visible"])
    return dict(sorted(_grouped(shown, lambda row: group_of(row["do"])).items()))


def _by_instruction(rows: list[Row]) -> dict[str, Row]:
    """Edits that set no variable and have a visible change, by their caption. The commonest come first."""
    shown = (row for row in rows if not row["do"] and row["caption"] and row["visible"])
    groups = _grouped(shown, lambda row: row["caption"])
    return dict(sorted(groups.items(), key=lambda group: (-group[1]["edits"], group[0])))


def _grouped(rows: Iterable[Row], key: Callable[[Row], Any]) -> dict[Any, Row]:
    """The means of each group, and its count of edits, in which seeds count once."""
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    found = {}
    for name, group in groups.items():
        edits = sum(row["seed"] == group[0]["seed"] for row in group)
        found[name] = {"edits": edits, **estimates.means(group, (*SCORES, "effectiveness"))}
    return found


def _data(scoring: Scoring) -> dict[str, Any]:
    cases, rows = scoring.cases, scoring.rows[COPY]
    # Only a model that mvalign trained says what it has seen.
    unknown = {one.name for one in scoring.contenders if not (one.editor and one.editor.model.record.fingerprint)}
    return {
        "name": cases.name,
        "fingerprint": cases.source.fingerprint,
        "size": list(cases.size),
        **(cases.timing._asdict() if cases.timing else {}),
        "mixed_sizes": cases.mixed,
        "contrasts": len({row["contrast"] for row in rows}),
        "edits": len(rows),
        "invisible": sum(not row["visible"] for row in rows),
        "tolerance": cases.tolerance,
        "trained_on": {editor.name: 0 for editor in cases.editors},
        "left_out_as_seen": len(cases.seen),
        "unseen_by": sorted({contender.name for contender in scoring.contenders} - unknown),
    }


def _explain_gaps(scoring: Scoring) -> None:
    cases, gaps = scoring.cases, scoring.cases.caveats.not_computed
    if not cases.paired:
        reason = "The data has no pairs. Each picture was asked for a change of one variable, with no truth to compare."
        gaps["Scores against the truth"] = reason
    elif not any(row["changed"] for row in scoring.rows[COPY]):
        gaps["Scores but kept"] = "Nothing visible changes in any of these contrasts."
    elif all(row["kept"] is None for row in scoring.rows[COPY]):
        gaps["Kept"] = "Every pixel changes in every one of these contrasts."
    if cases.tolerance:
        cases.caveats.warn(f"The pictures are lossy or noisy, so pixels within {cases.tolerance} count as equal.")
    if min(cases.size) < WINDOW:
        gaps["SSIM"] = f"The pictures are smaller than its window of {WINDOW} pixels."
    for editor in cases.editors:
        if editor not in scoring.readers:
            gaps[f"Read and end to end, for {editor.name}"] = "The model has no reader."
    for contender in scoring.contenders:
        if contender.fixed and contender.name not in RESERVED:
            reason = "They ask for further edits, which a folder cannot make. A function can."
            gaps[f"Composition and reversibility of {contender.name}"] = reason


def provenance(scoring: Scoring, command: str) -> dict[str, Any]:
    """A model is known by its weights, and a function or a folder by the edits that it gave."""
    digest_of = cache(_model_digest)
    editors = defaultdict(list)
    for contender in scoring.contenders:
        if contender.name not in RESERVED:
            edits = (row["digest"] for row in scoring.rows[contender.name] if row["seed"] == contender.seed)
            digest = digest_of(contender.editor) if contender.editor else combined(edits)
            editors[contender.name].append({"source": contender.source, "digest": digest})
    return {
        "version": __version__,
        "torch": str(torch.__version__),
        "command": command,
        "data": scoring.cases.source.fingerprint,
        "editors": dict(editors),
    }


def _model_digest(editor: Editor) -> str:
    """Of what was loaded, and not of its folder, where logs and checkpoints come and go."""
    networks: list[nn.Module] = [editor.model.for_method(method).backbone.network for method in sorted(editor.methods)]
    digest = hashlib.sha256(json.dumps(editor.causal.to_json(), sort_keys=True).encode())
    if editor.model.reader:
        networks.append(editor.model.reader.network)
    for network in dict.fromkeys(networks):
        for _, tensor in sorted(network.state_dict().items()):
            digest.update(tensor.cpu().float().contiguous().numpy().tobytes())
    return digest.hexdigest()[:16]
