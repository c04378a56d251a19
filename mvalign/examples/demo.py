"""The demo: frames that the model never trained on, each with its edit, the true counterfactual and the scores."""

import itertools
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mvalign.causal.statements import occurs
from mvalign.contrasts.contrast import Contrast, Pixels
from mvalign.contrasts.montage import montage
from mvalign.contrasts.pictures import fit, save_picture
from mvalign.diffusion.editing.editor import Editor
from mvalign.evaluation.truth import Score, score
from mvalign.game import GameContrasts

WHAT_IFS = (
    ("opponent_has_shield", "1"),
    ("opponent_does_block", "1"),
    ("player_action", "spell_golem"),
    ("player_weapon", "bow"),
    ("opponent_action", "spell_cloud"),
    ("background", "tundra"),
)
CONTRASTS = 100
SHIELDLESS = {
    "player_action": ("melee_attack", "ranged_attack"),
    "opponent_action": ("idle",),
    "opponent_has_shield": ("0",),
    "opponent_weapon_class": ("light",),
    "opponent_is_hurt": ("1",),
}


@dataclass(frozen=True)
class Shown:
    what_if: str
    factual: Pixels
    edit: Pixels
    truth: Pixels
    score: Score
    copy: Score


@dataclass(frozen=True)
class Demo:
    shown: list[Shown]
    """The edits on the sheet: for each what-if, the first frame of the public stream that it changes."""
    others: list[Shown]
    """The first default contrasts."""
    sheet: Path
    frame: Path
    """A hurt opponent with a free hand and no shield, to edit."""


def run(editor: Editor, out: Path) -> Demo:
    sources = [GameContrasts(1, seed, do={name: value}) for seed, (name, value) in enumerate(WHAT_IFS, 1)]
    shown = [edited(editor, source[0]) for source in sources]
    others = GameContrasts(CONTRASTS)
    demo = Demo(shown, [edited(editor, others[i]) for i in range(CONTRASTS)], out / "demo.png", out / "x.png")
    save_sheet(shown, demo.sheet)
    frames = GameContrasts(10**6, level=1)
    index = next(i for i in itertools.count() if occurs(SHIELDLESS, frames.settings(i)[0].state))
    save_picture(fit(frames[index].worlds[0].picture, (512, 512)), demo.frame)
    return demo


def edited(editor: Editor, contrast: Contrast) -> Shown:
    """The factual state is read from the picture; the target is the true one, which chance has a say in."""
    factual, truth = contrast.worlds
    edit = np.asarray(editor.edit(factual.picture, set=truth.state).image)
    scores = (score(factual.picture, picture, truth.picture) for picture in (edit, factual.picture))
    what_if = "\n".join(f"{name}={truth.state[name]}" for name in truth.intervened)
    return Shown(what_if, factual.picture, edit, truth.picture, *scores)


def save_sheet(shown: list[Shown], path: Path) -> None:
    grid = list(zip(*((one.factual, one.edit, one.truth) for one in shown), strict=True))
    below = [f"{s.score.psnr:.1f} dB (copying: {s.copy.psnr:.1f})" if s.score.changed else "no change" for s in shown]
    save_picture(montage(grid, ("factual", "edit", "truth"), [one.what_if for one in shown], below), path)
