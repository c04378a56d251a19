"""Did it learn the mechanic? Appendix H.1: the editor is told causes only, and a judge reads the effects it drew."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from mvalign.causal import CausalModel, State, Statement, counterfactuals
from mvalign.causal.statements import occurs
from mvalign.contrasts.contrast import Pixels
from mvalign.contrasts.prompt import Prompt
from mvalign.errors import InputError
from mvalign.evaluation import estimates
from mvalign.evaluation.cases import Case
from mvalign.evaluation.caveats import Caveats
from mvalign.evaluation.contenders import RESERVED, TRUTH, Contender, Request
from mvalign.evaluation.judge import AnyJudge

FULL, PARTIAL = "fully_observed", "partially_observed"
"""Table 5's tasks: the factual state is given, or the editor has to read it from the picture."""
SMOOTHING = 0.5


def smoothed_kl(expected: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """KL(P || P-hat) in nats, from counts on the last axis. Both get half a count more, so equal counts give 0."""
    p, q = ((counts + SMOOTHING) / (counts + SMOOTHING).sum(-1, keepdims=True) for counts in (expected, seen))
    return np.maximum((p * np.log(p / q)).sum(-1), 0)


def causes_only(causal: CausalModel, factual: Mapping[str, str], do: State) -> Prompt:
    """What the intervention sets and what it cannot reach. Its effects are left for the editor to draw."""
    effects = causal.descendants(do)
    return Prompt({name: value for name, value in factual.items() if name not in effects} | do)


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
    """Takes batches of cases, and counts the outcomes of those that are instances of a statement."""

    def __init__(self, causal: CausalModel, contenders: Sequence[Contender], judge: AnyJudge, caveats: Caveats) -> None:
        self.causal, self.judge, self.caveats = causal, judge, caveats
        self.contenders = [contender for contender in contenders if contender.draw or contender.name == TRUTH]
        self.questions = [Question(causal, one) for one in causal.statements if one.then.keys() <= set(judge.names)]
        self.expected: dict[Question, list[np.ndarray]] = defaultdict(list)
        self.seen: dict[tuple[str, str], dict[Question, list[int]]] = defaultdict(lambda: defaultdict(list))
        for contender in contenders:
            if not contender.draw and contender.name not in RESERVED:
                reason = "Finished edits may have been told the effects."
                caveats.not_computed[f"Mechanics of {contender.name}"] = reason

    def add(self, batch: Sequence[Case]) -> None:
        cases, asked = [], []
        for case in batch:
            questions = [question for question in self.questions if question.asks(case)]
            if questions:
                cases.append(case)
                asked.append(questions)
            for question in questions:
                self.expected[question].append(question.chances(case))
        if not cases:
            return
        read_by = cache(lambda editor: [editor.read(case.picture).state for case in cases])
        for contender in list(self.contenders):
            read = read_by(contender.editor) if contender.editor and contender.editor.model.reader else None
            for task, states in self._judged(contender, cases, read).items():
                for questions, state in zip(asked, states, strict=True):
                    for question in questions:
                        self.seen[contender.name, task][question].append(question.place(state))

    def _judged(self, contender: Contender, cases: list[Case], read: list[State] | None) -> dict[str, list[State]]:
        try:
            full = self.judge.read(self._draw(contender, [(case, dict(case.factual.state)) for case in cases]))
        except InputError as error:
            if contender.editor:
                raise
            self._give_up(contender, f"It is given targets that lack the effects, and {error}")
            return {}
        if read is None:
            return {FULL: full}
        partial = list(full)
        misread = [index for index, case in enumerate(cases) if read[index] != case.factual.state]
        if misread:
            again = self.judge.read(self._draw(contender, [(cases[index], read[index]) for index in misread]))
            for index, state in zip(misread, again, strict=True):
                partial[index] = state
        return {FULL: full, PARTIAL: partial}

    def _draw(self, contender: Contender, known: list[tuple[Case, State]]) -> list[Pixels]:
        if not contender.draw:
            return contender.told([case for case, _ in known])
        return contender.draw([Request(c.picture, Prompt(s), causes_only(self.causal, s, c.do)) for c, s in known])

    def _give_up(self, contender: Contender, reason: str) -> None:
        self.contenders.remove(contender)
        self.seen.pop((contender.name, FULL), None)
        self.caveats.not_computed[f"Mechanics of {contender.name}"] = reason

    def results(self) -> dict[str, Any]:
        """Statements with their true probabilities, and for each editor and task, its figures."""
        questions = [question for question in self.questions if question in self.expected]
        if not questions:
            return {}
        statements = {}
        for question in questions:
            statement, expected = question.statement, self.expected[question]
            statements[statement.name] = {
                "mechanic": statement.mechanic,
                "text": statement.text,
                "claim": statement.claim,
                "edits": len(expected),
                "probability": float(np.mean(expected, 0)[question.claimed].sum()),
            }
        editors: dict[str, dict[str, Any]] = defaultdict(dict)
        for (name, task), seen in self.seen.items():
            editors[name][task] = self._summary({question: seen[question] for question in questions})
        return {"statements": statements, "editors": dict(editors)}

    def _summary(self, seen: dict[Question, list[int]]) -> dict[str, Any]:
        """Every statement weighs the same. Its edits are resampled by themselves."""
        figures, samples, random = {}, [], np.random.default_rng(0)
        for question, places in seen.items():
            parts = np.hstack([self.expected[question], np.eye(len(question.places))[places]])
            found = _figures(question, parts.sum(0))
            figures[question.statement.name] = {"obeyed": None} | {key: float(value) for key, value in found.items()}
            samples.append(_figures(question, estimates.resampled(parts, random)))
        means, intervals = _means(figures.values()), {}
        for key, mean in means.items():
            resampled = [found[key] for found in samples if key in found]
            if resampled:
                intervals[key] = _around(key, mean, np.mean(resampled, 0))
        by_mechanic = defaultdict(list)
        for question in seen:
            by_mechanic[question.statement.mechanic].append(figures[question.statement.name])
        mechanics = {mechanic: _means(rows) for mechanic, rows in by_mechanic.items()}
        return {**means, "intervals": intervals, "mechanics": mechanics, "statements": figures}


def _means(rows: Collection[estimates.Row]) -> dict[str, float | None]:
    return {"kl": estimates.mean(rows, "kl"), "obeyed": estimates.mean(rows, "obeyed")}


def _figures(question: Question, sums: np.ndarray) -> dict[str, np.ndarray]:
    """From expected and seen counts, side by side on the last axis. No single edit can disobey a `possibly`."""
    expected, seen = np.split(sums, 2, -1)
    shown = seen[..., question.claimed].sum(-1) / seen.sum(-1)
    obeyed = {"always": {"obeyed": shown}, "never": {"obeyed": 1 - shown}, "possibly": {}}
    return {"kl": smoothed_kl(expected, seen), "shown": shown, **obeyed[question.statement.claim]}


def _around(key: str, centre: float | None, resampled: np.ndarray) -> list[float]:
    """A 95% interval. Resampling adds noise and so raises a KL; the interval is moved back by that much."""
    bounds = np.percentile(resampled, [2.5, 97.5]) - resampled.mean() + (centre or 0)
    return np.clip(bounds, 0, None if key == "kl" else 1).tolist()
