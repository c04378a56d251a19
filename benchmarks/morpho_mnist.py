"""Morpho-MNIST by the protocol of Melistas et al. (2024): python benchmarks/morpho_mnist.py DIR [KEY=VALUE ...]

DIR holds the public test files and the two judges; see docs/morpho-mnist.md. Each seed trains with the user's command,
and is scored on its own tenth of the digits. The same command again resumes.
"""

import argparse
import json
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from morpho_mnist_folder import write_folder
from morpho_mnist_judges import Judges

from mvalign import Editor
from mvalign.causal import State, counterfactuals
from mvalign.contrasts.folder import ContrastFolder
from mvalign.contrasts.montage import montage
from mvalign.contrasts.pictures import save_picture
from mvalign.contrasts.prompt import Prompt
from mvalign.editing.methods import Settings
from mvalign.files import read_json, write_text

NAMES = ("thickness", "intensity", "digit")
PUBLISHED = {
    "VAE, published": [[0.109, 0.333, 0.139], [3.15, 5.33, 4.64], [0.989, 0.988, 0.775], [2.600, 7.698]],
    "HVAE, published": [[0.086, 0.224, 0.117], [1.99, 3.52, 2.10], [0.985, 0.935, 0.972], [0.438, 1.550]],
    "GAN, published": [[0.228, 0.680, 0.393], [9.43, 15.14, 12.39], [0.961, 0.966, 0.451], [3.807, 11.697]],
}
DIGITS = (3, 2, 3, 3)
BATCH, CYCLED, READ = 50, 100, 200
MEANS = {
    "told": "**mvalign**, the mean",
    "read": f"with the factual values read, on {READ} digits",
    "real": "the real digits",
}
Cells = list[list[float]]
"""Thickness, intensity and digit, each under the three interventions; then composition over 1 and 10 cycles."""


@dataclass(frozen=True)
class Trial:
    pictures: np.ndarray
    states: list[State]
    others: list[State]
    """For each picture, the random training row whose values it is set to."""

    @staticmethod
    def of(folder: ContrastFolder, split: str, count: int | None) -> "Trial":
        scored, train, random = folder.split(split), folder.split("train"), np.random.default_rng(0)
        worlds = [scored[index].worlds[0] for index in range(len(scored))[:count]]
        others = [train.states(index)[0] for index in random.integers(len(train), size=len(worlds))]
        return Trial(np.stack([world.picture for world in worlds]), [world.state for world in worlds], others)


def true_counterfactual(state: State, do: State) -> State:
    """By the mechanism that made the data, which no model is shown."""
    if "thickness" not in do:
        return state | do
    odds = np.log((state["intensity"] - 64) / (255 - state["intensity"])) + 2 * (do["thickness"] - state["thickness"])
    return state | do | {"intensity": 64 + 191 / (1 + np.exp(-odds))}


def drawn(
    editor: Editor, pictures: np.ndarray, before: list[State], after: list[State], settings: Settings
) -> np.ndarray:
    parts = []
    for start in range(0, len(pictures), BATCH):
        part = slice(start, start + BATCH)
        prompts = (list(map(Prompt, states[part])) for states in (before, after))
        parts.append(editor.draw(pictures[part], *prompts, settings).pictures)
    return np.concatenate(parts)


def judged(judges: Judges, pictures: np.ndarray, states: list[State]) -> list[float]:
    true = {name: np.array([float(state[name]) for state in states]) for name in NAMES}
    seen = judges(pictures.mean(-1).round().astype(np.uint8), true["intensity"])
    return [*(np.abs(seen[name] - true[name]).mean() for name in NAMES[:2]), (seen["digit"] == true["digit"]).mean()]


def edited(editor: Editor, trial: Trial, factual: list[State], settings: Settings) -> dict[str, np.ndarray]:
    """Under each intervention. The effects come from the model's own mechanism."""
    edits = {}
    for name in NAMES:
        targets = []
        for state, other in zip(factual, trial.others, strict=True):
            targets.append(next(counterfactuals(editor.causal, state, {name: other[name]})).state)
        edits[name] = drawn(editor, trial.pictures, factual, targets, settings)
    return edits


def scored(judges: Judges, trial: Trial, edits: dict[str, np.ndarray]) -> Cells:
    columns = []
    for name, pictures in edits.items():
        truths = [true_counterfactual(s, {name: o[name]}) for s, o in zip(trial.states, trial.others, strict=True)]
        columns.append(judged(judges, pictures, truths))
    return np.transpose(columns).tolist()


def composition(editor: Editor, trial: Trial, settings: Settings) -> list[float]:
    pictures, states, errors = trial.pictures[:CYCLED], trial.states[:CYCLED], []
    for _ in range(10):
        pictures = drawn(editor, pictures, states, states, replace(settings, raw=True))
        errors.append(np.abs(pictures.astype(int) - trial.pictures[:CYCLED]).mean())
    return [errors[0], errors[-1]]


def show(name: str, cells: Cells) -> None:
    texts = [" / ".join(f"{value:.{digits}f}" for value in row) for row, digits in zip(cells, DIGITS, strict=False)]
    print(f"| {name} | {' | '.join([*texts, ''][:4])} |", flush=True)


def save_sheet(trial: Trial, edits: dict[str, np.ndarray], path: Path, count: int = 12) -> None:
    """The first digits, with the values that they have and those that they are set to."""
    pairs = list(zip(trial.states, trial.others, strict=True))[:count]
    words = "{0[thickness]:.1f} to {1[thickness]:.1f}\n"
    words += "{0[intensity]:.0f} to {1[intensity]:.0f}\n{0[digit]} to {1[digit]}"
    below = [words.format(*pair) for pair in pairs]
    grid = [list(pictures[:count]) for pictures in (trial.pictures, *edits.values())]
    save_picture(montage(grid, rows=["factual", *NAMES], below=below, side=84), path)


def measured(model: Path, judges: Judges, trial: Trial) -> dict[str, Any]:
    editor = Editor.load(model)
    settings = editor.settings()
    edits = edited(editor, trial, trial.states, settings)
    save_sheet(trial, edits, model.with_suffix(".png"))
    few = Trial(trial.pictures[:READ], trial.states[:READ], trial.others[:READ])
    states = [editor.read(picture).state for picture in few.pictures]
    return {
        "steps": editor.model.record.config["steps"],
        "told": [*scored(judges, trial, edits), composition(editor, trial, settings)],
        "read": scored(judges, few, edited(editor, few, states, settings)),
        "real": [[value] for value in judged(judges, trial.pictures, trial.states)],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dir", type=Path)
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="Config keys. The published table has none.")
    parser.add_argument("--out", type=Path, default=Path("runs/morpho-mnist"))
    parser.add_argument("--minutes", default="20")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--split", choices=["test", "validation", "train"], default="test", help="never tune on test")
    parser.add_argument("--count", type=int, default=1000, help="score only the first digits")
    arguments = parser.parse_intermixed_args()
    judges, runs = Judges(arguments.dir), []
    print("| | Thickness MAE | Intensity MAE | Digit accuracy | Composition, 1 / 10 cycles |\n|---|---|---|---|---|")
    for seed in arguments.seeds:
        data, model = arguments.out / f"data-{seed}", arguments.out / f"seed-{seed}"
        if not (data / "metadata.csv").exists():
            write_folder(arguments.dir, data, seed % 10)
        trial = Trial.of(ContrastFolder.open(data), arguments.split, arguments.count)
        record = arguments.out / f"seed-{seed}-{arguments.split}-{arguments.count}.json"
        if not record.exists():
            if not (model / "mvalign.json").exists():
                words = ["--data", data, "--out", model, "--minutes", arguments.minutes, "--seed", str(seed)]
                command = [sys.executable, "-m", "mvalign", "train", *words, "wandb=off", *arguments.overrides]
                subprocess.run(command, check=True, stdout=sys.stderr)
            write_text(record, json.dumps(measured(model, judges, trial)))
        runs.append(read_json(record))
        show(f"seed {seed}, {runs[-1]['steps']:,} steps", runs[-1]["told"])
        show("its real digits", runs[-1]["real"])
    for key, name in MEANS.items():
        show(name, [np.mean(rows, 0).tolist() for rows in zip(*(run[key] for run in runs), strict=True)])
    for name, cells in PUBLISHED.items():
        show(name, cells)


if __name__ == "__main__":
    main()
