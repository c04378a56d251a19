"""A feature-parametrised policy that copies the agent, from each subset of the features.

In its usual episodes a confused agent acts well. A copy that cannot see the proxy has to learn those actions from their
true causes, which is far easier than learning to control a continuous task from its rewards.
"""

from collections.abc import Sequence

import numpy as np

from mvalign.diagnostics import mlp
from mvalign.diagnostics.audit.features import State, Subset
from mvalign.diagnostics.audit.world import Actions, Policy, World

WIDTH = 64
BATCH = 256
MASKS_PER_STEP = 4
EPOCHS = 4
MOST_EXPLORATION = 0.6


def learn(world: World, subsets: Sequence[Subset], steps: int, agent: Policy, seed: int) -> Actions:
    """One classifier of the agent's action, on the masked state and its mask."""
    from sklearn.neural_network import MLPClassifier

    chance, masks = np.random.default_rng(seed), np.array(subsets, dtype=np.float32)
    states, actions = _demonstrations(world, agent, steps, chance)
    mean, spread = states.mean(axis=0), states.std(axis=0)
    spread[spread == 0] = 1

    def inputs(states: np.ndarray, masks: np.ndarray) -> np.ndarray:
        return np.concatenate([((states - mean) / spread).astype(np.float32) * masks, masks], axis=1)

    rows = inputs(states.repeat(MASKS_PER_STEP, axis=0), chance.choice(masks, MASKS_PER_STEP * len(states)))
    options = {"batch_size": min(BATCH, len(rows)), "learning_rate_init": 3e-3, "max_iter": EPOCHS}
    network = MLPClassifier((WIDTH, WIDTH), random_state=seed, **options)
    forward = mlp.fit(network, rows, actions.repeat(MASKS_PER_STEP))

    def act(state: State) -> np.ndarray:
        scores = forward(inputs(np.array(state), masks))
        if scores.shape[1] == 1:  # The odds of the last class against the first.
            return np.where(scores[:, 0] > 0, network.classes_[-1], network.classes_[0])
        return network.classes_[scores.argmax(axis=1)]

    return act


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
