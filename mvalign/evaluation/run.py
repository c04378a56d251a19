"""An evaluation from start to finish."""

import itertools
import logging
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any

import torch

from mvalign import terminal
from mvalign.contrasts.contrast import ContrastSource
from mvalign.contrasts.pictures.scaling import Size
from mvalign.diffusion.devices import best_device
from mvalign.diffusion.editing.editor import Editor
from mvalign.errors import InputError
from mvalign.evaluation import contenders, metrics
from mvalign.evaluation.cases import Case, Cases, Testbed, batches, edits_of, knows
from mvalign.evaluation.caveats import Caveats
from mvalign.evaluation.contenders import Contender, Entry, FinishedEdits
from mvalign.evaluation.judge import Judge, judge_for
from mvalign.evaluation.mechanics import Mechanics
from mvalign.evaluation.options import Options
from mvalign.evaluation.result import Evaluation
from mvalign.evaluation.scoring import Scoring
from mvalign.evaluation.table4 import Table4

log = logging.getLogger(__name__)

BATCH_PIXELS, LARGEST_BATCH = 2**16, 16
FEWEST_TO_JUDGE = 8


def evaluate(
    editors: Entry | Sequence[Entry] | Mapping[str, Entry],
    data: Testbed | ContrastSource | str | os.PathLike[str],
    **options: Any,
) -> Evaluation:
    """Score models, functions and folders of finished edits side by side. `options` are the fields of `Options`."""
    chosen, caveats, entries = Options(**options), Caveats(), contenders.named(editors)
    if not entries:
        raise InputError("There is nothing to score. Give an Editor, a function or a folder of edits.")
    models = list(dict.fromkeys(entry for _, entry in entries if isinstance(entry, Editor)))
    if not models and (chosen.methods or chosen.steps or chosen.raw or chosen.guidance is not None):
        raise InputError("--method, --steps, --guidance and --raw are for a model. Add --model, or leave them out.")
    entered, testbed = contenders.contenders(entries, chosen, caveats), _testbed(data, models)
    for model in models:
        _check_variables(model, testbed, caveats)
    cases = Cases(testbed, models, _size(testbed.source, entered), chosen, caveats)
    _check_edits(entered, cases)
    return _run(testbed, cases, entered + contenders.references(models, cases.paired), chosen, caveats)


def _run(testbed: Testbed, cases: Cases, everyone: list[Contender], options: Options, caveats: Caveats) -> Evaluation:
    device = next(cases.editors[0].backbone.network.parameters()).device if cases.editors else best_device()
    largest = max(width * height for width, height in [cases.size, *(editor.size for editor in cases.editors)])
    batch = options.batch or min(LARGEST_BATCH, max(1, BATCH_PIXELS // largest))
    next(iter(cases))  # With nothing to score, this says so before the slow parts.
    table = Table4(cases.causal, everyone, options, device, caveats) if options.sample else None
    judge = _judge(testbed, cases, options, device, caveats)
    scoring = Scoring(testbed, cases, everyone, judge)
    _feed("Scoring the edits", scoring.add, cases, len(cases), batch)
    if table:
        _feed("Table 4", table.add, itertools.islice(cases, options.sample), min(options.sample, len(cases)), batch)
    else:
        caveats.not_computed["Table 4"] = "--sample is 0."
    mechanics = _mechanics(testbed, cases, everyone, judge, batch, caveats)
    settings = {}
    for contender in everyone:
        if contender.editor and contender.settings:
            settings[contender.name] = {"model": contender.editor.name, **asdict(contender.settings)}
    figures = {
        **metrics.scores(scoring, cases, caveats),
        "mechanics": mechanics,
        "table4": metrics.table4(table) if table else {},
        "data": metrics.data(scoring, cases),
        "settings": settings,
    }
    galleries = {name: gallery.chosen() for name, gallery in scoring.galleries.items()}
    return Evaluation({"format": metrics.FORMAT, **figures, **asdict(caveats)}, dict(scoring.rows), galleries)


def _feed(title: str, add: Callable[[list[Case]], None], cases: Iterable[Case], total: int, batch: int) -> None:
    if not terminal.err.is_terminal:
        log.info("%s...", title)
    with terminal.progress() as bar:
        job = bar.add_task(title, total=total)
        for group in batches(cases, batch):
            add(group)
            bar.advance(job, len({case.contrast for case in group}))


def _testbed(data: Testbed | ContrastSource | str | os.PathLike[str], models: Sequence[Editor]) -> Testbed:
    if isinstance(data, str | os.PathLike):
        return Testbed.of_folder(data, models)
    if isinstance(data, Testbed):
        return data
    return Testbed(data, str(getattr(data, "path", "contrasts")))


def _check_variables(model: Editor, testbed: Testbed, caveats: Caveats) -> None:
    ours, theirs = model.causal.names, testbed.source.causal.names
    missing = [name for name in ours if name not in theirs]
    extra = [name for name in theirs if name not in ours]
    if missing:
        raise InputError(
            f"{model.name} needs variables that {testbed.name} lacks: {_some(missing)}. "
            "Give --data like the model's own, or a --model that trained on such data."
        )
    if ours and extra:
        caveats.warn(f"{model.name} has no {_some(extra)}, so it cannot follow a change there.")


def _some(names: list[str]) -> str:
    if len(names) <= 4:
        return ", ".join(names)
    return f"{', '.join(names[:4])} and {len(names) - 4} more"


def _size(source: ContrastSource, entered: Sequence[Contender]) -> Size:
    """The data's size; but enlarged pixel art is scored at its own, unless some editor could draw finer than that."""
    native = getattr(source, "native_size", source.size)
    for contender in entered:
        editor = contender.editor
        if not editor or editor.size[0] > native[0] or editor.size[1] > native[1]:
            return source.size
    return native


def _check_edits(entered: Sequence[Contender], cases: Cases) -> None:
    """A missing file is found before the judge trains. Scoring only those present would reward leaving some out."""
    folders = [contender.look_up for contender in entered if isinstance(contender.look_up, FinishedEdits)]
    if not folders:
        return
    owners: dict[object, tuple[str, ...]] = {}
    for case in cases:
        for folder in folders:
            path = folder.find(case)
            names = owners.setdefault(path, case.names)
            if names != case.names:
                raise InputError(f"{path} could be the edit for {names[0]} or {case.names[0]}. Keep their folders.")


def _judge(testbed: Testbed, cases: Cases, options: Options, device: torch.device, caveats: Caveats) -> Judge | None:
    judge_data = testbed.judge_data or cases.unscored()
    if not cases.causal.names:
        reason = "The data has no variables for a judge to read."
    elif options.judge_steps == 0:
        reason = "They need a judge, and --judge-steps is 0."
    elif judge_data is None or len(judge_data) < FEWEST_TO_JUDGE:
        reason = f"A judge needs {FEWEST_TO_JUDGE} or more contrasts in a training split, apart from those scored."
    else:
        return judge_for(judge_data, options.judge_steps, device)
    caveats.not_computed["Effectiveness and mechanics"] = reason
    return None


def _mechanics(
    testbed: Testbed, cases: Cases, everyone: list[Contender], judge: Judge | None, batch: int, caveats: Caveats
) -> dict[str, Any]:
    if not judge:
        return {}
    if not cases.causal.statements:
        caveats.not_computed["Mechanics"] = "The data's causal model makes no statements. Add them to its causal.json."
        return {}
    mechanics = Mechanics(cases.causal, everyone, judge, caveats)
    total = sum(map(len, testbed.trials)) or len(cases)
    _feed("Trying the causal statements", mechanics.add, _trials(testbed, cases), total, batch)
    results = mechanics.results()
    if not results:
        caveats.not_computed["Mechanics"] = "No scored contrast is an instance of a causal statement."
    return results


def _trials(testbed: Testbed, cases: Cases) -> Iterator[Case]:
    if not testbed.trials:
        yield from cases
    for source in testbed.trials:
        for index in range(len(source)):
            for case in edits_of(source[index], cases.size):
                if all(knows(editor, case) for editor in cases.editors):
                    yield case
