"""Ideas for the pocket backbone, each trained for the same time and scored told on the validation split.

Each is one change to the first, which is the default config with no palette.
Give it a core to itself. The same command again goes on where it stopped.
"""

import argparse
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from mvalign import Editor
from mvalign.diffusion.pocket.architecture import Architecture, patch_for
from mvalign.diffusion.training.config_file import load_config
from mvalign.diffusion.training.run import SMALL_SIDE, train
from mvalign.evaluation.truth import score, summary
from mvalign.examples.battle_data import training_data

SHARED = {"pocket.palette": 0, "reader.steps": 0, "log.wandb": "off", "log.review_every": 0, "log.keep": 1}
GAME_ONLY = {"up to three changes a contrast": {"data.changes": 3}, "500 stored contrasts": {"data.contrasts": 500}}


def ideas(usual: Architecture) -> dict[str, dict[str, Any]]:
    def network(**changes: Any) -> dict[str, Any]:
        return {"pocket.architecture": asdict(replace(usual, **changes))}

    return {
        "regression": {},
        "a palette": {"pocket.palette": 2048},
        "a palette, with no copying": {"pocket.palette": 2048} | network(reach=(0, 0)),
        "every changed pixel weighs the same": {"loss.twin_area": 0},
        "a smaller network": network(channels=(48, 80), blocks=(1, 2, 1), context=128),
        "half the learning rate": {"optimizer.matrix_lr": 0.006, "optimizer.lr": 0.001},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="a contrast folder; by default the game")
    parser.add_argument("--minutes", type=float, default=10, help="for each idea")
    parser.add_argument("--idea", action="append", help="only this one; repeatable")
    parser.add_argument("--out", type=Path, default=Path("runs/ideas"))
    arguments = parser.parse_args()
    shared = SHARED | {"data.folder": arguments.data, "minutes": arguments.minutes}
    data = training_data(load_config(None, (), shared))
    size = data.size_within(SMALL_SIDE)
    pairs = [contrast.worlds[:2] for contrast in iter(data.at(size).validation)]
    copy = summary(score(factual.picture, factual.picture, truth.picture) for factual, truth in pairs)
    print(f"{len(pairs)} contrasts; copying the input gives {copy['psnr']:.1f} dB.\n")
    print("| Idea | Steps | PSNR | landed | clean | kept |\n" + "|---" * 6 + "|")
    every = ideas(Architecture(patch_for(size))) | ({} if arguments.data else GAME_ONLY)
    for name in arguments.idea or every:
        config, folder = load_config(None, (), shared | every[name]), arguments.out / name.replace(" ", "-")
        if not (folder / "mvalign.json").exists():
            train(config, folder, training_data(config))
        editor = Editor.load(folder)
        edits = [np.asarray(editor.edit(f.picture, set=t.state, given=f.state).image) for f, t in pairs]
        found = summary(score(f.picture, edit, t.picture) for (f, t), edit in zip(pairs, edits, strict=True))
        shares = f"{found['landed']:.0%} | {found['clean']:.1%} | {found['kept']:.2%}"
        print(f"| {name} | {editor.model.record.config['steps']} | {found['psnr']:.1f} | {shares} |", flush=True)


if __name__ == "__main__":
    main()
