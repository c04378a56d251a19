"""Did it learn the mechanic? Appendix H.1: the editor is told causes only, and a judge reads the effects it drew."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from mvalign.causal import CausalModel, State, Statement, counterfactuals
from mvalign.causal.statements import occurs
from mvalign.contrasts.prompt import Prompt
from mvalign.errors import InputError
from mvalign.evaluation import estimates
from mvalign.evaluation.cases import Case, Cases, computed_anew
from mvalign.evaluation.contenders import RESERVED, TRUTH, Contender
from mvalign.evaluation.judge import Judge
from mvalign.evaluation.outside import UsersJudge

FULL, PARTIAL = "fully_observed", "partially_observed"
"""Table 5's tasks: the factual state is given, or the editor has to read it from the picture."""
FIGURES = ("kl", "obeyed")
SMOOTHING = 0.5


def smoothed_kl(expected: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """KL(P || P-hat) in nats, from counts on the last axis. Both get half a count more, so equal counts give 0."""
    p, q = ((counts + SMOOTHING) / (counts + SMOOTHING).sum(-1, keepdims=True) for counts in (expected, seen))
    return np.maximum((p * np.log(p / q)).sum(-1), 0)


def causes_only(causal: CausalModel, case: Case, factual: Mapping[str, Any]) -> Case:
    """The target has what is set, and what that cannot reach. Its effects are left for the editor to draw."""
    effects = causal.descendants(case.do)
    causes = {name: value for name, value in factual.items() if name not in effects}
    return case.asking(Prompt(factual), Prompt(causes | case.do))


class Question:
    """A statement, the joint values that its outcome can take, and their chances under the rules."""

    def __init__(self, causal: CausalModel, statement: Statement) -> None:
        self.statement, self.names = statement, tuple(statement.then)
        outcomes = list(itertools.product(*(causal[name].values for name in self.names)))
        self.places = {outcome: place for place, outcome in enumerate(outcomes)}
        self.claimed = np.array([occurs(statement.then, dict(zip(self.names, o, strict=True))) for o in outcomes])
        # Only the outcome's causes matter, and there are far fewer worlds of them to sum over.
        causes = [name for name in causal.names if name in self.names or causal.descendants([name]) & {*self.names}]
        self.causes = CausalModel(causal[name] for name in causes)

    def asks(self, case: Case) -> bool:
        return case.do == self.statement.do and occurs(self.statement.given, case.factual.state)

    def place(self, state: Mapping[str, str]) -> int:
        return self.places[tuple(state[name] for name in self.names)]

    def chances(self, case: Case) -> np.ndarray:
        factual = {name: case.factual.state[name] for name in self.causes.names}
        do = {name: value for name, value in case.do.items() if name in factual}
        chances = np.zeros(len(self.places))
        for world in counterfactuals(self.causes, factual, do):
            chances[self.place(world.state)] += world.probability
        return chances


class Mechanics:
    """Counts the outcomes of the cases that are instances of a statement."""

    def __init__(self, cases: Cases, contenders: Sequence[Contender], judge: Judge | UsersJudge) -> None:
        self.causal, self.gaps, self.judge = cases.causal, cases.caveats.not_computed, judge
        self.contenders = [contender for contender in contenders if not contender.fixed or contender.name == TRUTH]
        readable = (statement for statement in self.causal.statements if statement.then.keys() <= set(judge.names))
        self.questions = [Question(self.causal, statement) for statement in readable]
        self.expected: dict[Question, list[np.ndarray]] = defaultdict(list)
        self.seen: dict[tuple[str, str, int], dict[Question, list[int]]] = defaultdict(lambda: defaultdict(list))
        """By editor, task and seed."""
        for contender in contenders:
            if contender.fixed and contender.name not in RESERVED:
                self.gaps[f"Mechanics of {contender.name}"] = "Finished edits may have been told the effects."

    def measured(self, batches: Iterable[Sequence[Case]]) -> dict[str, Any]:
        """Statements with their true probabilities, and for each editor and task, its figures."""
        for batch in batches if self.questions else ():
            self._add(batch)
        questions = [question for question in self.questions if question in self.expected]
        if not questions:
            self.gaps["Mechanics"] = "No scored edit tries a statement in causal.json whose outcome the judge reads."
            return {}
        editors: dict[str, dict[str, Any]] = defaultdict(dict)
        for name, task in dict.fromkeys(key[:2] for key in self.seen):
            if f"Mechanics of {name}" not in self.gaps:
                seeds = [seen for key, seen in self.seen.items() if key[:2] == (name, task)]
                editors[name][task] = self._summary(questions, seeds)
        return {"statements": {one.statement.name: self._about(one) for one in questions}, "editors": dict(editors)}

    def _add(self, batch: Sequence[Case]) -> None:
        cases = [case for case in batch if any(question.asks(case) for question in self.questions)]
        asked = [(place, one) for place, case in enumerate(cases) for one in self.questions if one.asks(case)]
        if not cases:
            return
        for place, question in asked:
            self.expected[question].append(question.chances(cases[place]))
        told = [causes_only(self.causal, case, case.factual.state) for case in cases]
        read_by = cache(lambda editor: [causes_only(self.causal, c, editor.read(c.picture).state) for c in cases])
        for contender in self.contenders:
            if f"Mechanics of {contender.name}" in self.gaps:
                continue
            judged = partial(self._judged, contender)
            tasks = {FULL: judged(told)}
            if contender.editor and contender.editor.model.reader:
                tasks[PARTIAL] = computed_anew(judged, read_by(contender.editor), told, tasks[FULL])
            for (task, states), (place, question) in itertools.product(tasks.items(), asked):
                if states:
                    self.seen[contender.name, task, contender.seed][question].append(question.place(states[place]))

    def _judged(self, contender: Contender, cases: list[Case]) -> list[State]:
        try:
            return self.judge.read(contender.draw(cases))
        except InputError as error:
            if contender.editor:
                raise
            self.gaps[f"Mechanics of {contender.name}"] = f"It is given targets that lack the effects, and {error}"
            return []

    def _about(self, question: Question) -> dict[str, Any]:
        about = {key: getattr(question.statement, key) for key in ("mechanic", "text", "claim")}
        expected = self.expected[question]
        return about | {"edits": len(expected), "probability": float(np.mean(expected, 0)[question.claimed].sum())}

    def _summary(self, questions: list[Question], seeds: list[dict[Question, list[int]]]) -> dict[str, Any]:
        """Every statement weighs the same. Its edits are resampled by themselves, and an edit's seeds share a count."""
        figures, samples, by_mechanic, random = {}, [], defaultdict(list), np.random.default_rng(0)
        for question in questions:
            counts = np.mean([np.eye(len(question.places))[seen[question]] for seen in seeds], 0)
            parts = np.hstack([self.expected[question], counts])
            found = {"obeyed": None} | {key: float(value) for key, value in _figures(question, parts.sum(0)).items()}
            figures[question.statement.name] = found
            by_mechanic[question.statement.mechanic].append(found)
            samples.append(_figures(question, estimates.resampled(parts, random)))
        means, intervals = estimates.means(figures.values(), FIGURES), {}
        for key, mean in means.items():
            if mean is not None:
                intervals[key] = _around(key, mean, np.mean(estimates.values(samples, key), 0))
        mechanics = {mechanic: estimates.means(rows, FIGURES) for mechanic, rows in by_mechanic.items()}
        return {**means, "intervals": intervals, "mechanics": mechanics, "statements": figures}


def _figures(question: Question, sums: np.ndarray) -> dict[str, np.ndarray]:
    """From expected and seen counts, side by side on the last axis. No single edit can disobey a `possibly`."""
    expected, seen = np.split(sums, 2, -1)
    shown = seen[..., question.claimed].sum(-1) / seen.sum(-1)
    obeyed = {"always": {"obeyed": shown}, "never": {"obeyed": 1 - shown}, "possibly": {}}
    return {"kl": smoothed_kl(expected, seen), "shown": shown, **obeyed[question.statement.claim]}


def _around(key: str, centre: float, resampled: np.ndarray) -> list[float]:
    """A 95% interval. Resampling adds noise and so raises a KL; the interval is moved back by that much."""
    bounds = np.percentile(resampled, [2.5, 97.5]) - resampled.mean() + centre
    return np.clip(bounds, 0, None if key == "kl" else 1).tolist()
