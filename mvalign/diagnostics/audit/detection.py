"""Alternative worlds by intervention (ReCCoVER's Eq. 4), and causal confusion in them (Eq. 5)."""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from mvalign.diagnostics.audit.case import Case
from mvalign.diagnostics.audit.critical import Experience
from mvalign.diagnostics.audit.features import State
from mvalign.diagnostics.audit.policies import SubsetPolicy
from mvalign.diagnostics.audit.world import Policy, Start, Step, World, total

STANDARD_ERRORS = 3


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
    subsets: np.ndarray
    winners: tuple[int, ...]
    action: int

    @property
    def best(self) -> int:
        """The winning subset with the highest return; of several, the first."""
        return max(self.winners, key=lambda subset: self.subsets[subset].mean())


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
        self, world: World, rivals: SubsetPolicy, case: Case, experience: Experience, seeds: Sequence[int]
    ) -> None:
        self.world, self.rivals, self.case, self.seeds = world, rivals, case, seeds
        self.margin = 0.1 * experience.reward_scale if case.margin is None else case.margin
        self.values = [world.features.values(index, list(experience.visits)) for index in range(len(world.features))]
        self._rival_returns = functools.cache(self._run_rivals)

    def interventions(self, state: State) -> Iterator[Start]:
        """do(f -> v; s) for each feature and each other value, where that leaves a possible state."""
        self.world.reset(self.seeds[0])
        for index, values in enumerate(self.values):
            for value in values:
                self.world.set(state)
                after = self.world.intervene(state, index, value) if value != state[index] else None
                if after is not None and after[index] == value:
                    yield Start(after, held=index)

    def examine(self, policy: Policy, state: State, value: float, experience: Experience) -> Finding:
        factual = self.trial(policy, Start(state), np.ones(len(self.rivals.subsets), bool))
        # A policy that cannot handle the state as it is could win in another world only by luck.
        competent = ~exceeds(factual.agent, factual.subsets, self.margin)
        novel = [start for start in self.interventions(state) if experience.novelty(start.state) > self.case.novelty]
        return Finding(value, factual, competent, [self.trial(policy, start, competent) for start in novel])

    def trial(self, policy: Policy, start: Start, eligible: np.ndarray) -> Trial:
        """An eighth of the rollouts screen a start. It gets them all if they differ, or if the agent loses."""
        for count in (min(len(self.seeds), max(2, len(self.seeds) // 8)), len(self.seeds)):
            paths = self.paths(policy, start, count)
            agent = np.array([total(path) for path in paths])
            subsets = np.stack([self._rival_returns(start, seed) for seed in self.seeds[:count]], axis=1)
            winners = np.flatnonzero(eligible & exceeds(subsets, agent, self.margin))
            if not (len(winners) or np.ptp(agent) or np.ptp(subsets, axis=1).any()):
                break
        return Trial(start, agent, subsets, tuple(winners.tolist()), paths[0][0].action)

    def paths(self, policy: Policy, start: Start, count: int) -> list[list[Step]]:
        return [self.world.rollout(policy, start, self.case.horizon, seed) for seed in self.seeds[:count]]

    def returns(self, policy: Policy, trial: Trial) -> np.ndarray:
        """Another policy's returns in a trial, shaped (rollout,)."""
        certain = not (np.ptp(trial.agent) or np.ptp(trial.subsets, axis=1).any())
        found = [total(path) for path in self.paths(policy, trial.start, 1 if certain else len(trial.agent))]
        return np.broadcast_to(found, trial.agent.shape)

    def _run_rivals(self, start: Start, seed: int) -> np.ndarray:
        """Each subset's return. Policies that would act alike at every step share one rollout."""
        returns = np.empty(len(self.rivals.subsets))
        waiting = np.ones(len(returns), bool)
        while waiting.any():
            path = self.world.rollout(self.rivals.of(int(waiting.argmax())), start, self.case.horizon, seed)
            alike = waiting.copy()
            for step in path:
                alike &= self.rivals.actions(step.state) == step.action
            returns[alike] = total(path)
            waiting &= ~alike
        return returns
