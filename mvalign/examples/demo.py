"""The demo: frames that the model never trained on, each with its edits, the true counterfactual and the scores."""

import itertools
from pathlib import Path

import numpy as np

from mvalign.causal.statements import occurs
from mvalign.contrasts.clips import save_clip
from mvalign.contrasts.contrast import World
from mvalign.contrasts.montage import in_step, montage
from mvalign.contrasts.pictures import fit, save_picture
from mvalign.contrasts.prompt import Prompt
from mvalign.editing.editor import Editor
from mvalign.evaluation.truth import Score, score
from mvalign.game import GameContrasts, render, render_clip

CONTRASTS, SHOWN = 50, 6
SHIELDLESS = {
    "player_action": ("melee_attack", "ranged_attack"),
    "opponent_action": ("idle",),
    "opponent_has_shield": ("0",),
    "opponent_weapon_class": ("light",),
    "opponent_is_hurt": ("1",),
}
BLOCKS = {"opponent_has_shield": "1", "opponent_does_block": "1"}
FIGURE_4 = {
    "a shield": {"opponent_has_shield": "1", "opponent_does_block": "0"},
    "a shield and a block": BLOCKS,
}
METHODS = "twin", "ddim"
"""The default, and the paper's, which runs unmasked."""
FILES = SHEET, FRAME, MECHANIC, TURN, CLIPS = "demo.png", "x.png", "shield.png", "turn.png", "clips.png"


def run(editor: Editor, out: Path) -> dict[str, list[Score]]:
    """Edit the game's first contrasts, from the picture and the change alone. Returns each editor's scores."""
    factual, truth = zip(*(contrast.worlds for contrast in iter(GameContrasts(CONTRASTS))), strict=True)
    what_ifs = [{name: world.state[name] for name in world.intervened} for world in truth]
    edits = [editor.edit(world.picture, set=do) for world, do in zip(factual, what_ifs, strict=True)]
    before, after = (np.stack([world.picture for world in worlds]) for worlds in (factual, truth))
    prompts = [Prompt(edit.factual) for edit in edits], [Prompt(edit.counterfactual) for edit in edits]
    pictures = {
        "copying": before,
        "twin": np.stack([np.asarray(edit.image) for edit in edits]),
        "ddim": editor.draw(before, *prompts, editor.settings("ddim", raw=True)).pictures,
    }
    scores = {name: list(map(score, before, edited, after)) for name, edited in pictures.items()}

    rows = [list(row[:SHOWN]) for row in (*pictures.values(), after)]
    above = ["\n".join(f"{name}={value}" for name, value in do.items()) for do in what_ifs[:SHOWN]]
    below = [_decibels(scores, column) for column in range(len(above))]
    save_picture(montage(rows, ["factual", *METHODS, "truth"], above, below), out / SHEET)

    frames = GameContrasts(10**6, level=1)
    index = next(i for i in itertools.count() if occurs(SHIELDLESS, frames.settings(i)[0].state))
    save_picture(fit(frames[index].worlds[0].picture, (512, 512)), out / FRAME)
    save_mechanic(editor, frames[index].worlds[0], frames.scene_seed(index), out / MECHANIC)
    save_turn(editor, frames[index].worlds[0], frames.scene_seed(index), out)
    return scores


def _decibels(scores: dict[str, list[Score]], index: int) -> str:
    if not scores["copying"][index].changed:
        return "nothing shows"
    return "\n".join(f"{name}: {found[index].psnr:.1f} dB" for name, found in scores.items())


def save_mechanic(editor: Editor, world: World, scene_seed: int, path: Path) -> None:
    """The paper's Figure 4: no shield, a shield, a block. The wound is not asked for: it follows."""
    rows = {name: [world.picture] for name in (*METHODS, "truth")}
    for do in FIGURE_4.values():
        for method in METHODS:
            edit = editor.edit(world.picture, set=do, method=method, raw=method == "ddim")
            rows[method].append(np.asarray(edit.image))
        rows["truth"].append(render(edit.counterfactual, scene_seed))
    save_picture(montage(list(rows.values()), list(rows), ["the frame: no shield", *FIGURE_4], side=256), path)


def save_turn(editor: Editor, world: World, scene_seed: int, out: Path) -> None:
    """The whole turn of the same frame, and that turn had he blocked with a shield."""
    turn = render_clip(world.state, scene_seed)
    edit = editor.edit(turn, set=BLOCKS)
    clips = {
        "the turn": turn,
        "edited: he blocks with a shield": np.array(edit.frames),
        "the truth": render_clip(edit.counterfactual, scene_seed),
    }
    save_clip(turn, edit.durations, out / TURN)
    save_clip(in_step(list(clips.values()), list(clips), side=256), edit.durations, out / CLIPS)
