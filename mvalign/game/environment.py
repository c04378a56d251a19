"""`mvalign/Battle-v0`: the battle as a Gymnasium environment, with snapshots and interventions."""

import operator
from collections.abc import Mapping
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from mvalign.errors import InputError, unknown
from mvalign.game.battle import ACTIONS, DAZE, HEALTH, Battle
from mvalign.game.rules import BATTLE
from mvalign.game.scene import SIZE
from mvalign.game.turn import enlarged

Observation = NDArray[Any]
Info = dict[str, Any]

FEATURES = (*BATTLE.names, "player_health", "opponent_health", "player_dazed", "opponent_dazed")
"""What each entry of a state observation is. A variable's entry is the index of its value."""

_CODES = [(name, variable.codes) for name, variable in BATTLE.categories.items()]
_SIZES = [len(codes) for _, codes in _CODES] + [HEALTH + 1] * 2 + [DAZE + 1] * 2


class Snapshot(NamedTuple):
    battle: Battle
    random_state: Mapping[str, Any]
    """Of the generator that seeds later battles."""


class BattleEnv(gymnasium.Env[Observation, np.int64]):
    """The agent is the player, and a step is a turn. The reward is +1 for a wound dealt and -1 for one taken.

    `obs_type` is "state" or "pixels", and either shows the last turn. `do` holds at the start of every battle.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 1}  # noqa: RUF012
    features, actions = FEATURES, ACTIONS

    def __init__(
        self, obs_type: str = "state", do: Mapping[str, object] | None = None, render_mode: str | None = None
    ) -> None:
        if obs_type not in ("state", "pixels"):
            raise unknown("obs_type", obs_type, ("state", "pixels"))
        if render_mode not in (None, "rgb_array"):
            raise unknown("render_mode", render_mode, ("rgb_array",))
        self.obs_type, self.render_mode, self._do = obs_type, render_mode, BATTLE.resolve(do)
        pixels = spaces.Box(0, 255, (SIZE, SIZE, 3), np.uint8)
        self.observation_space = pixels if obs_type == "pixels" else spaces.MultiDiscrete(_SIZES)
        self.action_space = spaces.Discrete(len(ACTIONS))
        self._battle: Battle | None = None

    @property
    def battle(self) -> Battle:
        if self._battle is None:
            raise gymnasium.error.ResetNeeded("Call reset() first.")
        return self._battle

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Observation, Info]:
        """`options={"do": {...}}` adds interventions for this battle."""
        if others := set(options or ()) - {"do"}:
            raise unknown("option", min(others), ("do",))
        do = self._do | BATTLE.resolve((options or {}).get("do"))
        super().reset(seed=seed)
        return self._enter(Battle.begin(int(self.np_random.integers(2**62)), do))

    def step(self, action: int | np.int64) -> tuple[Observation, float, bool, bool, Info]:
        if not 0 <= operator.index(action) < len(ACTIONS):
            raise InputError(f"An action is a number from 0 to {len(ACTIONS) - 1}, not {action}.")
        before = self.battle
        # Past the end nothing happens, as in an absorbing state.
        after = before if before.over else before.after(ACTIONS[action])
        observation, info = self._enter(after)
        reward = (before.health[1] - after.health[1]) - (before.health[0] - after.health[0])
        return observation, float(reward), after.decided, after.over and not after.decided, info

    def snapshot(self) -> Snapshot:
        """All that the future depends on. It can be pickled, and restored any number of times into any instance."""
        return Snapshot(self.battle, self.np_random.bit_generator.state)

    def restore(self, snapshot: Snapshot) -> tuple[Observation, Info]:
        self.np_random.bit_generator.state = snapshot.random_state
        return self._enter(snapshot.battle)

    def intervene(self, do: Mapping[str, object]) -> tuple[Observation, Info]:
        """Hold these variables fixed for the rest of the battle, in place of earlier settings. Its luck stays."""
        return self._enter(self.battle.intervened(do))

    def render(self) -> Any:
        return enlarged(self.battle.frame(), 8 * SIZE) if self.render_mode else None

    def _enter(self, battle: Battle) -> tuple[Observation, Info]:
        self._battle, choices = battle, battle.choices
        info = {"variables": dict(battle.state), "action_mask": np.array([a in choices for a in ACTIONS], np.int8)}
        if self.obs_type == "pixels":
            return battle.frame(), info
        codes = [codes[battle.state[name]] for name, codes in _CODES]
        return np.array([*codes, *battle.health, *battle.dazed], np.int64), info
