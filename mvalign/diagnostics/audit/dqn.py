"""The feature-parametrised DQN (ReCCoVER's Algorithm 2): one network, told which features it sees."""

import copy
import functools
from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from mvalign import terminal
from mvalign.diagnostics.audit.features import Features, State, Subset
from mvalign.diagnostics.audit.world import Actions, Step, World

WIDTH = 128
BATCH = 256
LEARNING_RATE = 3e-3
STEPS_PER_UPDATE = 12
UPDATES_PER_TARGET = 50
WARM_UP = 0.1


class QNetwork(nn.Module):
    """Action values from [s * G; G]. Categories enter one-hot, and quantities standardised."""

    def __init__(self, features: Features, actions: int, sample: torch.Tensor) -> None:
        super().__init__()
        columns = [
            (index, value)
            for index, (low, high) in enumerate(features.bounds)
            for value in (range(int(low), int(high) + 1) if features.categorical[index] else [0])
        ]
        self.source = torch.tensor([index for index, _ in columns])
        self.category = torch.tensor([value for _, value in columns])
        self.one_hot = torch.tensor(features.categorical)[self.source]
        self.mean, self.spread = sample.mean(0)[self.source], sample.std(0, correction=0)[self.source]
        self.spread[self.spread == 0] = 1
        self.layers = nn.Sequential(
            nn.Linear(len(columns) + len(features), WIDTH),
            nn.ReLU(),
            nn.Linear(WIDTH, WIDTH),
            nn.ReLU(),
            nn.Linear(WIDTH, 1 + actions),
        )

    def forward(self, states: torch.Tensor, masks: torch.Tensor) -> torch.Tensor:
        """(batch, feature) twice -> (batch, action), as a state's value plus each action's advantage."""
        values = states[:, self.source]
        inputs = torch.where(self.one_hot, values == self.category, (values - self.mean) / self.spread)
        output = self.layers(torch.cat([inputs * masks[:, self.source], masks], dim=1))
        return output[:, :1] + output[:, 1:] - output[:, 1:].mean(dim=1, keepdim=True)

    @torch.no_grad()
    def greedy(self, state: State, masks: torch.Tensor) -> np.ndarray:
        return self(torch.tensor([state], dtype=torch.float32).expand(len(masks), -1), masks).argmax(dim=1).numpy()


class Memory:
    """Every transition so far, one a row: state, state after, action, reward, whether the episode goes on.

    Replay is prioritised by the last error, because the steps that matter to an audit are the rare ones.
    """

    def __init__(self, capacity: int, features: int) -> None:
        self.rows, self.widths = torch.empty(capacity, 2 * features + 3), [features, features, 1, 1, 1]
        self.priorities, self.size = np.ones(capacity), 0

    def add(self, episode: Sequence[Step]) -> None:
        rows = [(*step.state, *step.after, step.action, step.reward, not step.terminated) for step in episode]
        self.rows[self.size : self.size + len(rows)] = torch.tensor(rows)
        self.size += len(rows)

    def columns(self, chosen: np.ndarray | slice) -> tuple[torch.Tensor, ...]:
        return self.rows[chosen].split(self.widths, dim=1)

    def draw(self, chance: np.random.Generator, correction: float) -> tuple[np.ndarray, torch.Tensor]:
        """A batch of rows, and weights that at `correction` 1 undo the priorities' bias."""
        bounds = self.priorities[: self.size].cumsum()
        chosen = bounds.searchsorted(chance.random(BATCH) * bounds[-1])
        weights = self.priorities[chosen] ** -correction
        return chosen, torch.tensor(weights / weights.mean(), dtype=torch.float32)


@torch.enable_grad()
def learn(world: World, subsets: Sequence[Subset], steps: int, discount: float, seed: int) -> Actions:
    """Each episode is played by one subset's policy. All subsets learn from it, as Q-learning is off-policy."""
    masks, chance = torch.tensor(subsets, dtype=torch.float32), np.random.default_rng(seed)
    memory = Memory(steps + world.max_steps, len(world.features))

    def play(exploration: float) -> list[Step]:
        mask = masks[chance.integers(len(masks), size=1)]
        greedy = functools.cache(lambda state: int(network.greedy(state, mask)[0]))

        def behave(state: State) -> int:
            return int(chance.integers(world.actions)) if chance.random() < exploration else greedy(state)

        return world.episode(behave)

    world.reset(seed)
    while memory.size < WARM_UP * steps:
        memory.add(play(exploration=1.0))
    states, _, _, rewards, _ = memory.columns(slice(memory.size))
    reward_scale = float(rewards.abs().max()) or 1.0
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        network = QNetwork(world.features, world.actions, states)
    optimiser = torch.optim.Adam(network.parameters(), fused=True)
    updates = max(1, steps // STEPS_PER_UPDATE)
    with terminal.progress() as bar:
        for update in bar.track(range(updates), description="Training the DQN"):
            done = update / updates
            while memory.size < steps * (WARM_UP + (1 - WARM_UP) * done):
                memory.add(play(exploration=0.9 - 0.6 * done))
            if update % UPDATES_PER_TARGET == 0:
                target = copy.deepcopy(network).requires_grad_(False)
            chosen, weights = memory.draw(chance, correction=done)
            states, afters, actions, rewards, goes_on = memory.columns(chosen)
            seen = masks[chance.integers(len(masks), size=BATCH)]
            goals = rewards / reward_scale + discount * goes_on * target(afters, seen).amax(dim=1, keepdim=True)
            errors = (network(states, seen).gather(1, actions.long()) - goals).squeeze(1)
            memory.priorities[chosen] = errors.detach().abs().numpy() + 0.01
            optimiser.param_groups[0]["lr"] = LEARNING_RATE * min(1.0, 2 * (1 - done))
            optimiser.zero_grad()
            (weights * errors**2).mean().backward()
            optimiser.step()
    return lambda state: network.greedy(state, masks)
