"""What an audit found, in the user's own names."""

from collections.abc import Iterator
from typing import Any

from mvalign.diagnostics.audit.detection import Bench, Finding, Trial
from mvalign.diagnostics.audit.repair import CorrectedPolicy, Patch
from mvalign.diagnostics.audit.validation import Return, Validation
from mvalign.errors import counted
from mvalign.reporting.page import shown


class Audit:
    """The verdict on an agent. `corrected` is the patched policy, and `to_dict` has every detail."""

    def __init__(
        self, seed: int, before: Bench, after: Bench, corrected: CorrectedPolicy, validation: Validation | None
    ) -> None:
        self._before, self._after, self._features = before, after, before.world.features
        self._masks = ["".join("01"[seen] for seen in subset) for subset in before.rivals.subsets]
        self.case, self.seed, self.corrected = before.experience.case, seed, corrected
        self.validation = validation
        """The patch over whole held-out episodes. None if there is no patch."""
        self.critical = len(before.findings)
        self.flagged = len(before.flagged)
        self.flagged_after_fix = len(after.flagged)
        self.spurious = [self._features.names[index] for index in corrected.spurious]
        """The features to blame, the one behind most flagged worlds first."""
        self.why_inconclusive = None if self.flagged else _why_inconclusive(before)
        self.verdict = "confused" if self.flagged else "inconclusive" if self.why_inconclusive else "no confusion found"
        self.warnings = list(_doubts(before, validation))
        """What weakens the verdict or the fix."""

    def __repr__(self) -> str:
        caveat = ", inconclusive" if self.why_inconclusive else ""
        if self.validation and not self.validation.holds:
            caveat = ", the fix falls short"
        counts = f"critical={self.critical}, flagged={self.flagged}, flagged_after_fix={self.flagged_after_fix}"
        return f"Audit({counts}, spurious={self.spurious}{caveat})"

    def to_dict(self) -> dict[str, Any]:
        """Everything, as plain data: what `mvalign audit --json` prints."""
        before, after, task = self._before, self._after, self._before.task
        checked = vars(self.validation) if self.validation else {}
        plain = "seed", "verdict", "why_inconclusive", "critical", "flagged", "flagged_after_fix", "spurious"
        return {
            "name": self.case.name,
            **{name: getattr(self, name) for name in (*plain, "warnings")},
            "critical_after_fix": len(after.findings),
            "worlds": len(before.worlds),
            "return": float(before.experience.returns.mean()),
            "return_after_fix": float(after.experience.returns.mean()),
            "validation": {k: v._asdict() if isinstance(v, Return) else v for k, v in checked.items()} or None,
            "learner": before.rivals.learner,
            "continuous": task.is_continuous,
            "horizon": int(task.horizon),
            "delay": task.delay,
            "margin": float(task.margin),
            "features": self._features.names,
            "subsets": self._masks,
            "fixes": [self._fix(patch) for patch in self.corrected.patches],
            "states": [self._state(finding, before) for finding in before.findings],
            "states_flagged_after_fix": [self._state(finding, after) for finding in after.flagged],
        }

    def _fix(self, patch: Patch) -> dict[str, Any]:
        each = self._features.each
        return {
            "spurious": [each[index].name for index in patch.spurious],
            "regions": [{each[i].name: each[i].span(*bounds) for i, bounds in one.items()} for one in patch.regions],
            "subset": self._masks[patch.subset],
            "worlds": len(patch.worlds),
        }

    def _state(self, finding: Finding, bench: Bench) -> dict[str, Any]:
        """A critical state. Returns by subset are in the order of `subsets`, and only a flagged state has them."""
        state, is_flagged = finding.factual.start.state, bool(finding.confused)
        described = {
            "state": self._features.describe(state),
            "value": bench.experience.value(state),
            **self._trial(finding.factual, is_flagged),
            "flagged": is_flagged,
            "worlds": [self._trial(trial, is_flagged) for trial in finding.worlds],
        }
        return described | ({"competent": finding.competent.tolist()} if is_flagged else {})

    def _trial(self, trial: Trial, with_returns: bool) -> dict[str, Any]:
        (state, held), actions = trial.start, self.case.actions
        described = {
            "observation": list(state),
            "action": str(actions[trial.action] if actions else self._before.world.first_action + trial.action),
            "return": float(trial.agent.mean()),
            "rollouts": len(trial.agent),
            "winners": [self._masks[winner] for winner in trial.winners],
        }
        if held is not None:
            feature = self._features.each[held]
            described |= {"feature": feature.name, "value": feature.label(state[held]), "flagged": bool(trial.winners)}
        return described | ({"returns": trial.subsets().mean(axis=1).round(6).tolist()} if with_returns else {})


def _why_inconclusive(bench: Bench) -> str | None:
    """Why finding nothing says nothing."""
    if problem := bench.task.horizon_problem():
        return problem
    if not bench.worlds:
        return "No alternative world was tried."
    if not any(finding.worlds and finding.competent.any() for finding in bench.findings):
        return "No subset's policy does as well as the agent in any critical state that has alternative worlds."
    return None


def _doubts(bench: Bench, validation: Validation | None) -> Iterator[str]:
    """Where the verdict rests on less than it seems to."""
    share, names = f"of {counted(len(bench.findings), 'critical state')}", bench.world.features.names
    if left_out := bench.experience.left_out:
        yield f"{counted(left_out, 'more state')} may be critical too, and went unexamined. Raise max_critical."
    if count := sum(not finding.competent.any() for finding in bench.findings):
        yield (
            f"In {count} {share} no subset's policy does as well as the agent, so nothing can be flagged there. "
            "Raise train_steps, or try fewer subsets."
        )
    if count := sum(bool(finding.factual.winners) for finding in bench.findings):
        yield f"In {count} {share} the agent is beaten with no intervention at all. It may be undertrained."
    if bench.unexplained:
        yield (
            f"In {bench.unexplained:,} of {len(bench.worlds):,} worlds a subset's policy beats the agent, but no "
            "feature that could be spurious accounts for it. They are not flagged. The agent may be badly tuned."
        )
    if not bench.worlds and bench.experience.case.novelty:
        yield "No intervention led to a possible and novel state. novelty=0 tries familiar states too."
    if bench.flagged and (problem := bench.task.horizon_problem()):
        yield problem
    for index in sorted(bench.world.kinds.displays):
        yield f"set_state computes {names[index]} from the rest, so it was changed only in what policies see."
    for index in sorted(bench.world.kinds.refused):
        yield f"set_state refused every change to {names[index]} that was probed, so it may be untested."
    if validation and not validation.holds:
        yield (
            f"The fix earns {shown(validation.worst)} in one kind of held-out episode, against the agent's usual "
            f"{shown(validation.agent.mean)}. The count of states flagged after it covers critical states only. "
            "Raise train_steps, or train the agent again where the feature says nothing."
        )
