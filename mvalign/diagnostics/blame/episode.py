"""A recorded episode, and the hybrid rollouts from it: the world model drives some steps, and reality the others."""

import pickle
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np

from mvalign import terminal
from mvalign.diagnostics.blame.dynamics import Actor, Transition, World, same_place
from mvalign.diagnostics.blame.game import Floats, Mask, Mean
from mvalign.diagnostics.blame.snapshots import brief, same
from mvalign.errors import InputError

MEMORY = 700 * 2**20
"""Roughly the bytes spent on remembering steps off the log, so that a later rollout need not simulate them again."""
MERGED = 16
"""How many of the places seen at a step a new one is compared with."""
REPLAYED = 128
"""How many steps are played again, and as many of those where the model disagrees with the log."""
FEWEST_ERRORS, SHARE_OF_STEPS = 11, 0.9

_POLICY = "Draw its randomness from a parameter named rng, and keep its memory in the observation."
_WORLD = (
    "Its state must hold all that it and its wrappers remember (see state= and clock=), and its randomness must come "
    "from np_random, or from rng in a function. Atari needs repeat_action_probability=0."
)


class Fork(NamedTuple):
    """One step, taken by both sides from the same place."""

    before: Transition
    action: Any
    real: Transition
    model: Transition


class Episode:
    """`log` has the start and what each action led to. `errors` has the model's predictions where they differ."""

    horizon: int
    discount: float
    actor: Actor
    model: World
    real: World
    """Without an environment, it is the model."""

    def _record(self, start: Transition, steps: Iterable[tuple[Any, Transition]]) -> None:
        self.log, self.actions = [start], []
        self.errors: dict[int, Transition] = {}
        with terminal.progress() as bar:
            for step, (action, after) in enumerate(bar.track(steps, self.horizon, description="Recording")):
                predicted = self.model(self.log[-1].state, action, step)
                if not same(predicted, after):
                    self.errors[step] = predicted
                self.actions.append(action)
                self.log.append(after)
                if after.done:
                    break
        self.disagreements = np.array(list(self.errors), dtype=np.intp)
        self.errs_everywhere = len(self.errors) >= max(FEWEST_ERRORS, SHARE_OF_STEPS * len(self.actions))
        """Whether the model misses nearly every step of the log, as a neural network does."""
        self._rewards = np.pad([float(after.reward) for after in self.log[1:]], (0, self.horizon - len(self.actions)))
        self._weights = self.discount ** np.arange(self.horizon, dtype=float)
        self.real_rewards = self._rewards * self._weights
        self.real_return = float(self.real_rewards.sum())
        self.played = 0
        """How many rollouts there have been."""
        self._next: dict[World, dict[int, Transition]] = {self.real: {}, self.model: {}}  # By the id of the one before.
        self._arrivals: dict[int, tuple[Transition, ...]] = {}
        # The rollouts of a model that errs everywhere seldom meet again.
        self._room = 0 if self.errs_everywhere else MEMORY // (600 + _size(self.log[-1]))
        self._check_replay()

    def __call__(self, mask: Mask, draw: int | None = None) -> float:
        return float(self.rewards(mask, draw).sum())

    def expected(self, mask: Mask, draws: int) -> Mean:
        """The mean return over the model's noise (Eq. 5). Every mask gets the same draws."""
        return Mean.of(np.array([self(mask, draw) for draw in range(draws)]))

    def rewards(self, mask: Mask, draw: int | None = None) -> Floats:
        """Each step's discounted reward. The model has the noise of `draw`, or else the same as reality."""
        self.played += 1
        rewards = self._rewards.copy()
        for step, after in self._off_log(mask, draw):
            rewards[step] = after.reward
            if after.done:
                rewards[step + 1 :] = 0
        return rewards if self.discount == 1 else rewards * self._weights

    def fork(self, step: int, mask: Mask) -> Fork | None:
        """What each side does at `step` of the rollout that `mask` gives. None if that has ended before."""
        last = dict(deque(takewhile(lambda taken: taken[0] < step, self._off_log(mask)), maxlen=1))
        before = last.get(step - 1, self.log[min(step, len(self.actions))])
        if before.done or any(after.done for after in last.values()):
            return None
        if step < len(self.actions) and same_place(before, self.log[step]):
            return Fork(before, self.actions[step], self.log[step + 1], self.errors.get(step, self.log[step + 1]))
        action = self.actor(before.observation, step)
        return Fork(before, action, self.real(before.state, action, step), self.model(before.state, action, step))

    def _off_log(self, mask: Mask, draw: int | None = None) -> Iterator[tuple[int, Transition]]:
        """The steps of a rollout that are not the log's. On the log, it jumps to where the model may next differ."""
        mask = np.asarray(mask)
        if mask.shape != (self.horizon,) or mask.dtype != bool:
            raise InputError(f"A mask is {self.horizon:,} booleans, not {mask.dtype} of shape {mask.shape}.")
        model = self.model if draw is None else self.model.redrawn(draw)
        real = model if self.real is self.model else self.real
        departures = self.disagreements if draw is None else np.arange(len(self.actions))
        drives, log, step = mask.tobytes(), self.log, 0
        for departure in departures[mask[departures]].tolist():
            if departure < step:
                continue
            step = departure
            here = self.errors[step] if draw is None else model(log[step].state, self.actions[step], step)
            while True:
                yield step, here
                step += 1
                if here.done or step == self.horizon:
                    return
                world = model if drives[step] else real
                after = self._next[world].get(id(here)) if draw is None else None
                if after is None:
                    if step < len(log) and same_place(here, log[step]):
                        break
                    after = world(here.state, self.actor(here.observation, step), step)
                    if draw is None:
                        after = self._remember(world, here, after, step)
                here = after

    def _remember(self, world: World, here: Transition, after: Transition, step: int) -> Transition:
        """Rollouts that arrive at the same place share one transition, and so all that is known to follow it."""
        arrivals = self._arrivals.get(step, ())
        known = next((one for one in arrivals if same(after, one)), None)
        if self._room or id(here) in self._next[self.real] or id(here) in self._next[self.model]:
            self._next[world][id(here)] = known or after
        if self._room and known is None:
            self._room -= 1
            self._arrivals[step] = (after, *arrivals[: MERGED - 1])
        return known or after

    def _check_replay(self) -> None:
        """Play some steps of the log again, out of order, so that whatever the state leaves out shows."""
        rng, length = np.random.default_rng(0), len(self.actions)
        anywhere = rng.choice(length, min(REPLAYED, length), replace=False).tolist()
        for step in [length - 1, *anywhere, *rng.permutation(self.disagreements)[:REPLAYED].tolist(), 0]:
            here, action, after = self.log[step], self.actions[step], self.log[step + 1]
            # A log that came from elsewhere may have drawn its actions from other noise.
            first = self.actor(here.observation, step) if self.real is self.model else action
            _compare("The policy", step, "action", first, self.actor(here.observation, step), _POLICY)
            for world, expected in {self.real: after, self.model: self.errors.get(step, after)}.items():
                for part, then, now in zip(Transition._fields, expected, world(here.state, action, step), strict=True):
                    _compare(world.who, step, part, then, now, _WORLD)


def _compare(who: str, step: int, part: str, then: Any, now: Any, advice: str) -> None:
    if not same(then, now):
        change = f"was {brief(then)} and then {brief(now)}" if brief(then) != brief(now) else "changed"
        raise InputError(f"{who} does not replay exactly: at step {step} its {part} {change}.\n{advice}")


def _size(transition: Transition) -> int:
    try:
        return len(pickle.dumps(transition))
    except (pickle.PicklingError, TypeError, AttributeError):
        return 2**16
