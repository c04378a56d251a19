"""Does what was set show, and did the rest stay? The pictures wait in a file, so that other scores need no judge."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import IO, Any

import numpy as np
import torch

from mvalign.causal import State
from mvalign.config import SMALL_SIDE
from mvalign.contrasts.contrast import ContrastSource, Pixels, evenly, spread
from mvalign.contrasts.pictures.scaling import fit
from mvalign.errors import InputError
from mvalign.evaluation.cases import Cases
from mvalign.evaluation.contenders import COPY
from mvalign.evaluation.estimates import Row, means
from mvalign.evaluation.judge import Accuracy, Judge, agrees, judge_data, judge_for
from mvalign.evaluation.outside import JudgeFunction, UsersJudge
from mvalign.evaluation.similarity import frechet, share_nearer
from mvalign.files import cache_folder
from mvalign.reading.reader import MOST_FRAMES

FEWEST_TO_JUDGE = 8
FEWEST_REAL, MOST_REAL = 32, 1000
AT_ONCE = 16
SEVERAL, IN_FEATURES = "(several)", "Realism and minimality"


class Judging:
    """What can go wrong is found here, before the scoring. Our judge trains after it."""

    def __init__(self, cases: Cases, function: JudgeFunction | None, spool: IO[bytes]) -> None:
        first = next(iter(cases))  # With nothing to score, this says so.
        if function and not cases.causal.names:
            raise InputError(f"{cases.name} has no variables for a judge to read. Leave the judge out.")
        self.cases, self.causal, self.spool = cases, cases.causal, spool
        self.users = UsersJudge(function, cases.causal, first.picture) if function else None
        self.data = self._training_data()
        self.size = judge_data(self.data).size_within(SMALL_SIDE) if self.data and not self.users else cases.size
        self.shape: tuple[int, ...] = ()
        self.exhibits: list[tuple[Mapping[str, Any], str, Row | None]] = []

    def add(self, picture: Pixels, state: Mapping[str, Any], editor: str = "", row: Row | None = None) -> None:
        """An edit that should show this state; or, with no row, a true picture, which tests the judge."""
        if self.users or self.data:
            if self.cases.timing and not self.users:
                picture = picture[evenly(len(picture), MOST_FRAMES)]
            fitted = fit(picture, self.size)
            self.shape = fitted.shape
            self.spool.write(fitted.tobytes())
            self.exhibits.append((state, editor, row))

    def judged(self, device: torch.device) -> tuple[Judge | UsersJudge | None, dict[str, Any]]:
        """The judge, and its sections of `metrics.json`. An edit's effectiveness goes into its row."""
        ours = None
        if self.data:
            ours = judge_for(self.data, self.cases.options.judge_steps, device, self.cases.testbed.trained_judge)
        judge = self.users or ours
        if not judge:
            return None, {}
        on_true_pictures, features = Accuracy(self.causal), defaultdict(list)
        by_intervention: dict[str, dict[str, Accuracy]] = defaultdict(dict)
        for (state, editor, row), seen, vector in self._shown_to(ours):
            if row is None:
                on_true_pictures.add(seen, state)
                continue
            features[editor, row["seed"]].append((vector, row["do"]))
            by_intervention[editor].setdefault(group_of(row["do"]), Accuracy(self.causal)).add(seen, state)
            if row["do"].keys() <= seen.keys():
                row["effectiveness"] = agrees(self.causal, seen, row["do"])
        whose = {"function": self.users.name} if self.users else {}
        return judge, {
            "judge": {"steps": judge.steps, **whose, **on_true_pictures.summary()},
            "interventions": {editor: self._table(groups) for editor, groups in by_intervention.items()},
            "realism": self._realism(features, ours, self.data) if ours and self.data else {},
        }

    def _shown_to(self, ours: Judge | None) -> Iterator[tuple[Any, State, Any]]:
        """Each exhibit, what the judge sees in it, and its features in our judge."""
        self.spool.seek(0)
        for start in range(0, len(self.exhibits), AT_ONCE):
            data = self.spool.read(AT_ONCE * math.prod(self.shape))
            pictures = list(np.frombuffer(data, np.uint8).reshape(-1, *self.shape))
            states, features = ours.look(pictures) if ours else ([], [None] * len(pictures))
            if self.users:
                states = self.users.read(pictures)
            yield from zip(self.exhibits[start : start + AT_ONCE], states, features, strict=True)

    def _table(self, groups: Mapping[str, Accuracy]) -> dict[str, Any]:
        """The variable that was set -> what the judge sees of each variable, and those that must not move."""
        table = {}
        for name in filter(groups.__contains__, [*self.causal.names, SEVERAL]):
            found = groups[name].summary()
            shares, errors = found["by_variable"], found["mae"]
            moving = set(shares) if name == SEVERAL else {name, *self.causal.descendants([name])}
            table[name] = {
                "edits": found["pictures"],
                "accuracy": {variable: share for variable, share in shares.items() if variable not in errors},
                "mae": errors,
                "must_not_move": [variable for variable in shares if variable not in moving],
            }
        return table

    def _realism(self, edits: Mapping[tuple[str, int], list[Any]], judge: Judge, source: ContrastSource) -> Row:
        """Do edits look like real pictures that were not scored, and stay near their own? `copy` shows the floor."""
        if len(edits.get((COPY, 0), ())) < 2:
            self.cases.caveats.not_computed[IN_FEATURES] = "They need two or more visible edits."
            return {}
        factuals, dos = zip(*edits[COPY, 0], strict=True)
        count = min(max(FEWEST_REAL, 2 * len(dos)), MOST_REAL, len(source))
        worlds = (pair[0] for pair in spread(source, count))
        pictures, states = zip(*((fit(one.picture, judge.reader.size), one.state) for one in worlds), strict=True)
        _, real = judge.look(pictures)
        alike = [real[[agrees(self.causal, state, do) for state in states]] for do in dos]
        seeds = defaultdict(list)
        for (name, _), listed in edits.items():
            features = np.array([vector for vector, _ in listed])
            shares = [share_nearer(*one) for one in zip(factuals, features, alike, strict=True) if len(one[2])]
            seeds[name].append({"realism": frechet(features, real), "minimality": np.mean(shares) if shares else None})
        scores = {name: means(rows, ("realism", "minimality")) for name, rows in seeds.items()}
        return {"features": "the judge's", "real_pictures": count, "scores": scores}

    def _training_data(self) -> ContrastSource | None:
        """Of our judge, if there is to be one."""
        data, steps = self.cases.testbed.judge_data or self.cases.unscored(), self.cases.options.judge_steps
        if not self.causal.names:
            reason = "The data has no variables for a judge to read."
        elif self.users and not steps:
            reason = "They use the features of the built-in judge. --judge-steps trains it beside yours."
        elif steps == 0:
            reason = "They need a judge, and --judge-steps is 0."
        elif data is None or len(data) < FEWEST_TO_JUDGE:
            reason = f"A judge needs {FEWEST_TO_JUDGE} or more contrasts in a training split, apart from those scored."
        else:
            cache_folder("judges")  # One that cannot be written is refused now.
            return data
        if not self.users:
            self.cases.caveats.not_computed["Effectiveness and mechanics"] = reason
        self.cases.caveats.not_computed[IN_FEATURES] = reason
        return None


def group_of(do: State) -> str:
    return next(iter(do)) if len(do) == 1 else SEVERAL
