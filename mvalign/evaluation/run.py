"""An evaluation from start to finish."""

import itertools
import logging
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict
from functools import cache
from typing import Any

import torch

from mvalign import terminal
from mvalign.contrasts.contrast import ContrastSource
from mvalign.contrasts.pictures.scaling import Size
from mvalign.contrasts.simulation import Simulator, names_a_function
from mvalign.devices import choose_device, memory_advice
from mvalign.editing.editor import Editor
from mvalign.errors import InputError
from mvalign.evaluation import contenders, metrics
from mvalign.evaluation.cases import Case, Cases, Testbed, batches, edits_of, knows
from mvalign.evaluation.caveats import Caveats
from mvalign.evaluation.composition import Cycles
from mvalign.evaluation.contenders import Contender, Entry, FinishedEdits
from mvalign.evaluation.judge import AnyJudge
from mvalign.evaluation.judging import Judging
from mvalign.evaluation.mechanics import Mechanics
from mvalign.evaluation.options import OFF, Options
from mvalign.evaluation.result import Evaluation
from mvalign.evaluation.scoring import Scoring
from mvalign.evaluation.table4 import Table4
from mvalign.evaluation.tables import Metrics
from mvalign.evaluation.users_judge import JudgeFunction

log = logging.getLogger(__name__)

BATCH_PIXELS, LARGEST_BATCH = 2**16, 16
SIMULATED = 200
SPOOLED_BYTES = 2**24


@memory_advice("Try --batch 1, close what else uses it, or give --device cpu.")
def evaluate(
    editors: Entry | Sequence[Entry] | Mapping[str, Entry],
    data: Testbed | ContrastSource | str | os.PathLike[str],
    *,
    judge: JudgeFunction | None = None,
    on_scores: Callable[[Metrics], None] | None = None,
    **options: Any,
) -> Evaluation:
    """Score models, functions and folders of finished edits side by side. `options` are the fields of `Options`.

    `judge(picture)` returns the values that a picture shows, in place of the judge that is trained on the data.
    `on_scores` is given the scores against the truth as soon as there are any, before the judge and Table 4.
    """
    chosen, caveats, entries = Options(**options), Caveats(), contenders.named(editors)
    if not entries:
        raise InputError("There is nothing to score. Give an Editor, a function or a folder of edits.")
    models = list(dict.fromkeys(entry for _, entry in entries if isinstance(entry, Editor)))
    if not models and (chosen.methods or chosen.steps or chosen.raw or chosen.guidance is not None):
        raise InputError("--method, --steps, --guidance and --raw are for a model. Add --model, or leave them out.")
    entered, testbed = contenders.contenders(entries, chosen, caveats), _testbed(data, models, chosen)
    for model in models:
        _check_variables(model, testbed, caveats)
    cases = Cases(testbed, models, _size(testbed.source, entered), chosen, caveats)
    _check_edits(entered, cases)
    everyone = entered + contenders.references(models, cases.paired)
    with tempfile.SpooledTemporaryFile(SPOOLED_BYTES) as spool, ExitStack() as stack:
        if hasattr(testbed.source, "close"):
            stack.callback(testbed.source.close)
        return _run(testbed, cases, everyone, Judging(testbed, cases, judge, spool), on_scores)


def _run(
    testbed: Testbed,
    cases: Cases,
    everyone: list[Contender],
    judging: Judging,
    on_scores: Callable[[Metrics], None] | None,
) -> Evaluation:
    options, caveats = cases.options, cases.caveats
    device, batch = _device(cases, options), options.batch or _batch(cases)
    table4 = cache(lambda: Table4(cases.causal, everyone, options, device, caveats))
    if options.sample and {options.clip, options.dino} - {None, OFF}:
        table4()  # Weights that were asked for by name must load. The usual ones are fetched after the scores.

    scoring = Scoring(testbed, cases, everyone, judging.exhibits)
    _feed("Scoring the edits", scoring.add, cases, len(cases), batch)
    if on_scores:
        on_scores(metrics.scores(scoring, cases, caveats))

    judge, later = judging.judged(device)
    later |= {"mechanics": {}, "composition": {}, "table4": {}}
    if judge:
        later["mechanics"] = _mechanics(testbed, cases, everyone, judge, batch, caveats)
    if options.sample:
        cycles, count = Cycles(everyone), min(options.sample, len(cases))
        for title, add in ("Composition", cycles.add), ("Table 4", table4().add):
            _feed(title, add, itertools.islice(cases, options.sample), count, batch)
        later |= {"composition": metrics.composition(cycles), "table4": metrics.table4(table4())}
    else:
        caveats.not_computed |= dict.fromkeys(["Unmasked composition", "Table 4"], "--sample is 0.")

    figures = {**metrics.scores(scoring, cases, caveats), **later, "settings": _settings(everyone)}
    galleries = {name: gallery.chosen() for name, gallery in scoring.galleries.items()}
    return Evaluation({"format": metrics.FORMAT, **figures, **asdict(caveats)}, dict(scoring.rows), galleries)


def _device(cases: Cases, options: Options) -> torch.device:
    if cases.editors and options.device == "auto":
        return cases.editors[0].backbone.device
    return choose_device(options.device)


def _batch(cases: Cases) -> int:
    largest = max(width * height for width, height in [cases.size, *(editor.size for editor in cases.editors)])
    return min(LARGEST_BATCH, max(1, BATCH_PIXELS // largest))


def _settings(everyone: list[Contender]) -> dict[str, Any]:
    settings = {}
    for contender in everyone:
        if contender.editor and contender.settings:
            settings[contender.name] = {"model": contender.editor.name, **asdict(contender.settings)}
    return settings


def _feed(title: str, add: Callable[[list[Case]], None], cases: Iterable[Case], total: int, batch: int) -> None:
    if not terminal.err.is_terminal:
        log.info("%s...", title)
    with terminal.progress() as bar:
        job = bar.add_task(title, total=total)
        for group in batches(cases, batch):
            add(group)
            bar.advance(job, len({case.contrast for case in group}))


def _testbed(
    data: Testbed | ContrastSource | str | os.PathLike[str], models: Sequence[Editor], options: Options
) -> Testbed:
    if isinstance(data, str | os.PathLike) and names_a_function(data):
        return Testbed.of_simulator(Simulator(str(data)), models, options.limit or SIMULATED, options.seed)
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
    """A missing file is found before any scoring. Scoring only those present would reward leaving some out."""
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


def _mechanics(
    testbed: Testbed, cases: Cases, everyone: list[Contender], judge: AnyJudge, batch: int, caveats: Caveats
) -> dict[str, Any]:
    if not cases.causal.statements:
        caveats.not_computed["Mechanics"] = "The data's causal model makes no statements. Add them to its causal.json."
        return {}
    mechanics = Mechanics(cases.causal, everyone, judge, caveats)
    total = sum(map(len, testbed.trials)) or len(cases)
    _feed("Trying the causal statements", mechanics.add, _trials(testbed, cases), total, batch)
    results = mechanics.results()
    if not results:
        caveats.not_computed["Mechanics"] = "No scored contrast is an instance of a causal statement."
    if not mechanics.questions:
        caveats.not_computed["Mechanics"] = "The judge reads the outcome of no causal statement."
    return results


def _trials(testbed: Testbed, cases: Cases) -> Iterator[Case]:
    if not testbed.trials:
        yield from cases
    for source in testbed.trials:
        for index in range(len(source)):
            for case in edits_of(source[index], cases.size):
                if all(knows(editor, case) for editor in cases.editors):
                    yield case
