"""Scoring each edit: against the truth in three modes, and by the axioms of Monteiro et al."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache

from mvalign.causal import State, counterfactuals
from mvalign.contrasts.contrast import Pixels
from mvalign.contrasts.pictures.scaling import fit, size_of
from mvalign.diffusion.editing.editor import Editor
from mvalign.diffusion.prompt import Prompt
from mvalign.evaluation import similarity, truth
from mvalign.evaluation.cases import Case, Cases, Testbed, spelt
from mvalign.evaluation.contenders import ORACLE, RESERVED, Contender, Request
from mvalign.evaluation.estimates import Row
from mvalign.evaluation.gallery import Gallery
from mvalign.evaluation.judge import Judge

READ, END_TO_END = MODES = "read", "end_to_end"
"""Beside told. A row holds their scores under these prefixes."""
AXIOMS = ("composition", "reversibility", "effectiveness")


class Accuracy:
    """How often a classifier is right about each variable."""

    def __init__(self) -> None:
        self.right, self.pictures = Counter[str](), 0

    def add(self, found: State, true: State) -> None:
        for name, value in found.items():
            self.right[name] += value == true[name]
        self.pictures += 1

    def shares(self) -> dict[str, float]:
        return {name: right / self.pictures for name, right in self.right.items()}


class Scoring:
    """Takes batches of cases, and keeps figures and a few pictures."""

    def __init__(self, testbed: Testbed, cases: Cases, contenders: Sequence[Contender], judge: Judge | None) -> None:
        self.render, self.causal, self.tolerance = testbed.render, cases.causal, cases.tolerance
        self.contenders, self.judge = contenders, judge
        self.rows: dict[str, list[Row]] = defaultdict(list)
        self.galleries = {contender.name: Gallery() for contender in contenders if contender.name not in RESERVED}
        self.readers = {editor: Accuracy() for editor in cases.editors if editor.model.reader}
        self.judged = Accuracy()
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
        return row

    def _axioms(self, contender: Contender, cases: Sequence[Case], edits: list[Pixels], rows: list[Row]) -> None:
        """Changing nothing should change nothing; there and back should too; and what is set should show."""
        if contender.draw:
            same = contender.draw([Request(case.picture, case.factual, case.factual) for case in cases])
            back = contender.draw([Request(e, case.target, case.factual) for case, e in zip(cases, edits, strict=True)])
            for case, row, unchanged, undone in zip(cases, rows, same, back, strict=True):
                row["composition"] = similarity.distance(unchanged, case.picture)
                row["reversibility"] = similarity.distance(undone, case.picture)
        if self.judge:
            for case, row, seen in zip(cases, rows, self.judge.read(edits), strict=True):
                if case.do and row.get("changed") != 0:
                    row["effectiveness"] = case.do.items() <= seen.items()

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
            goals = [(target, [READ]), (inferred, [END_TO_END])]
            if inferred == target:
                goals = [(target, [READ, END_TO_END])]
            for goal, modes in goals:
                if (state, goal) == (factual, target):
                    row |= {f"{mode}_{key}": row[key] for mode in modes for key in truth.SCORES}
                else:
                    requests.append(Request(case.picture, Prompt(state), Prompt(goal)))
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
        self.likeliest.append(state == case.target.state)
        row: Row = {"contrast": case.contrast}
        if state == case.target.state and case.truth is not None:
            row |= self._against_truth(case, case.truth, f"{END_TO_END}_")
        elif self.render:
            picture = fit(self.render(case.contrast, state), size_of(case.picture))
            row |= self._against_truth(case, picture, f"{END_TO_END}_")
        return row

    def _test_the_judge(self, cases: Sequence[Case]) -> None:
        """On the true counterfactuals where there are any: in them, the rules give less away."""
        if self.judge:
            known = [(c.picture, c.factual) if c.truth is None else (c.truth, c.target) for c in cases]
            for seen, (_, prompt) in zip(self.judge.read([picture for picture, _ in known]), known, strict=True):
                self.judged.add(seen, dict(prompt.state))
