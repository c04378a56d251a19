"""Checking that a world replays exactly. Without that, a difference between two rollouts says nothing of the model."""

from typing import Any

import numpy as np

from mvalign.diagnostics.blame.dynamics import Transition
from mvalign.diagnostics.blame.episode import Episode
from mvalign.diagnostics.blame.snapshots import brief, same
from mvalign.errors import InputError

SAMPLE = 128
"""How many steps are played again, and as many of those where the model disagrees with the log."""

_POLICY = "Draw its randomness from a parameter named rng, and keep its memory in the observation."
_WORLD = (
    "Its state must hold all that it and its wrappers remember (see state= and clock=), and its randomness must come "
    "from np_random, or from rng in a function. Atari needs repeat_action_probability=0."
)


def check(episode: Episode) -> None:
    """Play some steps of the log again, out of order, so that whatever the state leaves out shows."""
    actions, errors, actor, real = episode.actions, episode.errors, episode.actor, episode.real
    rng = np.random.default_rng(0)
    anywhere = rng.choice(len(actions), min(SAMPLE, len(actions)), replace=False).tolist()
    for step in [len(actions) - 1, *anywhere, *rng.permutation(list(errors))[:SAMPLE].tolist(), 0]:
        here, action, after = episode.log[step], actions[step], episode.log[step + 1]
        # A log that came from elsewhere may have drawn its actions from other noise.
        first = actor(here.observation, step) if real is None else action
        _compare("The policy", step, "action", first, actor(here.observation, step), _POLICY)
        for world, expected in (real, after), (episode.model, errors.get(step, after)):
            if world is not None:
                for part, then, now in zip(Transition._fields, expected, world(here.state, action, step), strict=True):
                    _compare(world.who, step, part, then, now, _WORLD)


def _compare(who: str, step: int, part: str, then: Any, now: Any, advice: str) -> None:
    if not same(then, now):
        first, second = brief(then), brief(now)
        change = f"was {first} and then {second}" if first != second else "changed"
        raise InputError(f"{who} does not replay exactly: at step {step} its {part} {change}.\n{advice}")
