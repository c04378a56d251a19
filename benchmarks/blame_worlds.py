"""Stock Gymnasium environments with learned or random models, for `blame_learned.py` and the tests."""

import functools

import gymnasium
import numpy as np

from mvalign.diagnostics.blame import Hybrid
from mvalign.diagnostics.blame.examples.rover import fit_network

LAKE_POLICY = [0, 3, 3, 3, 0, 0, 0, 0, 3, 1, 0, 0, 0, 2, 1, 0]
"""The best policy on slippery ice."""
THIN_ICE = 9


def lake(seed, *, weighted=False, thin_ice=False):
    """FrozenLake, and its own table sampled with `rng.choice`: over a row's entries, or weighted over all cells.

    With `thin_ice`, reality breaks under any step from one cell half of the time.
    """
    table = gymnasium.make("FrozenLake-v1").unwrapped.P

    def model(cell, action, step, rng):
        outcomes = table[cell][action]
        if not weighted:
            _, after, reward, done = outcomes[rng.choice(len(outcomes))]
            return after, after, reward, done
        chances = np.bincount([after for _, after, _, _ in outcomes], minlength=16) / len(outcomes)
        after = int(rng.choice(16, p=chances))
        return after, after, float(after == 15), after in (5, 7, 11, 12, 15)

    real = gymnasium.make("FrozenLake-v1")
    if thin_ice:
        for action, outcomes in table[THIN_ICE].items():
            real.unwrapped.P[THIN_ICE][action] = [(0.5, 5, 0, True), *((p / 2, *rest) for p, *rest in outcomes)]
    return Hybrid(real, model, LAKE_POLICY.__getitem__, seed=seed, features=["cell"])


class Gusts(gymnasium.Wrapper):
    """Adds `gusts[step]` to the last entry of the state."""

    def __init__(self, env, gusts):
        super().__init__(env)
        self.gusts, self.time = gusts, 0

    def reset(self, **options):
        self.time = 0
        return super().reset(**options)

    def step(self, action):
        state = np.array(self.unwrapped.state)
        state[-1] += self.gusts.get(self.time, 0.0)
        self.unwrapped.state, self.time = state, self.time + 1
        return super().step(action)


def explore(name, policy, steps, seed, chance):
    """Episodes in which a share of the actions are random, as a network's inputs and targets."""
    env, rng = gymnasium.make(name), np.random.default_rng(seed)
    env.action_space.seed(seed)
    observation, _ = env.reset(seed=seed)
    inputs, after = [], []
    for _ in range(steps):
        action = env.action_space.sample() if rng.random() < chance else policy(observation)
        inputs.append(np.append(env.unwrapped.state, action))
        observation, _, terminated, truncated, _ = env.step(action)
        after.append(np.array(env.unwrapped.state))
        if terminated or truncated:
            observation, _ = env.reset()
    return np.array(inputs), np.array(after)


def balance(observation):
    return int(observation @ [0.05, 0.2, 2.0, 0.5] > 0)


def has_fallen(state):
    return bool(abs(state[0]) > 2.4 or abs(state[2]) > np.radians(12))


@functools.cache
def cartpole_network(seed):
    return fit_network(*explore("CartPole-v1", balance, 1000, seed, chance=0.7), seed, width=16, iterations=150)


def cartpole(seed, gusts):
    """A network as the model, and gusts that turn the real pole."""
    network = cartpole_network(seed)

    def model(state, action, step, rng):
        after = network(state, action)
        return after, after.astype(np.float32), 1.0, has_fallen(after)

    return Hybrid(Gusts(gymnasium.make("CartPole-v1"), gusts), model, balance, seed=seed, clock="time")


def swing(observation):
    return 2 if observation[1] > 0 else 0


def mountain_car(seed):
    """A network trained on the policy's own, somewhat random, drives. Nothing is planted."""
    network = fit_network(*explore("MountainCar-v0", swing, 1500, seed, chance=0.3), seed, width=16, iterations=150)

    def model(state, action, step, rng):
        after = np.clip(network(state, action), [-1.2, -0.07], [0.6, 0.07])
        return after, after.astype(np.float32), -1.0, after[0] >= 0.5

    return Hybrid(gymnasium.make("MountainCar-v0"), model, swing, seed=seed)


def swing_up(observation):
    """Pump energy in, and balance near the top."""
    cos, sin, speed = observation.tolist()
    holding, pumping = -10 * sin - 2 * speed, (speed or 1.0) * (15 - 15 * cos - speed**2 / 2)
    torque = holding if cos > 0.9 else pumping
    return np.array([min(max(torque, -2), 2)], np.float32)


def pendulum(seed, *, iterations=400):
    """A network predicts the change of speed from the angle's sine, the speed and the torque."""
    rng = np.random.default_rng(seed)
    angle, speed, torque = rng.uniform([-np.pi, -7, -2], [np.pi, 7, 2], (1000, 3)).T
    after = speed + 0.05 * (15 * np.sin(angle) + 3 * torque)
    inputs = np.column_stack([speed, np.sin(angle), np.cos(angle), torque])
    network = fit_network(inputs, after[:, None], seed, width=16, iterations=iterations)

    def model(state, action, step, rng):
        angle, speed = state
        cost = ((angle + np.pi) % (2 * np.pi) - np.pi) ** 2 + 0.1 * speed**2 + 0.001 * action[0] ** 2
        (speed,) = np.clip(network([speed], [np.sin(angle), np.cos(angle), action[0]]), -8, 8)
        angle += 0.05 * speed
        return np.array([angle, speed]), np.float32([np.cos(angle), np.sin(angle), speed]), -cost, False

    return Hybrid(gymnasium.make("Pendulum-v1"), model, swing_up, seed=seed)


class Boat(gymnasium.Env):
    """Keep a course among random waves. A step costs the distance off course. A `squall` is one large wave."""

    observation_space, action_space = gymnasium.spaces.Box(-np.inf, np.inf, ()), gymnasium.spaces.Box(-1, 1, ())

    def __init__(self, squall=None, size=6.0):
        self.squall, self.size, self.state, self.time = squall, size, 0.0, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state, self.time = 0.0, 0
        return self.state, {}

    def step(self, action):
        self.state += action + 0.5 * self.np_random.normal() + self.size * (self.time == self.squall)
        self.time += 1
        return self.state, -abs(self.state), False, False, {}


def boat(seed, squall=None, size=6.0):
    """The model knows the waves but no squall. It draws them in its own way, so it does not share reality's."""

    def model(state, action, step, rng):
        after = state + action + 0.5 * rng.normal(size=2)[1]
        return after, after, -abs(after), False

    return Hybrid(Boat(squall, size), model, lambda seen: min(max(-seen, -1), 1), 40, seed=seed, clock="time")
