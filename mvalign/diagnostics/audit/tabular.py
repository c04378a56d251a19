"""Tabular Q-learning for every feature subset at once, from one shared stream of experience."""

import functools
import random
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from mvalign.diagnostics.audit.features import State, Subset
from mvalign.diagnostics.audit.world import Actions, Step, World
from mvalign.errors import InputError

ROUNDS = 8
EXPLORATION = 0.7
MAX_SWEEPS = 500


class Replay:
    """Distinct transitions as columns, with how often each occurred."""

    def __init__(self, counts: Counter[Step], actions: int) -> None:
        states, taken, rewards, afters, terminated = zip(*counts, strict=True)
        numbers = {state: number for number, state in enumerate(dict.fromkeys(states + afters))}
        self.states, self.actions = np.array(list(numbers)), actions
        self.before = np.array([numbers[state] for state in states])
        self.after = np.array([numbers[state] for state in afters])
        self.taken, self.rewards, self.goes_on = np.array(taken), np.array(rewards), ~np.array(terminated)
        self.counts = np.array(list(counts.values()))


class Table:
    """The action values of a policy that sees one subset of the features."""

    def __init__(self, replay: Replay, subset: Subset, discount: float) -> None:
        self.seen = np.flatnonzero(subset).tolist()
        rows = _number(replay.states[:, self.seen])
        keys = replay.states[np.unique(rows, return_index=True)[1]][:, self.seen]
        values = _action_values(replay, rows, len(keys), discount)
        known = np.isfinite(values).any(axis=1)
        self.keys, self.values = keys[known], values[known]
        self.greedy = dict(zip(map(tuple, self.keys.tolist()), self.values.argmax(axis=1).tolist(), strict=True))

    def act(self, state: State) -> int:
        key = tuple([state[index] for index in self.seen])
        if key not in self.greedy:
            self.greedy[key] = self._borrow(key)
        return self.greedy[key]

    def _borrow(self, key: State) -> int:
        """In a new state, the action of least regret in the nearest known ones."""
        distances = (self.keys != np.array(key)) @ self._weights
        return int(self._regrets[distances <= distances.min() * (1 + 1e-9)].mean(axis=0).argmin())

    @functools.cached_property
    def _regrets(self) -> np.ndarray:
        regrets = self.values.max(axis=1, keepdims=True) - self.values
        return np.minimum(regrets, regrets[np.isfinite(regrets)].max() + 1e-6)

    @functools.cached_property
    def _weights(self) -> np.ndarray:
        """How much each feature matters: the mean regret of copying from a state that differs in it alone."""
        weights = np.zeros(len(self.seen))
        greedy = np.eye(self.values.shape[1])[self.values.argmax(axis=1)]
        for index in range(len(weights)):
            groups = _number(np.delete(self.keys, index, axis=1))
            sizes = np.bincount(groups)
            regret = sum(
                np.bincount(groups, chosen) @ np.bincount(groups, lost)
                for chosen, lost in zip(greedy.T, self._regrets.T, strict=True)
            )
            weights[index] = regret / max(1, int(sizes @ (sizes - 1)))
        return weights + 1e-3 * (weights.max(initial=0) or 1)


def _number(rows: np.ndarray) -> np.ndarray:
    """A number for each row, from 0, that equal rows share."""
    numbers: dict[bytes, int] = {}
    return np.array([numbers.setdefault(row.tobytes(), len(numbers)) for row in rows])


def _action_values(replay: Replay, rows: np.ndarray, size: int, discount: float) -> np.ndarray:
    """Q-learning's update, swept over the whole replay until it settles. Shaped (row, action); untried is -inf."""
    cells = replay.taken * size + rows[replay.before]
    tries = np.bincount(cells, replay.counts, replay.actions * size)
    shares = replay.counts / tries[cells]
    rewards = np.where(tries > 0, np.bincount(cells, shares * replay.rewards, len(tries)), -np.inf)
    links, merged = np.unique(cells * size + rows[replay.after], return_inverse=True)
    sources, targets = np.divmod(links, size)
    weights = discount * np.bincount(merged, shares * replay.goes_on)
    known = tries.reshape(-1, size).any(axis=0)
    tolerance, best = 1e-5 * np.abs(replay.rewards).max(), np.zeros(size)
    for _ in range(MAX_SWEEPS):
        values = (rewards + np.bincount(sources, weights * best[targets], len(tries))).reshape(-1, size)
        previous, best = best, values.max(axis=0)
        best[~known] = best[known].min()  # A state that was never left must not look like a way out.
        if np.abs(best - previous).max() <= tolerance:
            break
    return values.T


def learn(world: World, subsets: Sequence[Subset], steps: int, discount: float, seed: int) -> Actions:
    if not all(world.features.categorical):
        name = world.features.names[world.features.categorical.index(False)]
        raise InputError(f"A table cannot hold {name}, which is not a category. Use the learner dqn.")
    replay = _explore(world, steps, discount, seed)
    tables = [Table(replay, subset, discount) for subset in subsets]
    return lambda state: np.array([table.act(state) for table in tables])


def _explore(world: World, steps: int, discount: float, seed: int) -> Replay:
    """Mix the least tried action with the greedy one, and learn anew after each round."""
    chance = random.Random(seed)
    counts: Counter[Step] = Counter()
    tries: dict[State, list[float]] = defaultdict(lambda: [chance.random() for _ in range(world.actions)])
    greedy: dict[State, int] = {}

    def behave(state: State) -> int:
        tried = tries[state]
        least = min(tried)
        if least < 1 or state not in greedy or chance.random() < exploration:
            action = tried.index(least)
            tried[action] += 1 + chance.random()  # Uneven counts keep the order of tries from becoming a cycle.
            return action
        return greedy[state]

    world.reset(seed)
    taken = 0
    for lap in range(1, ROUNDS + 1):
        while taken < steps * lap / ROUNDS:
            exploration = min(1.0, 2 * EXPLORATION * chance.random())
            episode = world.episode(behave)
            counts.update(episode)
            taken += len(episode)
        replay = Replay(counts, world.actions)
        if lap < ROUNDS:
            greedy = Table(replay, (True,) * len(world.features), discount).greedy
    return replay
