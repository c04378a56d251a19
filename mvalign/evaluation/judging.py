"""Who judges the edits, if anyone can, and the figures that come of it."""

from typing import IO, Any

import torch

from mvalign.contrasts.contrast import ContrastSource
from mvalign.errors import InputError
from mvalign.evaluation import metrics, realism
from mvalign.evaluation.cases import Cases, Testbed
from mvalign.evaluation.effectiveness import Exhibits
from mvalign.evaluation.judge import AnyJudge, judge_for, size_for
from mvalign.evaluation.users_judge import JudgeFunction, UsersJudge
from mvalign.files import cache_folder

FEWEST_TO_JUDGE = 8
IN_FEATURES = "Realism and minimality"


class Judging:
    """What can go wrong is found here, before the scoring. Our judge trains after it."""

    def __init__(self, testbed: Testbed, cases: Cases, function: JudgeFunction | None, spool: IO[bytes]) -> None:
        first = next(iter(cases))  # With nothing to score, this says so.
        if function and not cases.causal.names:
            raise InputError(f"{cases.name} has no variables for a judge to read. Leave the judge out.")
        self.cases, self.exhibits = cases, None
        self.users = UsersJudge(function, cases.causal, first.picture) if function else None
        self.data = self._training_data(testbed)
        if self.users:
            self.exhibits = Exhibits(spool, cases.size, cases.causal)
        elif self.data:
            self.exhibits = Exhibits(spool, size_for(self.data), cases.causal)

    def judged(self, device: torch.device) -> tuple[AnyJudge | None, dict[str, Any]]:
        """The judge, and its sections of `metrics.json`."""
        sections: dict[str, Any] = {"judge": {}, "interventions": {}, "realism": {}}
        ours = judge_for(self.data, self.cases.options.judge_steps, device) if self.data else None
        judge = self.users or ours
        if not (judge and self.exhibits):
            return None, sections
        found = self.exhibits.show_to(judge)
        sections["judge"] = metrics.judge(judge, found.on_true_pictures)
        sections["interventions"] = metrics.interventions(found.by_intervention, self.cases.causal)
        if ours and self.data:
            sections["realism"] = realism.measured(self.exhibits, ours, self.data)
            if not sections["realism"]:
                self.cases.caveats.not_computed[IN_FEATURES] = "They need two or more visible edits."
        return judge, sections

    def _training_data(self, testbed: Testbed) -> ContrastSource | None:
        """Of our judge, if it is to train."""
        data, steps = testbed.judge_data or self.cases.unscored(), self.cases.options.judge_steps
        if not self.cases.causal.names:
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
