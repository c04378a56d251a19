"""A feature-parametrised policy that copies the agent, from each subset of the features.

In its usual episodes a confused agent acts well. A copy that cannot see the proxy has to learn those actions from their
true causes, which is far easier than learning to control a continuous task from its rewards.
"""

import warnings
from collections.abc import Sequence

import numpy as np

from mvalign.diagnostics.audit.features import State, Subset
from mvalign.diagnostics.audit.policies import SubsetPolicy
from mvalign.diagnostics.audit.world import Policy, World

WIDTH = 64
BATCH = 256
MASKS_PER_STEP = 4
EPOCHS = 4
MOST_EXPLORATION = 0.6


class ImitationPolicy(SubsetPolicy):
    """One classifier of the agent's action, on the masked state and its mask."""

    def __init__(self, world: World, subsets: Sequence[Subset], agent: Policy, steps: int, seed: int) -> None:
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.neural_network import MLPClassifier

        super().__init__(world, subsets)
        chance = np.random.default_rng(seed)
        states, actions = _demonstrations(world, agent, steps, chance)
        self.masks = np.array(self.subsets, dtype=np.float32)
        self.mean, self.spread = states.mean(axis=0), states.std(axis=0)
        self.spread[self.spread == 0] = 1
        states, actions = np.repeat(states, MASKS_PER_STEP, axis=0), np.repeat(actions, MASKS_PER_STEP)
        inputs = self._inputs(states, chance.choice(self.masks, len(states)))
        options = {"batch_size": min(BATCH, len(states)), "learning_rate_init": 3e-3, "max_iter": EPOCHS}
        network = MLPClassifier((WIDTH, WIDTH), random_state=seed, **options)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # It is meant to stop after `EPOCHS`.
            network.fit(inputs, actions)
        self.layers, self.classes = list(zip(network.coefs_, network.intercepts_, strict=True)), network.classes_

    def _inputs(self, states: np.ndarray, masks: np.ndarray) -> np.ndarray:
        return np.concatenate([((states - self.mean) / self.spread).astype(np.float32) * masks, masks], axis=1)

    def _actions(self, state: State) -> np.ndarray:
        """The forward pass by hand, as `predict` spends longer on checking its input."""
        signal = self._inputs(np.array(state), self.masks)
        for weights, biases in self.layers[:-1]:
            signal = np.maximum(signal @ weights + biases, 0)
        weights, biases = self.layers[-1]
        scores = signal @ weights + biases
        if scores.shape[1] == 1:  # The odds of the last class against the first.
            return np.where(scores[:, 0] > 0, self.classes[-1], self.classes[0])
        return self.classes[scores.argmax(axis=1)]


def _demonstrations(
    world: World, agent: Policy, steps: int, chance: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """States and what the agent would do in them. Some moves are random, so that a copy learns to recover too."""
    states: list[State] = []
    actions: list[int] = []

    def behave(state: State) -> int:
        states.append(state)
        actions.append(agent(state))
        return int(chance.integers(world.actions)) if chance.random() < exploration else actions[-1]

    world.reset(int(chance.integers(2**31)))
    while len(states) < steps:
        exploration = MOST_EXPLORATION * chance.random()
        world.episode(behave)
    return np.array(states, dtype=float), np.array(actions)
