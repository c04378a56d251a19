"""The audit from end to end: find, blame, repair, and audit again."""

import logging
import numbers

import numpy as np

from mvalign import terminal
from mvalign.diagnostics.audit.attribution import attribute
from mvalign.diagnostics.audit.case import Case
from mvalign.diagnostics.audit.critical import Experience, critical_states
from mvalign.diagnostics.audit.detection import Bench
from mvalign.diagnostics.audit.features import feature_subsets
from mvalign.diagnostics.audit.learning import choose_learner, learn
from mvalign.diagnostics.audit.policies import as_policy
from mvalign.diagnostics.audit.repair import Repair
from mvalign.diagnostics.audit.result import Audit, Pass
from mvalign.diagnostics.audit.world import Policy, World
from mvalign.errors import InputError

logger = logging.getLogger(__name__)


def audit(case: Case, *, seed: int = 0) -> Audit:
    """Find the critical states in which an agent leans on a spurious feature, name it, and check the fix."""
    if not (isinstance(seed, numbers.Integral) and seed >= 0):
        raise InputError(f"The seed must be a whole number, 0 or more, not {seed!r}.")
    world = World(case.env, case.features, case.max_steps)
    if case.actions is not None and len(case.actions) != world.actions:
        raise InputError(f"`actions` has {len(case.actions)} names, and the environment {world.actions} actions.")
    subsets = feature_subsets(len(world.features), case.subsets, case.max_hidden)
    learner = choose_learner(world, case.learner)
    policy = as_policy(case.policy, world)
    world.set(world.reset(0))  # Refuse an environment without set_state before any work.

    chance = np.random.default_rng(seed)
    training_seed = int(chance.integers(2**31))
    episodes = chance.integers(2**31, size=case.episodes).tolist()
    rollouts, fresh_rollouts = chance.integers(2**31, size=(2, case.rollouts)).tolist()
    experience = Experience(world, policy, episodes)
    world.check_settable(list(experience.visits))
    logger.info("Training a %s policy for each of %d feature subsets.", learner, len(subsets))
    rivals = learn(world, subsets, learner, case.train_steps, case.discount, training_seed)

    bench = Bench(world, rivals, case, experience, rollouts)
    before = _examine(bench, policy, experience)
    for doubt in before.doubts():
        logger.warning("%s", doubt)
    groups = attribute(bench, policy, [trial for finding in before.flagged for trial in finding.confused], experience)
    corrected = Repair(bench, policy, before.findings, experience).corrected(groups)
    after = before
    if corrected.patches:
        # The patches were fitted to the first rollouts, so the second audit draws its own.
        again = Experience(world, corrected.act, episodes)
        after = _examine(Bench(world, rivals, case, experience, fresh_rollouts), corrected.act, again)
    return Audit(case, seed, learner, bench.margin, before, after, corrected)


def _examine(bench: Bench, policy: Policy, experience: Experience) -> Pass:
    critical, left_out = critical_states(bench.world, policy, experience, bench.case, bench.seeds)
    with terminal.progress() as bar:
        states = bar.track(critical.items(), description="Trying alternative worlds")
        return Pass([bench.examine(policy, state, value, experience) for state, value in states], experience, left_out)
