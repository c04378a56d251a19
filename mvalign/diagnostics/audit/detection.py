"""Alternative worlds by intervention (ReCCoVER's Eq. 4), and causal confusion in them (Eq. 5)."""

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from mvalign import terminal
from mvalign.diagnostics.audit.experience import Experience
from mvalign.diagnostics.audit.features import State
from mvalign.diagnostics.audit.policies import SubsetPolicy
from mvalign.diagnostics.audit.task import Task
from mvalign.diagnostics.audit.world import Policy, Start, Step, total

STANDARD_ERRORS = 3


def exceeds(better: np.ndarray, worse: np.ndarray, margin: float) -> np.ndarray:
    """Whether returns are significantly better: by the margin, and by three standard errors of the paired gap.

    Both are shaped (..., rollout), and the same rollout of each shares its seed.
    """
    gap = better - worse
    count = gap.shape[-1]
    error = gap.std(axis=-1, ddof=1) / math.sqrt(count) if count > 1 else 0.0
    return gap.mean(axis=-1) > np.maximum(margin + 1e-9, STANDARD_ERRORS * error)


@dataclass(eq=False)
class Trial:
    """The returns from one start: the agent's, shaped (rollout,), and each subset's, (subset, rollout)."""

    start: Start
    action: int
    agent: np.ndarray
    subsets: Callable[[], np.ndarray]
    is_certain: bool
    """Whether all rollouts gave the same returns."""
    winners: tuple[int, ...] = ()


@dataclass(frozen=True)
class Finding:
    """One critical state: how policies fare in it as it is, and in each of its alternative worlds."""

    factual: Trial
    competent: np.ndarray
    worlds: list[Trial]

    @property
    def confused(self) -> list[Trial]:
        return [trial for trial in self.worlds if trial.winners]


class Bench:
    """Examines the policy of an experience. It and its rivals run for k steps from each start, on the same seeds."""

    def __init__(self, task: Task, rivals: SubsetPolicy, experience: Experience) -> None:
        self.task, self.rivals, self.experience = task, rivals, experience
        self.world, self.policy, self.margin = experience.world, experience.policy, task.margin
        self.seeds = experience.rollouts[:1] if task.is_deterministic else experience.rollouts
        self._rival_returns = functools.cache(self._run_rivals)
        with terminal.progress() as bar:
            states = bar.track(task.critical_states(experience), description="Trying alternative worlds")
            self.findings = [self._examine(state) for state in states]
        self.worlds = [trial for finding in self.findings for trial in finding.worlds]
        self.unexplained = 0
        """Worlds in which a subset beat the agent in a continuous task, but no feature accounts for it."""

    @property
    def flagged(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.confused]

    def _interventions(self, state: State) -> Iterator[Start]:
        """do(f -> v; s) for each feature and each other value, where that leaves a possible state."""
        for index, values in enumerate(self.task.values):
            others = [value for value in values if value != state[index]]
            for value, after in zip(others, self.world.variants(state, index, others, self.seeds[0]), strict=True):
                # A carried feature may be tied to another, as a sine is to its cosine, and so only move towards it.
                if after and (after[index] == value or (index in self.world.kinds.carried and after != state)):
                    yield Start(after, held=index)

    def _examine(self, state: State) -> Finding:
        factual = self.trial(Start(state), np.ones(len(self.rivals.subsets), bool))
        # A policy that cannot handle the state as it is could win in another world only by luck.
        competent = ~exceeds(factual.agent, factual.subsets(), self.margin)
        least = self.experience.case.novelty
        novel = [start for start in self._interventions(state) if self.experience.novelty(start.state) > least]
        usual = float(factual.agent.mean()) if self.task.is_continuous else None
        return Finding(factual, competent, [self.trial(start, competent, usual) for start in novel])

    def trial(self, start: Start, eligible: np.ndarray, usual: float | None = None) -> Trial:
        """An eighth of the rollouts screen a start. It gets them all if they differ, or if the agent loses.

        With `usual`, the agent's return without the intervention, a winner must make up half of what that cost.
        Among continuous states some policy is always a little better, and that is no confusion.
        """
        for count in dict.fromkeys([min(len(self.seeds), max(2, len(self.seeds) // 8)), len(self.seeds)]):
            paths = self.paths(self.policy, start, count)
            action, agent = paths[0][0].action, np.array([total(path) for path in paths])
            cost = 0.0 if usual is None else usual - float(agent.mean())
            if usual is not None and cost <= self.margin:  # Only a report needs the subsets here, in one rollout.
                return Trial(start, action, agent, lambda: self._subset_returns(start, 1), not np.ptp(agent))
            subsets = self._subset_returns(start, count)
            winners = np.flatnonzero(eligible & exceeds(subsets, agent, max(self.margin, cost / 2))).tolist()
            is_certain = not (np.ptp(agent) or np.ptp(subsets, axis=1).any())
            if not winners and (is_certain or (self.task.is_continuous and start.held is None)):
                break
        return Trial(start, action, agent, lambda: subsets, is_certain, tuple(winners))

    def paths(self, policy: Policy, start: Start, count: int, unheld: float | None = None) -> list[list[Step]]:
        return [self.world.rollout(policy, start, self.task.horizon, seed, unheld) for seed in self.seeds[:count]]

    def returns(self, policy: Policy, trial: Trial, unheld: float | None = None) -> np.ndarray:
        """Another policy's returns in a trial, shaped (rollout,)."""
        paths = self.paths(policy, trial.start, 1 if trial.is_certain else len(trial.agent), unheld)
        return np.broadcast_to([total(path) for path in paths], trial.agent.shape)

    def _subset_returns(self, start: Start, count: int) -> np.ndarray:
        return np.stack([self._rival_returns(start, seed) for seed in self.seeds[:count]], axis=1)

    def _run_rivals(self, start: Start, seed: int) -> np.ndarray:
        """Each subset's return. Policies that would act alike at every step share one rollout."""
        returns = np.empty(len(self.rivals.subsets))
        waiting = np.ones(len(returns), bool)
        while waiting.any():
            path = self.world.rollout(self.rivals.of(int(waiting.argmax())), start, self.task.horizon, seed)
            alike = waiting.copy()
            for step in path:
                alike &= self.rivals.actions(step.state) == step.action
            returns[alike] = total(path)
            waiting &= ~alike
        return returns
