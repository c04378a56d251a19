"""The demo: frames that the model never trained on, each with its edits, the true counterfactual and the scores."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from mvalign.causal.statements import occurs
from mvalign.contrasts.contrast import Contrast, Pixels, World
from mvalign.contrasts.montage import montage
from mvalign.contrasts.pictures import fit, save_picture
from mvalign.contrasts.prompt import Prompt
from mvalign.editing.editor import Editor
from mvalign.evaluation.truth import Score, score
from mvalign.game import GameContrasts, render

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
FIGURE_4 = {
    "a shield": {"opponent_has_shield": "1", "opponent_does_block": "0"},
    "a shield and a block": {"opponent_has_shield": "1", "opponent_does_block": "1"},
}
AT_ONCE = 20
FILES = SHEET, FRAME, MECHANIC = "demo.png", "x.png", "shield.png"


@dataclass(frozen=True)
class Shown:
    what_if: str
    factual: Pixels
    edit: Pixels
    truth: Pixels
    score: Score
    copy: Score
    prompts: tuple[Prompt, Prompt]
    """The state that was read, and its counterfactual."""


@dataclass(frozen=True)
class Demo:
    shown: list[Shown]
    """The edits on the sheet: for each what-if, the first frame of the public stream that it changes."""
    others: list[Shown]
    """The first default contrasts."""
    sheet: Path
    frame: Path
    """A hurt opponent with a free hand and no shield, to edit."""
    by_ddim: list[Shown]
    """`shown` and then `others`, by the paper's method, unmasked."""
    mechanic: Path
    """The paper's Figure 4, of `frame`."""


def run(editor: Editor, out: Path) -> Demo:
    sources = [GameContrasts(1, seed, do={name: value}) for seed, (name, value) in enumerate(WHAT_IFS, 1)]
    shown = [edited(editor, source[0]) for source in sources]
    others = [edited(editor, contrast) for contrast in iter(GameContrasts(CONTRASTS))]
    by_ddim, mechanic = again_by_ddim(editor, shown + others), out / MECHANIC
    demo = Demo(shown, others, out / SHEET, out / FRAME, by_ddim, mechanic)
    save_sheet(shown, demo.sheet, by_ddim[: len(shown)])
    frames = GameContrasts(10**6, level=1)
    index = next(i for i in itertools.count() if occurs(SHIELDLESS, frames.settings(i)[0].state))
    save_picture(fit(frames[index].worlds[0].picture, (512, 512)), demo.frame)
    save_mechanic(editor, frames[index].worlds[0], frames.scene_seed(index), mechanic)
    return demo


def edited(editor: Editor, contrast: Contrast) -> Shown:
    """The factual state is read from the picture; the target is the true one, which chance has a say in."""
    factual, truth = contrast.worlds
    edit = editor.edit(factual.picture, set=truth.state)
    image, prompts = np.asarray(edit.image), (Prompt(edit.factual), Prompt(edit.counterfactual))
    found, copy = (score(factual.picture, picture, truth.picture) for picture in (image, factual.picture))
    what_if = "\n".join(f"{name}={truth.state[name]}" for name in truth.intervened)
    return Shown(what_if, factual.picture, image, truth.picture, found, copy, prompts)


def again_by_ddim(editor: Editor, edits: Sequence[Shown]) -> list[Shown]:
    """The same pictures between the same states, by abduction, action and prediction."""
    again, settings = [], editor.settings("ddim", raw=True)
    for start in range(0, len(edits), AT_ONCE):
        batch = edits[start : start + AT_ONCE]
        factual, target = zip(*(one.prompts for one in batch), strict=True)
        drawn = editor.draw(np.stack([one.factual for one in batch]), factual, target, settings)
        for one, picture in zip(batch, drawn.pictures, strict=True):
            again.append(replace(one, edit=picture, score=score(one.factual, picture, one.truth)))
    return again


def save_sheet(shown: list[Shown], path: Path, by_ddim: Sequence[Shown]) -> None:
    rows = {"factual": [one.factual for one in shown]}
    below = [f"copying: {one.copy.psnr:.1f} dB" if one.copy.changed else "no change" for one in shown]
    for method, edits in ("twin", shown), ("ddim", by_ddim):
        for column, one in enumerate(edits):
            rows.setdefault(method, []).append(one.edit)
            below[column] += f"\n{method}: {one.score.psnr:.1f} dB"
    rows["truth"] = [one.truth for one in shown]
    save_picture(montage(list(rows.values()), list(rows), [one.what_if for one in shown], below), path)


def save_mechanic(editor: Editor, world: World, scene_seed: int, path: Path) -> None:
    """No shield, a shield, a block. The block's effect on the wound is not asked for: it follows."""
    rows = {name: [world.picture] for name in ("twin", "ddim", "truth")}
    for do in FIGURE_4.values():
        for method in "twin", "ddim":
            edit = editor.edit(world.picture, set=do, method=method, raw=method == "ddim")
            rows[method].append(np.asarray(edit.image))
        rows["truth"].append(render(edit.counterfactual, scene_seed))
    save_picture(montage(list(rows.values()), list(rows), ["the frame: no shield", *FIGURE_4], side=256), path)
