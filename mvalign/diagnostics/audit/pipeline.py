"""The audit from end to end: find, blame, repair, and audit again."""

import dataclasses
import logging

import numpy as np

from mvalign import terminal
from mvalign.diagnostics.audit import validation
from mvalign.diagnostics.audit.attribution import attribute, keep_explained
from mvalign.diagnostics.audit.case import Case
from mvalign.diagnostics.audit.critical import Experience
from mvalign.diagnostics.audit.detection import Bench
from mvalign.diagnostics.audit.features import feature_subsets
from mvalign.diagnostics.audit.learning import choose_learner, learn
from mvalign.diagnostics.audit.policies import as_policy
from mvalign.diagnostics.audit.repair import Repair
from mvalign.diagnostics.audit.result import Audit, Pass
from mvalign.diagnostics.audit.task import Critical, Task, given_states
from mvalign.diagnostics.audit.world import Policy, World
from mvalign.errors import InputError, whole

logger = logging.getLogger(__name__)


def audit(case: Case, *, seed: int = 0) -> Audit:
    """Find the critical states in which an agent leans on a spurious feature, name it, and check the fix."""
    seed = whole("seed", seed, 0)
    world = World(case.env, case.features, case.max_steps)
    if case.actions is not None and len(case.actions) != world.actions:
        raise InputError(f"`actions` has {len(case.actions)} names, and the environment {world.actions} actions.")
    subsets = feature_subsets(len(world.features), case.subsets, case.max_hidden)
    choose_learner(world, case.learner)
    policy = as_policy(case.policy, world)
    world.set(world.reset(0))  # Refuse an environment without set_state before any work.
    given = given_states(world, case)

    chance = np.random.default_rng(seed)
    training_seed = int(chance.integers(2**31))
    episodes = chance.integers(2**31, size=case.episodes).tolist()
    rollouts, fresh_rollouts = chance.integers(2**31, size=(2, case.rollouts)).tolist()
    held_out = chance.integers(2**31, 2**32, size=min(case.episodes, validation.EPISODES)).tolist()
    experience = Experience(world, policy, episodes)
    world.check_settable(list(experience.visits))
    task = Task(world, policy, experience, case, given, rollouts)
    world.carried, world.displays = task.kinds.carried, task.kinds.displays
    learner = choose_learner(world, case.learner, is_continuous=task.is_continuous)
    logger.info("Training a policy for each of %d feature subsets, with the learner %s.", len(subsets), learner)
    rivals = learn(world, subsets, learner, case.train_steps, case.discount, training_seed, policy)

    def bench_on(seeds: list[int]) -> Bench:
        settled = dataclasses.replace(case, horizon=task.horizon)
        seeds = seeds[:1] if task.is_deterministic else seeds
        return Bench(world, rivals, settled, experience, seeds, is_continuous=task.is_continuous)

    bench = bench_on(rollouts)
    before = _examine(bench, policy, experience, task.critical, task)
    groups = attribute(bench, policy, before.flagged, experience)
    corrected = Repair(bench, policy, before.findings, experience).corrected(groups)
    after, checked = before, None
    if corrected.patches:
        # The patches were fitted to the first rollouts, so the second audit draws its own.
        again = Experience(world, corrected.act, episodes)
        critical = task.critical_states(corrected.act, again, fresh_rollouts)
        after = _examine(bench_on(fresh_rollouts), corrected.act, again, critical, task)
        checked = validation.validate(bench, policy, corrected.act, corrected.spurious, experience, held_out)
    result = Audit(case, seed, learner, bench.margin, before, after, corrected, task, checked)
    for warning in result.warnings:
        logger.warning("%s", warning)
    return result


def _examine(bench: Bench, policy: Policy, experience: Experience, critical: Critical, task: Task) -> Pass:
    values, left_out = critical
    with terminal.progress() as bar:
        states = bar.track(values.items(), description="Trying alternative worlds")
        findings = [bench.examine(policy, state, value, experience) for state, value in states]
    if not bench.is_continuous:
        return Pass(findings, experience, left_out)
    kept = keep_explained(bench, policy, findings, experience, task.kinds.mediators)
    dropped = sum(len(all_of.confused) - len(one.confused) for all_of, one in zip(findings, kept, strict=True))
    return Pass(kept, experience, left_out, dropped)
