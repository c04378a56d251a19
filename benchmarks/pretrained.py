"""Fine-tune a real pixel-space checkpoint on the balloons, and score it on unseen ones.

    python -m benchmarks.pretrained default [--minutes 20]   # the README's command, on --pairs
    python -m benchmarks.pretrained ablation [--steps 350]   # each term of the loss, and random weights
    python -m benchmarks.pretrained few [--minutes 20]       # on 100 pairs, beside the pocket backbone

The same command again resumes. KEY=VALUE words apply to every run.
"""

import argparse
import json
import logging
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import diffusers
import numpy as np
import torch

from benchmarks.ablation import CROSS_WORLD, L1, L2
from mvalign import Editor, Prompt
from mvalign.contrasts.contrast import Pixels, World
from mvalign.contrasts.folder import ContrastFolder
from mvalign.contrasts.simulation import Simulator
from mvalign.evaluation.truth import score, summary
from mvalign.examples import balloon
from mvalign.files import read_json, write_text

FINETUNE = Path(__file__).parents[1] / "train" / "finetune.py"
DENOISER_ALONE = {**dict.fromkeys(L1 | L2 | CROSS_WORLD, 0), "loss.denoising": 1, "draw.twin": 0, "reader.steps": 0}
DEEP = {"draw.log_noise": [0, 1], "edit.most_noise": 2, "edit.ddim_steps": 4}
"""Without cross-world denoising the condition has a say only at high noise, so every arm trains and inverts there."""
WINDOW = {"loss.structure_noisiest": 0.9, "loss.structure_gamma": 0}
"""L2 covers the timesteps that this backbone trains on, evenly."""
ARMS = {
    "with cross-world": CROSS_WORLD,
    "denoising": {},
    "with L2": L2 | WINDOW,
    "with L1": L1,
    "with both": L1 | L2 | WINDOW,
}
DDIM = "`ddim`, unmasked, told"
MORE = 5
"""The default edit takes one pass where `ddim` takes five, so it is scored on this many times the contrasts."""
Figures = dict[str, Any]


def contrasts(out: Path, count: int, seed: int) -> Path:
    """Different seeds share no contrast."""
    folder = out / f"balloons-{count}-{seed}"
    if not (folder / "metadata.csv").exists():
        Simulator(balloon.render).generate(folder, count, seed)
    return folder


def with_random_weights(base: str, out: Path) -> Path:
    if not (out / "model_index.json").exists():
        torch.manual_seed(0)
        unet = diffusers.UNet2DModel.from_config(diffusers.UNet2DModel.load_config(base))
        diffusers.DDPMPipeline(unet, diffusers.DDPMScheduler.from_pretrained(base)).save_pretrained(out)
    return out


def measure(model: Path, unseen: Path) -> Figures:
    """By row: unmasked `ddim`, told; and with a reader, the default edit end to end, on more contrasts."""
    editor = Editor.load(model)
    settings = editor.settings("ddim", raw=True)

    def ddim(factual: World, truth: World) -> Pixels:
        return editor.draw(factual.picture[None], [Prompt(factual.state)], [Prompt(truth.state)], settings).pictures[0]

    def default(factual: World, truth: World) -> Pixels:
        do = {name: truth.state[name] for name in truth.intervened}
        return np.asarray(editor.edit(factual.picture, do, allow_unfamiliar=True).image)

    source = ContrastFolder.open(unseen)
    rows = {}
    if editor.model.reader:
        more = ContrastFolder.open(contrasts(unseen.parent, MORE * len(source), seed=1))
        rows |= scored("copy the input", lambda factual, _: factual.picture, more)
        rows |= scored(f"`{editor.methods[0]}`, end to end", default, more)
    else:
        rows |= scored("copy the input", lambda factual, _: factual.picture, source)
    return rows | scored(DDIM, ddim, source)


def scored(name: str, edit: Callable[[World, World], Pixels], source: ContrastFolder) -> Figures:
    """In all, and by the variable that was set."""
    scores = defaultdict(list)
    for index in range(len(source)):
        factual, truth = source[index].worlds
        found = score(factual.picture, edit(factual, truth), truth.picture)
        for row in name, f"{name}: `{truth.intervened[0]}`":
            scores[row].append(found)
    return {row: summary(scores[row]) for row in sorted(scores)}


def run(model: Path, words: list[object], unseen: Path) -> Figures:
    """Train and score, or read what that gave before."""
    record = model.with_suffix(".json")
    asked = [*map(str, words), unseen.name]
    if not record.exists() or read_json(record)["asked"] != asked:
        launch = [sys.executable, "-m", "accelerate.commands.launch", FINETUNE, "--out", model, *words, "wandb=off"]
        subprocess.run(list(map(str, launch)), check=True, stdout=sys.stderr)
        write_text(record, json.dumps({"asked": asked, "rows": measure(model, unseen)}, indent=2) + "\n")
    rows = read_json(record)["rows"]
    print(f"\n{model.name}, {read_json(model / 'run.json')['steps']}\n")
    print("| | PSNR | landed | flawless | kept |\n|---|---|---|---|---|")
    for name, scores in rows.items():
        print("| {} | {psnr:.1f} | {landed:.1%} | {flawless:.1%} | {kept:.2%} |".format(name, **scores), flush=True)
    return rows


def ablation(base: str, words: list[object], out: Path, unseen: Path) -> None:
    def arm(name: str, start: object, prefix: str = "") -> float:
        keys = [f"{key}={value}" for key, value in (DENOISER_ALONE | DEEP | ARMS[name]).items()]
        rows = run(out / (prefix + name.replace(" ", "-")), ["--base", start, *keys, *words], unseen)
        return rows[DDIM]["psnr"]

    best = max(ARMS, key=lambda name: arm(name, base))
    arm(best, with_random_weights(base, out / "random-weights"), "random-")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("experiment", choices=["default", "ablation", "few"])
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    parser.add_argument("--base", default="google/ddpm-cifar10-32")
    parser.add_argument("--out", type=Path, default=Path("runs/pretrained"))
    parser.add_argument("--minutes", type=int, default=20)
    parser.add_argument("--steps", type=int, default=350)
    parser.add_argument("--pairs", type=int, default=1000)
    parser.add_argument("--contrasts", type=int, default=200, help="How many ddim is scored on.")
    arguments = parser.parse_intermixed_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    out, base = arguments.out, arguments.base
    unseen = contrasts(out, arguments.contrasts, seed=1)
    words = ["--data", contrasts(out, 100 if arguments.experiment == "few" else arguments.pairs, seed=0)]
    words += arguments.overrides
    timed = [*words, "--minutes", arguments.minutes]
    if arguments.experiment == "default":
        run(out / f"default-{arguments.minutes}", ["--base", base, *timed], unseen)
    elif arguments.experiment == "ablation":
        ablation(base, [*words, "--steps", arguments.steps], out, unseen)
    else:
        run(out / "few-pretrained", ["--base", base, *timed], unseen)
        run(out / "few-pocket", ["backbone=pocket", *timed], unseen)


if __name__ == "__main__":
    main()
