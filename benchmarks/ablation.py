"""What is each term of the loss worth? Six arms, three seeds, equal steps, scored with raw `ddim` and `replay`.

    python benchmarks/ablation.py [--size full|small] [--base MODEL] [--out runs/ablation] [KEY=VALUE ...]

The same command again resumes: finished runs are not repeated, and an unfinished one goes on from its checkpoint.
"""

import argparse
import functools
import json
import logging
import statistics
import sys
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mvalign import Editor, InputError
from mvalign.contrasts.contrast import ContrastSource, Pixels
from mvalign.diffusion.data import ENDLESS, TrainingData, resized
from mvalign.diffusion.prompt import Prompt
from mvalign.diffusion.training.config import Config
from mvalign.diffusion.training.config_file import load_config
from mvalign.diffusion.training.run import train
from mvalign.evaluation import estimates, truth
from mvalign.files import read_json, write_text
from mvalign.game import GameContrasts

L1, L2, SUBSPACE = {"loss.seed": 0.2}, {"loss.structure": 1.0}, {"loss.subspace": 0.1}
"""The weights that the paper recommends (I.9)."""
ARMS = {
    "denoising only": {},
    "with L1": L1,
    "with L2": L2,
    "with both": L1 | L2,
    "with both and subspace": L1 | L2 | SUBSPACE,
    "with L2 at 8": {"loss.structure": 8.0},
}
SHARED = {
    **dict.fromkeys(L1 | L2 | SUBSPACE, 0),
    "draw.twin": 0,
    "reader.steps": 0,
    "log.wandb": "off",
    "log.review_every": 0,
    "log.every": 100,
    "log.keep": 1,
    "log.checkpoint_every": 500,
    "edit.ddim_steps": 20,
}
SIZES: dict[str, dict[str, Any]] = {
    "full": {"steps": 6000},
    "small": {
        "steps": 600,
        "batch": 12,
        "data.contrasts": 3600,
        "draw.unconditional": 0,
        "draw.causes_only": 0,
        "loss.seed_steps": 2,
        "pocket.architecture": {"patch": 4, "channels": [64, 64], "blocks": [1, 1, 1], "context": 64},
    },
}
METHODS = ("ddim", "replay")


class CloseUps(list):
    """The small size's task, which a minute of training can learn: 32 x 32 pixels of the opponent, given a shield."""

    size = 32, 32

    def __init__(self, count: int, stream: str) -> None:
        source = GameContrasts(count, do={"shield": 1}, stream=stream)
        for contrast in map(source.__getitem__, range(count)):
            worlds = (replace(world, picture=world.picture[26:58, 30:62].copy()) for world in contrast.worlds)
            self.append(replace(contrast, worlds=tuple(worlds)))
        self.causal, self.fingerprint = source.causal, f"close-ups of {source.fingerprint}"


@functools.cache
def game(size: str, count: int, stream: str, mechanic: str | None) -> ContrastSource:
    return CloseUps(count, stream) if size == "small" else GameContrasts(count, mechanic=mechanic, stream=stream)


def removed(factual: Pixels, edit: Pixels, true: Pixels) -> float | None:
    """The share of the changed pixels' squared error that an edit removes. It lands above three quarters."""
    changed = (factual != true).any(-1)
    left, needed = (np.square(picture[changed].astype(int) - true[changed]).sum() for picture in (edit, factual))
    return float(1 - left / needed) if needed else None


def measure(editor: Editor, source: ContrastSource, batch: int) -> dict[str, float]:
    """The means over the contrasts, told and raw."""
    rows = []
    for start in range(0, len(source), batch):
        pairs = [source[index].worlds for index in range(start, min(start + batch, len(source)))]
        factual, true = pictures = [np.stack([pair[world].picture for pair in pairs]) for world in (0, 1)]
        prompts = [[Prompt(pair[world].state) for pair in pairs] for world in (0, 1)]
        edits = {name: editor.draw(factual, *prompts, editor.settings(name, raw=True)).pictures for name in METHODS}
        seeds = [editor.seeds(*world, editor.settings("ddim").steps) for world in zip(pictures, prompts, strict=True)]
        for index, (first, second) in enumerate(zip(*seeds, strict=True)):
            row = {"distance": (first - second).square().mean().item(), "power": first.square().mean().item()}
            for name, drawn in (edits | {"copy": factual}).items():
                trio = factual[index], drawn[index], true[index]
                score = truth.score(*trio)
                row |= {f"{name} psnr": score.psnr, f"{name} landed": score.landed, f"{name} removed": removed(*trio)}
            rows.append(row)
    return {key: mean for key in rows[0] if (mean := estimates.mean(rows, key)) is not None}


def run(folder: Path, config: Config, size: str, contrasts: int) -> dict[str, float]:
    """Train and score one arm with one seed, or read what that gave before."""
    record = folder.with_suffix(".json")
    asked = {"config": config.model_dump(mode="json"), "contrasts": contrasts}
    before = read_json(record) if record.exists() else {}
    if before.get("asked") == asked:
        return before["figures"]
    # Defaults are chosen by these scores, so they come from the validation stream, which `mvalign eval` never draws.
    held_out = game(size, contrasts, "validation", config.data.mechanic)
    data = TrainingData(game(size, config.data.contrasts or ENDLESS, "training", config.data.mechanic), held_out)
    resumed, started = folder.exists(), time.process_time()
    train(config, folder, data)
    cost = {} if resumed else {"seconds": time.process_time() - started}  # A resumed run saw only part of its cost.
    editor = Editor.load(folder)
    figures = measure(editor, resized(held_out, editor.size), 50 if editor.backbone.in_pixels else 2) | cost
    write_text(record, json.dumps({"asked": asked, "figures": figures}, indent=2) + "\n")
    return figures


COLUMNS = {
    "ddim psnr": ("ddim PSNR", 1, 2),
    "ddim removed": ("ddim removed, %", 100, 1),
    "ddim landed": ("ddim landed, %", 100, 1),
    "replay psnr": ("replay PSNR", 1, 2),
    "replay removed": ("replay removed, %", 100, 1),
    "replay landed": ("replay landed, %", 100, 1),
    "distance": ("Exogenous distance", 1, 4),
    "power": ("Seeds' power", 1, 3),
    "seconds": ("Training, core-seconds", 1, 0),
}


def table(results: dict[str, list[dict[str, float]]]) -> str:
    """Markdown: the mean and the standard deviation over the seeds."""

    def cell(runs: list[dict[str, float]], key: str) -> str:
        _, scale, digits = COLUMNS[key]
        values = [scale * figures[key] for figures in runs if key in figures]
        spread = f" ± {statistics.stdev(values):.{digits}f}" if len(values) > 1 else ""
        return f"{statistics.fmean(values):.{digits}f}{spread}" if values else ""

    some = next(iter(results.values()))[0]
    copy = [{f"{method} {key}": some[f"copy {key}"] for method in METHODS for key in ("psnr", "removed", "landed")}]
    rows = [["Loss", *(title for title, _, _ in COLUMNS.values())], ["---"] * (len(COLUMNS) + 1)]
    rows += [[arm, *(cell(runs, key) for key in COLUMNS)] for arm, runs in (results | {"copy the input": copy}).items()]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="Config keys, for every arm.")
    parser.add_argument("--size", choices=SIZES, default="full", help="full takes hours of one core; small, minutes.")
    parser.add_argument("--base", help="A Stable Diffusion checkpoint, in place of the pocket backbone.")
    parser.add_argument("--out", type=Path, default=Path("runs/ablation"))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--contrasts", type=int, default=200, help="How many each run is scored on.")
    parser.add_argument("--arm", action="append", choices=ARMS, help="Only this arm; repeatable.")
    arguments = parser.parse_args()
    if min(arguments.seeds, arguments.contrasts) < 1:
        parser.error("--seeds and --contrasts start at 1.")
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    results: dict[str, list[dict[str, float]]] = {arm: [] for arm in arguments.arm or ARMS}
    out = arguments.out / arguments.size
    for seed in range(arguments.seeds):
        for arm in results:
            values = SHARED | SIZES[arguments.size] | ARMS[arm] | {"base": arguments.base, "seed": seed}
            config = load_config(None, arguments.overrides, values)
            results[arm].append(
                run(out / f"{arm.replace(' ', '-')}-{seed}", config, arguments.size, arguments.contrasts)
            )
            logging.info("Done: %s, seed %d.", arm, seed)
    write_text(out / "table.md", table(results))
    print(table(results), end="")


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
