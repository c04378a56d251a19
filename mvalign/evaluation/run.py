"""An evaluation from start to finish."""

import itertools
import logging
import math
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import cache, partial
from typing import Any

from mvalign import terminal
from mvalign.contrasts.contrast import ContrastSource, timing_of
from mvalign.contrasts.pictures.scaling import Size
from mvalign.contrasts.simulation import Simulator, names_a_function
from mvalign.devices import choose_device, memory_advice
from mvalign.editing.editor import Editor
from mvalign.errors import InputError
from mvalign.evaluation import contenders, metrics
from mvalign.evaluation.cases import Case, Cases, Caveats, Testbed
from mvalign.evaluation.contenders import Contender, Entries
from mvalign.evaluation.gallery import short
from mvalign.evaluation.judging import Judging
from mvalign.evaluation.mechanics import Mechanics
from mvalign.evaluation.options import OFF, Options
from mvalign.evaluation.outside import FinishedEdits, JudgeFunction
from mvalign.evaluation.result import Evaluation
from mvalign.evaluation.scoring import Scoring, composition
from mvalign.evaluation.table4 import Table4

log = logging.getLogger(__name__)

FORMAT = 1
LATER = ("judge", "interventions", "realism", "mechanics", "composition", "table4")
"""The sections that follow the scores. Each is empty if it cannot be computed."""
BATCH_PIXELS, LARGEST_BATCH = 2**16, 16
SIMULATED = 200
SPOOLED_BYTES = 2**24
Data = Testbed | ContrastSource | str | os.PathLike[str]
Listener = Callable[[metrics.Metrics], None]


@memory_advice("Try --batch 1, close what else uses it, or give --device cpu.")
def evaluate(
    editors: Entries,
    data: Data,
    *,
    judge: JudgeFunction | None = None,
    on_scores: Listener | None = None,
    command: str | None = None,
    **options: Any,
) -> Evaluation:
    """Score models, functions and folders of finished edits side by side. `options` are the fields of `Options`.

    In a dictionary of editors by name, a list holds the seeds of one.
    `judge(picture)` returns the values that a picture shows, in place of the judge that is trained on the data.
    `on_scores` is given the scores against the truth as soon as there are any, before the judge and Table 4.
    `command` is recorded in place of this call. A script's own arguments never are, as they may hold secrets.
    """
    chosen, caveats, entries = Options(**options), Caveats(), list(contenders.named(editors))
    if not entries:
        raise InputError("There is nothing to score. Give an Editor, a function or a folder of edits.")
    models = list(dict.fromkeys(entry for _, entry in entries if isinstance(entry, Editor)))
    if not models and (chosen.methods or chosen.steps or chosen.raw or chosen.guidance is not None):
        raise InputError("--method, --steps, --guidance and --raw are for a model. Add --model, or leave them out.")
    entered = contenders.entered(entries, chosen, caveats)
    testbed = _testbed(data, models, chosen)
    for model in models:
        _check_timing(model, testbed, caveats)
        _check_variables(model, testbed, caveats)
    cases = Cases(testbed, models, _size(testbed.source, entered), chosen, caveats)
    for contender in entered:
        if isinstance(contender.draw, FinishedEdits):
            contender.draw.check(cases)

    references = contenders.references([] if cases.timing else models, cases.paired)
    with tempfile.SpooledTemporaryFile(SPOOLED_BYTES) as spool, ExitStack() as stack:
        if hasattr(testbed.source, "close"):
            stack.callback(testbed.source.close)
        scoring = Scoring(cases, entered + references, Judging(cases, judge, spool))
        sections = _run(scoring, on_scores)
    keywords = (f"{name}={value!r}" for name, value in options.items())
    origin = metrics.provenance(scoring, command or f"evaluate({', '.join(['...', *keywords])})")
    examples = {name: one.chosen(sections["medians"][name]["psnr"]) for name, one in scoring.galleries.items()}
    return Evaluation({"format": FORMAT, "provenance": origin, **sections}, dict(scoring.rows), examples)


def _run(scoring: Scoring, on_scores: Listener | None) -> dict[str, Any]:
    cases, everyone, options = scoring.cases, scoring.contenders, scoring.cases.options
    pixels = max(width * height for width, height in [cases.size, *(editor.size for editor in cases.editors)])
    pixels *= cases.timing.frames if cases.timing else 1
    batches = partial(_batches, options.batch or min(LARGEST_BATCH, max(1, BATCH_PIXELS // pixels)))
    on_a_models = cases.editors and options.device == "auto"
    device = cases.editors[0].backbone.device if on_a_models else choose_device(options.device)
    table4 = cache(lambda: Table4(cases, everyone, device))
    sample = 0 if cases.timing else options.sample
    if sample and {options.clip, options.dino} - {None, OFF}:
        table4()  # Weights that were asked for by name must load. The usual ones are fetched after the scores.

    for batch in batches("Scoring the edits", cases, len(cases)):
        scoring.add(batch)
    if on_scores:
        on_scores(metrics.scores(scoring))

    judge, judged = scoring.judging.judged(device)
    later: dict[str, Any] = {section: {} for section in LATER} | judged
    if judge and cases.timing:
        cases.caveats.not_computed["Mechanics"] = "A model of clips is always told the effects of a change."
    elif judge:
        count = sum(map(len, cases.testbed.trials)) or len(cases)
        trials = batches("Trying the causal statements", cases.trials(), count)
        later["mechanics"] = Mechanics(cases, everyone, judge).measured(trials)
    if sample:
        count = min(options.sample, len(cases))
        first, again = (itertools.islice(cases, options.sample) for _ in range(2))
        later["composition"] = composition(everyone, batches("Composition", first, count))
        later["table4"] = table4().measured(batches("Table 4", again, count))
    else:
        reason = "They are for pictures." if cases.timing else "--sample is 0."
        cases.caveats.not_computed |= dict.fromkeys(["Unmasked composition", "Table 4"], reason)
    return metrics.scores(scoring) | later


def _batches(size: int, title: str, cases: Iterable[Case], contrasts: int) -> Iterator[list[Case]]:
    """With a progress bar. The pictures of a batch have one size."""
    if not terminal.err.is_terminal:
        log.info("%s...", title)
    with terminal.progress() as bar:
        job = bar.add_task(title, total=contrasts)
        for _, alike in itertools.groupby(cases, lambda case: case.picture.shape):
            while batch := list(itertools.islice(alike, size)):
                yield batch
                bar.advance(job, len({case.contrast for case in batch}))


def _testbed(data: Data, models: Sequence[Editor], options: Options) -> Testbed:
    if isinstance(data, str | os.PathLike) and names_a_function(data):
        return Testbed.of_simulator(Simulator(str(data)), models, options.limit or SIMULATED, options.seed)
    if isinstance(data, str | os.PathLike):
        return Testbed.of_folder(data, models)
    return data if isinstance(data, Testbed) else Testbed(data, str(getattr(data, "path", "contrasts")))


def _check_timing(model: Editor, testbed: Testbed, caveats: Caveats) -> None:
    theirs, spec = timing_of(testbed.source), model.backbone.clips
    if spec and not (theirs and theirs.frames == spec.frames and math.isclose(theirs.fps, spec.fps, rel_tol=0.01)):
        raise InputError(f"{model.name} edits clips of {spec.timing}, and {testbed.name} has {theirs or 'pictures'}.")
    if theirs and not spec:
        caveats.warn(f"{model.name} edits pictures, so it takes the clips frame by frame, and reads the middle one.")


def _check_variables(model: Editor, testbed: Testbed, caveats: Caveats) -> None:
    ours, theirs = model.causal.names, testbed.source.causal.names
    if missing := ", ".join(name for name in ours if name not in theirs):
        raise InputError(
            f"{model.name} needs variables that {testbed.name} lacks: {short(missing)}. "
            "Give --data like the model's own, or a --model that trained on such data."
        )
    if ours and (extra := ", ".join(name for name in theirs if name not in ours)):
        caveats.warn(f"{model.name} has no {short(extra)}, so it cannot follow a change there.")


def _size(source: ContrastSource, entered: Sequence[Contender]) -> Size:
    """The data's size; but enlarged pixel art is scored at its own, unless some editor could draw finer than that."""
    width, height = getattr(source, "native_size", source.size)
    coarse = all(one.editor and one.editor.size[0] <= width and one.editor.size[1] <= height for one in entered)
    return (width, height) if coarse else source.size
