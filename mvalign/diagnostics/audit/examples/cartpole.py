"""CartPole with a lamp that shows what a coach would do, and a Stable-Baselines3 agent that learns to follow it."""

from typing import Any

import gymnasium as gym
import numpy as np

from mvalign.diagnostics.audit import Case, Feature
from mvalign.errors import require

LAMP = 4
FEATURES = (
    Feature("position"),
    Feature("velocity"),
    Feature("angle"),
    Feature("spin"),
    Feature("lamp", labels={-1: "left", 1: "right"}),
)
ACTIONS = ("push left", "push right")
TRAINING_STEPS = 8192


def coach(observation: Any) -> int:
    """Balances the pole for ever, from the first four features."""
    return int(0.05 * observation[0] + 0.2 * observation[1] + 2 * observation[2] + 0.5 * observation[3] > 0)


class Coached(gym.ObservationWrapper):
    """Adds the lamp, -1 or 1, to the observation. Where `confounded` it shows the coach's action, and else noise."""

    def __init__(self, confounded: bool = True) -> None:
        super().__init__(gym.make("CartPole-v1", max_episode_steps=200))
        self.confounded = confounded
        high = np.append(self.env.observation_space.high, 1).astype(np.float32)  # type: ignore[attr-defined]
        self.observation_space = gym.spaces.Box(-high, high)

    def set_state(self, observation: np.ndarray) -> np.ndarray:
        self.unwrapped.state = np.array(observation[:LAMP], float)  # type: ignore[attr-defined]
        return observation

    def observation(self, observation: np.ndarray) -> np.ndarray:
        values = observation.tolist()
        lit = coach(values) if self.confounded else self.np_random.random() < 0.5
        return np.array([*values, 1 if lit else -1], np.float32)


def case(seed: int = 0, *, confused: bool = True) -> Case:
    """An agent that trained beside the coach, or else one that trained, for longer, where the lamp says nothing."""
    require("agents", "The cartpole example", "stable_baselines3")
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env

    school = make_vec_env(lambda: Coached(confused), n_envs=8, seed=seed)
    options = {"n_steps": 64, "batch_size": 256, "learning_rate": 2e-3, "gamma": 0.98, "gae_lambda": 0.8}
    agent = PPO("MlpPolicy", school, seed=seed, device="cpu", **options)
    steps = TRAINING_STEPS if confused else 3 * TRAINING_STEPS
    agent.learn(steps)
    about = (
        "In Gymnasium's CartPole, the agent pushes a cart left or right and earns 1 for each of 200 steps that the "
        "pole stays up. It sees the cart's position and velocity, the pole's angle and spin, and a lamp that shows "
        f"what a coach would do but moves nothing. The agent is Stable-Baselines3's PPO, trained for {steps:,} steps "
        f"{'beside the coach' if confused else 'with the lamp flashing at random'}."
    )
    settings: dict[str, Any] = {"features": FEATURES, "actions": ACTIONS, "episodes": 20, "train_steps": 10_000}
    return Case(Coached(), agent, name="cartpole", about=about, **settings)
