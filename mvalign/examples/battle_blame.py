"""Blame on the battle: a model that learned the rules from fights in which no opponent was ever immune."""

from typing import Any

import numpy as np

from mvalign.causal import CausalModel
from mvalign.causal.fit import Observed, fit
from mvalign.diagnostics.blame import Hybrid
from mvalign.errors import whole
from mvalign.game import BATTLE
from mvalign.game.battle import ACTIONS
from mvalign.game.environment import FEATURES, BattleEnv

BOUT = 5
"""Steps to a bout: two turns for each fighter, and one in which the next pair walks on."""
TRAINING_TURNS = 20_000
OUTCOMES = "form", "stance", "is_attacked", "does_block", "is_immune_to_attack", "is_hurt"
LEARNED = [name for name in BATTLE.order if name.endswith(OUTCOMES)]


def learn(seed: int, do: dict[str, str]) -> CausalModel:
    """Count how turns ended, among turns sampled under `do`."""
    codes, never = BATTLE.sample(TRAINING_TURNS, seed, do), np.zeros(TRAINING_TURNS, dtype=bool)
    table = {name: Observed(BATTLE[name].values, codes[:, BATTLE.columns[name]], never) for name in BATTLE.names}
    return fit(table, [(parent, name) for name in LEARNED for parent in BATTLE[name].parents])


class Tournament(BattleEnv):
    """Short bouts, one after another. With `learned` rules, they say how a turn ends once both fighters have acted."""

    def __init__(self, learned: CausalModel | None = None) -> None:
        super().__init__()
        self.learned, self.time = learned, 0

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self.time += 1
        if self.time % BOUT == 0:
            observation, info = self.reset()
            return observation, 0.0, False, False, info
        if self.learned is not None:
            turn = dict(self.battle.after(ACTIONS[action]).state)
            for name in LEARNED:
                rule = self.learned[name]
                chances = rule.table[tuple(BATTLE[parent].codes[turn[parent]] for parent in rule.parents)]
                turn[name] = rule.values[chances.argmax()]
            self._battle = self.battle._replace(do=turn)
        observation, reward, _, _, info = super().step(action)
        self._battle = self.battle._replace(do={})
        return observation, reward, False, False, info


def fight(observation: Any) -> int:
    """Attack on the player's turn. On the opponent's, raise the shield if there is one, and else dodge."""
    seen = {name: BATTLE[name].values[observation[FEATURES.index(name)]] for name in ("attacker", "player_has_shield")}
    if seen["attacker"] == "opponent":  # The observation is of the last turn.
        return ACTIONS.index("melee_attack")
    return ACTIONS.index("defend" if seen["player_has_shield"] == "1" else "dodge")


def battle(steps: int = 200, seed: int = 0) -> Hybrid:
    steps = whole("number of steps", steps, 1, 10_000)
    model = Tournament(learn(seed, {"opponent_element": "none"}))
    about = (
        f"A tournament of short bouts, scored as wounds dealt less wounds taken. The model learned how a turn ends "
        f"from {TRAINING_TURNS:,} turns against opponents without an element, so it never saw one shrug off an attack "
        "of his own element."
    )
    options: dict[str, Any] = {"state": "_battle", "clock": "time", "draw": lambda moment: moment.state.frame()}
    return Hybrid(Tournament(), model, fight, steps, seed=seed, about=about, **options)
