"""Scoring each edit: against the truth in three modes, and by the axioms of Monteiro et al."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache

from mvalign.causal import State, counterfactuals
from mvalign.contrasts.contrast import Pixels
from mvalign.contrasts.noise import changed_pixels
from mvalign.contrasts.pictures.scaling import fit, size_of
from mvalign.contrasts.prompt import Prompt
from mvalign.editing.editor import Editor
from mvalign.evaluation import similarity, truth
from mvalign.evaluation.baselines import Baselines
from mvalign.evaluation.cases import Case, Cases, Testbed, spelt
from mvalign.evaluation.contenders import ORACLE, RESERVED, Contender, Request
from mvalign.evaluation.effectiveness import Accuracy, Exhibits, agrees
from mvalign.evaluation.estimates import Row
from mvalign.evaluation.gallery import Gallery

READ, END_TO_END = MODES = "read", "end_to_end"
"""Beside told. A row holds their scores under these prefixes."""
AXIOMS = ("composition", "reversibility", "effectiveness")
SAME_NUMBER = 0.01
"""The share of its range within which a fitted mechanism's answer counts as the true one."""


def _baselines(testbed: Testbed, cases: Cases) -> Baselines | None:
    if not cases.paired:
        return None
    if cases.mixed:
        cases.caveats.not_computed["Baselines"] = "They lay one pair's change over another, so they need one size."
        return None
    source = testbed.training_pairs or cases.unscored()
    baselines = Baselines(source, cases.size, max(64, 10 * len(cases))) if source else None
    if not (baselines and baselines.precedents):
        cases.caveats.not_computed["Baselines"] = "They need pairs in a training split, apart from those scored."
        return None
    return baselines


class Scoring:
    """Takes batches of cases, and keeps figures and a few pictures. What a judge must see goes to `exhibits`."""

    def __init__(
        self, testbed: Testbed, cases: Cases, contenders: Sequence[Contender], exhibits: Exhibits | None
    ) -> None:
        self.render, self.causal, self.tolerance = testbed.render, cases.causal, cases.tolerance
        self.contenders, self.exhibits = contenders, exhibits
        self.rows: dict[str, list[Row]] = defaultdict(list)
        self.baselines, self.baseline_rows = _baselines(testbed, cases), defaultdict[str, list[Row]](list)
        self.galleries = {contender.name: Gallery() for contender in contenders if contender.name not in RESERVED}
        self.readers = {editor: Accuracy(editor.causal) for editor in cases.editors if editor.model.reader}
        self.likeliest: list[bool] = []
        """Whether each true counterfactual state is the most probable one."""

    def add(self, cases: Sequence[Case]) -> None:
        read_by = cache(lambda editor: self._read(editor, cases))
        for contender in self.contenders:
            edits = contender.told(cases)
            rows = [self._told(case, edit) for case, edit in zip(cases, edits, strict=True)]
            self._axioms(contender, cases, edits, rows)
            if contender.editor in self.readers:
                self._untold(contender, cases, read_by(contender.editor), rows)
            self.rows[contender.name] += rows
            if contender.name in self.galleries:
                for case, edit, row in zip(cases, edits, rows, strict=True):
                    self.galleries[contender.name].add(case, edit, row.get("psnr"))
        if self.baselines:
            for case in cases:
                for name, edit in self.baselines.edits(case).items():
                    self.baseline_rows[name].append(self._told(case, edit))
        self._test_the_judge(cases)
        if self.readers:
            self.rows[ORACLE] += [self._oracle(case) for case in cases if case.truth is not None]

    def _against_truth(self, case: Case, edit: Pixels, prefix: str = "") -> Row:
        if case.truth is None:
            return {}
        return {prefix + k: v for k, v in vars(truth.score(case.picture, edit, case.truth, self.tolerance)).items()}

    def _told(self, case: Case, edit: Pixels) -> Row:
        row: Row = {"contrast": case.contrast, "do": case.do, "caption": case.target.caption}
        row |= self._against_truth(case, edit)
        if row.get("changed") and case.truth is not None:
            row["ssim"] = similarity.ssim(edit, case.truth)
            changed = changed_pixels((case.picture, case.truth), self.tolerance)
            row["detail"] = similarity.detail(edit, case.truth, changed)
        return row

    def _axioms(self, contender: Contender, cases: Sequence[Case], edits: list[Pixels], rows: list[Row]) -> None:
        """Changing nothing should change nothing; there and back should too; and what is set should show."""
        if contender.draw:
            same = contender.draw([Request(case.picture, case.factual, case.factual) for case in cases])
            back = contender.draw([Request(e, case.target, case.factual) for case, e in zip(cases, edits, strict=True)])
            for case, row, unchanged, undone in zip(cases, rows, same, back, strict=True):
                row["composition"] = similarity.distance(unchanged, case.picture)
                row["reversibility"] = similarity.distance(undone, case.picture)
        for case, edit, row in zip(cases, edits, rows, strict=True):
            if self.exhibits and case.do and row.get("changed") != 0:
                self.exhibits.add_edit(edit, case, contender.name, row)

    def _read(self, editor: Editor, cases: Sequence[Case]) -> list[State]:
        states = [editor.read(case.picture).state for case in cases]
        for case, state in zip(cases, states, strict=True):
            self.readers[editor].add(state, spelt(editor, case.factual.state))
        return states

    def _untold(self, contender: Contender, cases: Sequence[Case], read: list[State], rows: list[Row]) -> None:
        """The factual state comes from the picture. An edit between the same two states is drawn only once."""
        editor, draw = contender.editor, contender.draw
        assert editor and draw
        requests, waiting = [], []
        for case, state, row in zip(cases, read, rows, strict=True):
            if case.truth is None:
                continue
            factual, target = spelt(editor, case.factual.state), spelt(editor, case.target.state)
            inferred = next(counterfactuals(editor.causal, state, spelt(editor, case.do))).state
            # A number that stays is asked for as it was read, or the reader's error would be an edit of its own.
            told = target | {name: state[name] for name in editor.causal.numbers if target[name] == factual[name]}
            goals = [(told, [READ]), (inferred, [END_TO_END])]
            if inferred == told:
                goals = [(told, [READ, END_TO_END])]
            for goal, modes in goals:
                if (state, goal) == (factual, target):
                    row |= {f"{mode}_{key}": row[key] for mode in modes for key in truth.SCORES}
                else:
                    requests.append(Request(case.picture, Prompt(state, estimated=True), Prompt(goal)))
                    waiting.append((case, row, modes))
        edits = []
        for start in range(0, len(requests), len(cases)):
            edits += draw(requests[start : start + len(cases)])
        for (case, row, modes), edit in zip(waiting, edits, strict=True):
            for mode in modes:
                row |= self._against_truth(case, edit, f"{mode}_")

    def _oracle(self, case: Case) -> Row:
        """It knows the factual state and the rules and draws perfectly, but not how the dice fell."""
        state = next(counterfactuals(self.causal, case.factual.state, case.do)).state
        self.likeliest.append(agrees(self.causal, state, case.target.state, SAME_NUMBER))
        row: Row = {"contrast": case.contrast}
        if self.likeliest[-1] and case.truth is not None:
            row |= self._against_truth(case, case.truth, f"{END_TO_END}_")
        elif self.render:
            picture = fit(self.render(case.contrast, state), size_of(case.picture))
            row |= self._against_truth(case, picture, f"{END_TO_END}_")
        return row

    def _test_the_judge(self, cases: Sequence[Case]) -> None:
        """On the true counterfactuals where there are any: in them, the rules give less away."""
        if not self.exhibits:
            return
        for case in cases:
            if case.truth is None:
                self.exhibits.add_true(case.picture, case.factual.state)
            else:
                self.exhibits.add_true(case.truth, case.target.state)
