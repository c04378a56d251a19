"""What an audit found, in the user's own names."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from mvalign.diagnostics.audit.case import Case
from mvalign.diagnostics.audit.critical import Experience
from mvalign.diagnostics.audit.detection import Finding, Trial
from mvalign.diagnostics.audit.features import Features, spell
from mvalign.diagnostics.audit.repair import CorrectedPolicy, Patch, Region
from mvalign.diagnostics.audit.task import Task
from mvalign.diagnostics.audit.validation import Validation


@dataclass(frozen=True)
class Pass:
    """One examination of one policy."""

    findings: list[Finding]
    experience: Experience
    left_out: int
    unexplained: int = 0
    """Worlds in which a subset beat the agent in a continuous task, but no feature accounts for it."""

    @property
    def flagged(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.confused]

    @property
    def worlds(self) -> int:
        return sum(len(finding.worlds) for finding in self.findings)

    def doubts(self) -> Iterator[str]:
        """Where the verdict rests on less than it seems to."""
        share = f"of {len(self.findings)} critical states"
        if self.left_out:
            yield f"{self.left_out:,} less visited states may be critical too, and were left out. Raise max_critical."
        if count := sum(not finding.competent.any() for finding in self.findings):
            yield (
                f"In {count} {share} no subset's policy does as well as the agent, so nothing can be flagged there. "
                "Raise train_steps, or try fewer subsets."
            )
        if count := sum(bool(finding.factual.winners) for finding in self.findings):
            yield f"In {count} {share} the agent is beaten with no intervention at all. It may be undertrained."
        if self.unexplained:
            yield (
                f"In {self.unexplained:,} of {self.worlds:,} worlds a subset's policy beats the agent, but no feature "
                "that could be spurious accounts for it. They are not flagged. The agent may be badly tuned."
            )
        if not self.worlds:
            yield "No intervention led to a novel state, so none was tried. novelty=0 tries familiar states too."


@dataclass(frozen=True, repr=False)
class Audit:
    """The verdict on an agent. `corrected` is the patched policy, and `to_dict` has every detail."""

    case: Case
    seed: int
    _learner: str
    _margin: float
    _before: Pass
    _after: Pass
    corrected: CorrectedPolicy
    _task: Task
    validation: Validation | None
    """The patch over whole held-out episodes. None if there is no patch."""

    @property
    def verdict(self) -> str:
        """One of "confused", "no confusion found" and "inconclusive"."""
        if self.flagged:
            return "confused"
        return "inconclusive" if self._why_inconclusive() else "no confusion found"

    @property
    def warnings(self) -> list[str]:
        """What weakens the verdict or the fix."""
        found = list(self._before.doubts())
        if self._task.is_too_short and self.flagged:
            found.append(self._task.horizon_problem())
        for index in sorted(self._task.kinds.displays):
            name = self._features.names[index]
            found.append(f"set_state computes {name} from the rest, so it was changed only in what policies see.")
        for index in sorted(self._task.kinds.refused):
            found.append(f"set_state refuses every change to {self._features.names[index]}, so it was not tested.")
        if self.validation is not None and not self.validation.holds:
            found.append(self.validation.shortfall())
        return found

    @property
    def critical(self) -> int:
        return len(self._before.findings)

    @property
    def flagged(self) -> int:
        return len(self._before.flagged)

    @property
    def flagged_after_fix(self) -> int:
        return len(self._after.flagged)

    @property
    def spurious(self) -> list[str]:
        """The features to blame, the one behind most flagged worlds first."""
        return [self._features.names[index] for index in self.corrected.spurious]

    def __repr__(self) -> str:
        caveat = ", inconclusive" if self.verdict == "inconclusive" else ""
        if self.validation is not None and not self.validation.holds:
            caveat = ", the fix falls short"
        return (
            f"Audit(critical={self.critical}, flagged={self.flagged}, "
            f"flagged_after_fix={self.flagged_after_fix}, spurious={self.spurious}{caveat})"
        )

    def to_dict(self) -> dict[str, Any]:
        """Everything, as plain data: what `mvalign audit --json` prints."""
        return {
            "name": self.case.name,
            "seed": int(self.seed),
            "verdict": self.verdict,
            "why_inconclusive": None if self.flagged else self._why_inconclusive(),
            "critical": self.critical,
            "flagged": self.flagged,
            "flagged_after_fix": self.flagged_after_fix,
            "spurious": self.spurious,
            "warnings": self.warnings,
            "critical_after_fix": len(self._after.findings),
            "worlds": self._before.worlds,
            "return": float(self._before.experience.returns.mean()),
            "return_after_fix": float(self._after.experience.returns.mean()),
            "validation": None if self.validation is None else self.validation.to_dict(),
            "learner": self._learner,
            "continuous": self._task.is_continuous,
            "horizon": int(self._task.horizon),
            "delay": self._task.delay,
            "margin": float(self._margin),
            "features": self._features.names,
            "subsets": self._masks,
            "fixes": [self._fix(patch) for patch in self.corrected.patches],
            "states": [self._state(finding) for finding in self._before.findings],
            "states_flagged_after_fix": [self._state(finding) for finding in self._after.flagged],
        }

    def _why_inconclusive(self) -> str | None:
        """Why finding nothing says nothing."""
        if self._task.is_too_short:
            return self._task.horizon_problem()
        if not self._before.worlds:
            return "No alternative world was tried."
        if not any(finding.competent.any() for finding in self._before.findings):
            return "No subset's policy does as well as the agent in any critical state."
        return None

    @property
    def _features(self) -> Features:
        return self.corrected.rivals.features

    @property
    def _masks(self) -> list[str]:
        return [spell(subset) for subset in self.corrected.rivals.subsets]

    def _fix(self, patch: Patch) -> dict[str, Any]:
        return {
            "spurious": [self._features.names[index] for index in patch.spurious],
            "regions": [self._region(region) for region in patch.regions],
            "subset": self._masks[patch.subset],
            "worlds": len(patch.worlds),
        }

    def _region(self, region: Region) -> dict[str, str]:
        each = self._features.each
        return {
            each[index].name: " to ".join(dict.fromkeys(map(each[index].label, bounds)))
            for index, bounds in region.items()
        }

    def _state(self, finding: Finding) -> dict[str, Any]:
        """A critical state. Returns by subset are in the order of `subsets`, and only a flagged state has them."""
        described = {
            "state": self._features.describe(finding.factual.start.state),
            "value": finding.value,
            "flagged": bool(finding.confused),
            **self._trial(finding.factual, finding),
            "worlds": [self._world(trial, finding) for trial in finding.worlds],
        }
        return described | ({"competent": finding.competent.tolist()} if finding.confused else {})

    def _world(self, trial: Trial, finding: Finding) -> dict[str, Any]:
        assert trial.start.held is not None
        feature, masks = self._features.each[trial.start.held], self._masks
        return {
            "feature": feature.name,
            "value": feature.label(trial.start.state[trial.start.held]),
            "flagged": bool(trial.winners),
            "winners": [masks[winner] for winner in trial.winners],
            **self._trial(trial, finding),
        }

    def _trial(self, trial: Trial, finding: Finding) -> dict[str, Any]:
        first = int(self.case.env.action_space.start)  # type: ignore[attr-defined]
        described = {
            "observation": list(trial.start.state),
            "action": str(self.case.actions[trial.action] if self.case.actions else first + trial.action),
            "return": float(trial.agent.mean()),
            "rollouts": len(trial.agent),
        }
        return described | ({"returns": trial.subsets.mean(axis=1).round(6).tolist()} if finding.confused else {})
