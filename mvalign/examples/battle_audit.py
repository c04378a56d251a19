"""A wizard who reads the landscape instead of the opponent.

In the league where it trained, every opponent fights at home: fire in the desert, ice on the tundra. A bolt of the
opponent's own element does nothing, so there the landscape tells when to pay for a golem instead.
"""

import functools
from typing import Any

import gymnasium as gym
import numpy as np

from mvalign.diagnostics.audit import Case, Feature, train
from mvalign.diagnostics.audit.examples.confounded import Confounded, Scrambled
from mvalign.game import BATTLE
from mvalign.game.battle import HEALTH, Battle

VALUES = {
    "background": ("forest", "desert", "tundra"),
    "opponent_element": ("none", "fire", "ice"),  # In the order of their homes.
    "opponent_has_shield": BATTLE["opponent_has_shield"].values,
    "player_weapon_element": ("fire", "ice"),
}
SIZES = [len(values) for values in VALUES.values()]
COSTS = {"spell_projectile": 0.0, "spell_golem": 0.25}
FIGHTERS = {
    "player_class": "wizard",
    "player_weapon": "staff",
    "opponent_class": "warrior",
    "opponent_weapon": "short_sword",
}


class Duel(Confounded):
    """The first turn of `mvalign/Battle-v0`. A wound earns 1, and a golem, which nothing resists, costs a quarter."""

    observation_space = gym.spaces.MultiDiscrete(SIZES)
    action_space = gym.spaces.Discrete(len(COSTS))

    def first(self) -> np.ndarray:
        self.luck = int(self.np_random.integers(2**62))
        observation = self.np_random.integers(SIZES)
        if self.confounded:
            observation[0] = observation[1]
        return observation

    def set_state(self, observation: np.ndarray) -> np.ndarray:
        self.codes = tuple(observation.tolist())
        return observation

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        spell = list(COSTS)[action]
        wounds = HEALTH - _battle(self.luck, self.codes, spell).health[1]
        return np.array(self.codes), wounds - COSTS[spell], True, False, {}

    def render(self) -> Any:
        return _battle(self.luck, self.codes).frame()


@functools.lru_cache(maxsize=8192)  # An audit's rollouts share their luck, and so meet the same duels again and again.
def _battle(luck: int, codes: tuple[int, ...], spell: str | None = None) -> Battle:
    chosen = {name: values[code] for (name, values), code in zip(VALUES.items(), codes, strict=True)}
    battle = Battle.begin(luck, FIGHTERS | chosen)
    return battle.after(spell) if spell else battle


def case(seed: int = 0, *, confused: bool = True) -> Case:
    """A wizard who never saw the opponent's true element, or else one who met every element in every landscape."""
    school = Scrambled(Duel(), index=1) if confused else Duel(confounded=False)
    policy = train(school, steps=10_000, seed=seed)
    features = [Feature(name, labels=values) for name, values in VALUES.items()]
    about = (
        "A wizard casts one spell at a warrior, and earns 1 for a wound. A projectile is free, but does nothing to an "
        "opponent of its own element; a golem costs a quarter. Every opponent here fights at home, so the background "
        "gives his element away. The agent is a table of action values."
    )
    return Case(
        Duel(), policy, name="battle", about=about, features=features, actions=list(COSTS), horizon=1, train_steps=4_000
    )
