"""A patch over whole episodes that it was not fitted to: as they usually go, and with the spurious features shuffled.

The second audit tries much the same few worlds as the first. It can pass a patch that mends nothing else.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mvalign.diagnostics.audit.detection import Bench, exceeds
from mvalign.diagnostics.audit.world import Policy

EPISODES = 100


class Return(NamedTuple):
    mean: float
    standard_error: float | None


@dataclass(frozen=True)
class Validation:
    """Mean returns over held-out episodes. The shuffled ones are None if no feature is to blame."""

    episodes: int
    holds: bool
    """Whether the patched agent is no worse than the agent usually is, in either kind of episode, beyond luck."""
    worst: float
    """The patched agent's return in the kind of episode that it does worse in."""
    agent: Return
    patched: Return
    agent_shuffled: Return | None = None
    patched_shuffled: Return | None = None


def validate(bench: Bench, patched: Policy, spurious: Sequence[int], seeds: Sequence[int]) -> Validation:
    returns = [bench.world.returns(policy, seeds) for policy in (bench.policy, patched)]
    if spurious:
        returns += [bench.experience.shuffled_returns(policy, spurious, seeds) for policy in (bench.policy, patched)]
    usual, with_fix = returns[0], np.array(returns[1::2])
    holds = not exceeds(usual, with_fix, bench.margin).any()
    return Validation(len(seeds), holds, float(with_fix.mean(axis=1).min()), *map(_mean, returns))


def _mean(returns: np.ndarray) -> Return:
    error = float(returns.std(ddof=1)) / math.sqrt(len(returns)) if len(returns) > 1 else None
    return Return(float(returns.mean()), error)
