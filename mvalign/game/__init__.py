"""Multiverse Mechanica: a battle whose true counterfactuals can be drawn."""

import os

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")

import gymnasium

from mvalign.game.film import GameClips, render_clip
from mvalign.game.rules import BATTLE
from mvalign.game.source import GameContrasts
from mvalign.game.turn import Turn, render, shows

__all__ = ["BATTLE", "GameClips", "GameContrasts", "Turn", "render", "render_clip", "shows"]

gymnasium.register("mvalign/Battle-v0", entry_point="mvalign.game.environment:BattleEnv")
