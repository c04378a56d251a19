"""Scoring each edit: against the truth in three modes, and by the axioms of Monteiro et al."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mvalign.causal import State, counterfactuals
from mvalign.contrasts.contrast import Pixels, evenly, still, tall
from mvalign.contrasts.noise import changed_pixels
from mvalign.contrasts.pictures.digests import picture_digest
from mvalign.contrasts.pictures.scaling import fit, size_of
from mvalign.contrasts.prompt import Prompt
from mvalign.editing.editor import Editor
from mvalign.evaluation import over_time, similarity, truth
from mvalign.evaluation.baselines import baselines_for
from mvalign.evaluation.cases import Case, Cases, computed_anew, spelt
from mvalign.evaluation.contenders import COPY, ORACLE, RESERVED, Contender, of_model
from mvalign.evaluation.estimates import Row, summary
from mvalign.evaluation.gallery import Gallery
from mvalign.evaluation.judge import Accuracy, agrees
from mvalign.evaluation.judging import Judging

TOLD, READ, END_TO_END = "told", "read", "end_to_end"
MODES = READ, END_TO_END
"""Beside told. A row holds their scores under these prefixes."""
AXIOMS = ("composition", "reversibility", "effectiveness")
CYCLES = {"once": 1, "ten_times": 10}
FRAMES_COMPARED = 16
SAME_NUMBER = 0.01
"""The share of its range within which a fitted mechanism's answer counts as the true one."""


class Scoring:
    """Takes batches of cases, and keeps figures and a few pictures. What a judge must see goes to `judging`."""

    def __init__(self, cases: Cases, contenders: Sequence[Contender], judging: Judging) -> None:
        self.cases, self.contenders, self.judging = cases, contenders, judging
        self.baselines = baselines_for(cases) if cases.paired else None
        self.rows: dict[str, list[Row]] = defaultdict(list)
        self.galleries = {
            contender.name: Gallery(cases.timing) for contender in contenders if contender.name not in RESERVED
        }
        self.readers = {editor: Accuracy(editor.causal) for editor in cases.editors if editor.model.reader}

    def add(self, cases: Sequence[Case]) -> None:
        readings = {editor: [self._read(editor, case) for case in cases] for editor in self.readers}
        for contender in self.contenders:
            edits = contender.draw(cases)
            rows = [self._told(case, edit, contender.seed) for case, edit in zip(cases, edits, strict=True)]
            self.rows[contender.name] += rows
            if not contender.fixed:
                _axioms(contender, cases, edits, rows)
            if contender.editor in readings and self.cases.paired:
                self._untold(contender, cases, readings[contender.editor], rows)
            for case, edit, row in zip(cases, edits, rows, strict=True):
                if case.do and row["visible"]:
                    self.judging.add(edit, case.target.state, contender.name, row)
                if contender.name in self.galleries and row["visible"]:
                    self.galleries[contender.name].add(case, edit, row.get("psnr", 0))
        for case in cases:
            # The judge is tested on the true counterfactual, if there is one: in it, the rules give less away.
            picture, prompt = (case.picture, case.factual) if case.truth is None else (case.truth, case.target)
            self.judging.add(picture, prompt.state)
            if self.readers and self.cases.paired:
                self.rows[ORACLE].append(self._oracle(case))
            if self.baselines:
                for name, edit in self.baselines.edits(case).items():
                    self.rows[name].append(self._told(case, edit))

    def _against_truth(self, case: Case, edit: Pixels) -> Row:
        if case.truth is None:
            return {}
        return vars(truth.score(case.picture, edit, case.truth, self.cases.tolerance))

    def _told(self, case: Case, edit: Pixels, seed: int = 0) -> Row:
        row: Row = {"contrast": case.contrast, "do": case.do, "caption": case.target.caption, "seed": seed}
        row |= {"digest": picture_digest(edit, 1), "unedited": np.array_equal(edit, case.picture)}
        row |= self._against_truth(case, edit)
        row["visible"] = row.get("changed") != 0
        if row["visible"] and case.truth is not None:
            factual, edited, true = (_as_picture(one) for one in (case.picture, edit, case.truth))
            row["ssim"] = similarity.ssim(edited, true)
            changed = changed_pixels((factual, true), self.cases.tolerance)
            row["detail"] = similarity.detail(edited, true, changed) if changed.any() else None
            if self.cases.timing:
                row |= over_time.score(case.picture, edit, case.truth, self.cases.tolerance)
        return row

    def _read(self, editor: Editor, case: Case) -> State:
        state = editor.read(case.picture if editor.backbone.clips else still(case.picture)).state
        self.readers[editor].add(state, spelt(editor, case.factual.state))
        return state

    def _untold(self, contender: Contender, cases: Sequence[Case], read: list[State], rows: list[Row]) -> None:
        """The factual state comes from the picture. An edit between the same two states is drawn only once."""

        def scored(asked: list[Case]) -> list[Row]:
            return list(map(self._against_truth, asked, contender.draw(asked)))

        assert contender.editor
        questions = (_in_each_mode(contender.editor, *pair) for pair in zip(cases, read, strict=True))
        told, *untold = zip(*questions, strict=True)
        earlier, scores = told, rows
        for mode, asked in zip(MODES, untold, strict=True):
            scores = computed_anew(scored, asked, earlier, scores)
            earlier = asked
            for row, found in zip(rows, scores, strict=True):
                row |= {f"{mode}_{key}": found[key] for key in truth.SCORES}

    def _oracle(self, case: Case) -> Row:
        """It knows the factual state and the rules and draws perfectly, but not how the dice fell."""
        state = next(counterfactuals(self.cases.causal, case.factual.state, case.do)).state
        lucky = agrees(self.cases.causal, state, case.target.state, SAME_NUMBER)
        row: Row = {"contrast": case.contrast, "likeliest_is_true": lucky}
        picture = case.truth if lucky else None
        if not lucky and self.cases.testbed.render:
            picture = fit(self.cases.testbed.render(case.contrast, state), size_of(case.picture))
        return row if picture is None else row | self._against_truth(case, picture)


def _as_picture(picture: Pixels) -> Pixels:
    """SSIM and detail are slow, and take a few frames of a clip."""
    return tall(picture[evenly(len(picture), FRAMES_COMPARED)]) if picture.ndim == 4 else picture


def _in_each_mode(editor: Editor, case: Case, read: State) -> tuple[Case, Case, Case]:
    """Told, read and end to end."""
    factual, target = spelt(editor, case.factual.state), spelt(editor, case.target.state)
    # A number that stays is asked for as it was read, or the reader's error would be an edit of its own.
    given = target | {name: read[name] for name in editor.causal.numbers if target[name] == factual[name]}
    inferred = next(counterfactuals(editor.causal, read, spelt(editor, case.do))).state
    seen = Prompt(read, estimated=True)
    told = case.asking(Prompt(factual), Prompt(target))
    return told, case.asking(seen, Prompt(given)), case.asking(seen, Prompt(inferred))


def _axioms(contender: Contender, cases: Sequence[Case], edits: list[Pixels], rows: list[Row]) -> None:
    """Changing nothing should change nothing, and so should going there and back."""
    same = contender.draw([case.unchanged() for case in cases])
    edited = (replace(case, picture=edit) for case, edit in zip(cases, edits, strict=True))
    back = contender.draw([case.asking(case.target, case.factual) for case in edited])
    for case, row, unchanged, undone in zip(cases, rows, same, back, strict=True):
        row["composition"] = similarity.distance(unchanged, case.picture)
        row["reversibility"] = similarity.distance(undone, case.picture)


def composition(contenders: Sequence[Contender], batches: Iterable[Sequence[Case]]) -> dict[str, Any]:
    """Do edits that ask for nothing wear the picture down? Unmasked, since a mask would hide it."""
    rows = defaultdict(list)
    for cases, contender in ((cases, one) for cases in batches for one in contenders if not one.fixed):
        draw = contender.draw
        if contender.editor and contender.settings:
            draw = of_model(contender.editor, replace(contender.settings, raw=True)).draw
        cycles = [[case.picture for case in cases]]
        while len(cycles) <= CYCLES["ten_times"]:
            cycles.append(draw([replace(c.unchanged(), picture=p) for c, p in zip(cases, cycles[-1], strict=True)]))
            if all(map(np.array_equal, *cycles[-2:])):  # It has settled.
                break
        for case, once, last in zip(cases, cycles[1], cycles[-1], strict=True):
            errors = (similarity.distance(picture, case.picture) for picture in (once, last))
            rows[contender.name].append({"contrast": case.contrast, **dict(zip(CYCLES, errors, strict=True))})
    return {**summary(rows, CYCLES), "edits": len(rows[COPY])}
