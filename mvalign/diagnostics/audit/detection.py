"""Alternative worlds by intervention (ReCCoVER's Eq. 4), and causal confusion in them (Eq. 5)."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from mvalign.diagnostics.audit.case import Case
from mvalign.diagnostics.audit.critical import Experience
from mvalign.diagnostics.audit.features import State
from mvalign.diagnostics.audit.policies import SubsetPolicy
from mvalign.diagnostics.audit.world import Policy, Start, Step, World, total

STANDARD_ERRORS = 3
PAPERS_HORIZON = 3


def margin_of(case: Case, experience: Experience) -> float:
    return 0.1 * experience.reward_scale if case.margin is None else case.margin


def exceeds(better: np.ndarray, worse: np.ndarray, margin: float) -> np.ndarray:
    """Whether returns are significantly better: by the margin, and by three standard errors of the paired gap.

    Both are shaped (..., rollout), and the same rollout of each shares its seed.
    """
    gap = better - worse
    count = gap.shape[-1]
    error = gap.std(axis=-1, ddof=1) / math.sqrt(count) if count > 1 else 0.0
    return gap.mean(axis=-1) > np.maximum(margin + 1e-9, STANDARD_ERRORS * error)


@dataclass(frozen=True)
class Trial:
    """The returns from one start: the agent's, shaped (rollout,), and each subset's, (subset, rollout)."""

    start: Start
    agent: np.ndarray
    run_subsets: Callable[[], np.ndarray]
    winners: tuple[int, ...]
    action: int
    is_certain: bool
    """Whether all rollouts gave the same returns."""
    suspects: dict[tuple[int, ...], float] = field(default_factory=dict)
    """The features that account for it, where that was a condition of flagging it."""

    @functools.cached_property
    def subsets(self) -> np.ndarray:
        return self.run_subsets()


@dataclass(frozen=True)
class Finding:
    """One critical state: how policies fare in it as it is, and in each of its alternative worlds."""

    value: float
    factual: Trial
    competent: np.ndarray
    worlds: list[Trial]

    @property
    def confused(self) -> list[Trial]:
        return [trial for trial in self.worlds if trial.winners]


class Bench:
    """Runs policies for k steps from chosen starts, all on the same seeds."""

    def __init__(
        self,
        world: World,
        rivals: SubsetPolicy,
        case: Case,
        experience: Experience,
        seeds: Sequence[int],
        *,
        is_continuous: bool = False,
    ) -> None:
        self.world, self.rivals, self.case, self.seeds = world, rivals, case, seeds
        self.horizon, self.margin = case.horizon or PAPERS_HORIZON, margin_of(case, experience)
        self.is_continuous = is_continuous
        self.values = [world.features.values(index, list(experience.visits)) for index in range(len(world.features))]
        self._rival_returns = functools.cache(self._run_rivals)

    def interventions(self, state: State) -> Iterator[Start]:
        """do(f -> v; s) for each feature and each other value, where that leaves a possible state."""
        self.world.reset(self.seeds[0])
        for index, values in enumerate(self.values):
            for value in values:
                self.world.set(state)
                after = self.world.intervene(state, index, value) if value != state[index] else None
                if after is None:
                    continue
                # A carried feature may be tied to another, as a sine is to its cosine, and so only move towards it.
                if after[index] == value or (index in self.world.carried and after != state):
                    yield Start(after, held=index)

    def examine(self, policy: Policy, state: State, value: float, experience: Experience) -> Finding:
        factual = self.trial(policy, Start(state), np.ones(len(self.rivals.subsets), bool))
        # A policy that cannot handle the state as it is could win in another world only by luck.
        competent = ~exceeds(factual.agent, factual.subsets, self.margin)
        novel = [start for start in self.interventions(state) if experience.novelty(start.state) > self.case.novelty]
        usual = float(factual.agent.mean()) if self.is_continuous else None
        return Finding(value, factual, competent, [self.trial(policy, start, competent, usual) for start in novel])

    def trial(self, policy: Policy, start: Start, eligible: np.ndarray, usual: float | None = None) -> Trial:
        """An eighth of the rollouts screen a start. It gets them all if they differ, or if the agent loses.

        With `usual`, the agent's return without the intervention, a winner must make up half of what that cost.
        Among continuous states some policy is always a little better, and that is no confusion.
        """
        for count in dict.fromkeys([min(len(self.seeds), max(2, len(self.seeds) // 8)), len(self.seeds)]):
            paths = self.paths(policy, start, count)
            agent, margin = np.array([total(path) for path in paths]), self.margin
            if usual is not None:
                cost = usual - float(agent.mean())
                if cost <= margin:  # Only a report needs the subsets' returns here, and one rollout will do.
                    run_subsets = functools.partial(self._subset_returns, start, 1)
                    return Trial(start, agent, run_subsets, (), paths[0][0].action, not np.ptp(agent))
                margin = max(margin, cost / 2)
            subsets = self._subset_returns(start, count)
            winners = np.flatnonzero(eligible & exceeds(subsets, agent, margin))
            is_certain = not (np.ptp(agent) or np.ptp(subsets, axis=1).any())
            if not len(winners) and (is_certain or (self.is_continuous and start.held is None)):
                break
        return Trial(start, agent, lambda: subsets, tuple(winners.tolist()), paths[0][0].action, is_certain)

    def paths(self, policy: Policy, start: Start, count: int, unheld: float | None = None) -> list[list[Step]]:
        return [self.world.rollout(policy, start, self.horizon, seed, unheld) for seed in self.seeds[:count]]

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
            path = self.world.rollout(self.rivals.of(int(waiting.argmax())), start, self.horizon, seed)
            alike = waiting.copy()
            for step in path:
                alike &= self.rivals.actions(step.state) == step.action
            returns[alike] = total(path)
            waiting &= ~alike
        return returns
