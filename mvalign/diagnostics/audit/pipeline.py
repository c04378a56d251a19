"""The audit from end to end: find, blame, repair, and audit again."""

import logging

import numpy as np

from mvalign.diagnostics.audit import repair, validation
from mvalign.diagnostics.audit.attribution import attribute
from mvalign.diagnostics.audit.case import Case
from mvalign.diagnostics.audit.detection import Bench
from mvalign.diagnostics.audit.experience import Experience
from mvalign.diagnostics.audit.features import feature_subsets
from mvalign.diagnostics.audit.policies import SubsetPolicy, as_policy
from mvalign.diagnostics.audit.result import Audit
from mvalign.diagnostics.audit.task import Task, given_states
from mvalign.diagnostics.audit.world import World
from mvalign.errors import InputError, whole

logger = logging.getLogger(__name__)


def audit(case: Case, *, seed: int = 0) -> Audit:
    """Find the critical states in which an agent leans on a spurious feature, name it, and check the fix."""
    seed = whole("seed", seed, 0)
    world = World(case.env, case.features, case.max_steps)
    if case.actions is not None and len(case.actions) != world.actions:
        raise InputError(f"`actions` has {len(case.actions)} names, and the environment {world.actions} actions.")
    subsets = feature_subsets(len(world.features), case.subsets, case.max_hidden)
    policy = as_policy(case.policy, world)
    world.set(world.reset(0))  # Refuse an environment without set_state before any work.
    given = given_states(world, case)

    chance = np.random.default_rng(seed)
    training_seed = int(chance.integers(2**31))
    episodes = chance.integers(2**31, size=case.episodes).tolist()
    rollouts, fresh_rollouts = chance.integers(2**31, size=(2, case.rollouts)).tolist()
    held_out = chance.integers(2**31, 2**32, size=min(case.episodes, validation.EPISODES)).tolist()
    experience = Experience(world, policy, case, episodes, rollouts)
    world.check_settable(list(experience.visits))
    task = Task(experience, given)
    learner = case.learner or ("imitation" if task.is_continuous else None)
    logger.info("Training a policy for each of %d feature subsets.", len(subsets))
    rivals = SubsetPolicy(world, subsets, learner, case.train_steps, case.discount, training_seed, policy)

    before = after = Bench(task, rivals, experience)
    corrected, checked = repair.corrected(before, attribute(before)), None
    if corrected.patches:
        # The patches were fitted to the first rollouts, so the second audit draws its own.
        after = Bench(task, rivals, Experience(world, corrected.act, case, episodes, fresh_rollouts))
        if task.is_continuous:  # A world stays flagged there only if it has a suspect.
            attribute(after)
        checked = validation.validate(before, corrected.act, corrected.spurious, held_out)
    result = Audit(seed, before, after, corrected, checked)
    for warning in result.warnings:
        logger.warning("%s", warning)
    return result
