"""What is each term of the loss worth? Five arms, three seeds, equal steps, scored with raw `ddim` and `replay`.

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
from pathlib import Path
from typing import Any

import numpy as np

from mvalign import Editor, InputError
from mvalign.contrasts.contrast import ContrastSource
from mvalign.diffusion.backbone import Prompt
from mvalign.diffusion.training.config import Config
from mvalign.diffusion.training.config_file import load_config
from mvalign.diffusion.training.data import ENDLESS, TrainingData, resized
from mvalign.diffusion.training.run import train
from mvalign.evaluation import truth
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
}
SHARED = {
    **dict.fromkeys(L1 | L2 | SUBSPACE, 0),
    "draw.twin": 0,
    "reader.steps": 0,
    "log.wandb": "off",
    "log.review_every": 0,
    "log.every": 100,
    "log.keep": 1,
    "edit.ddim_steps": 20,
}
SIZES: dict[str, dict[str, Any]] = {
    "full": {"steps": 6000},
    "small": {
        "steps": 1000,
        "batch": 12,
        "data.contrasts": 4000,
        "data.resolution": 32,
        "data.mechanic": "shield",
        "loss.seed_steps": 2,
        "pocket.architecture": {"patch": 4, "channels": [64, 64], "blocks": [1, 1, 1], "context": 64},
    },
}
METHODS = ("ddim", "replay")


class Drawn(list):
    """Contrasts that are drawn and scaled once, for all the runs."""

    def __init__(self, source: ContrastSource) -> None:
        super().__init__(source[index] for index in range(len(source)))
        self.causal, self.size, self.fingerprint = source.causal, source.size, source.fingerprint


@functools.cache
def game(count: int, stream: str, mechanic: str | None, side: int | None) -> ContrastSource:
    source = GameContrasts(count, mechanic=mechanic, stream=stream)
    return Drawn(resized(source, (side, side))) if side and side < source.size[0] and count < ENDLESS else source


def measure(folder: Path, config: Config, contrasts: int) -> dict[str, float]:
    """Told and raw, on contrasts of the public stream, which training never draws."""
    editor = Editor.load(folder)
    source = resized(GameContrasts(contrasts, mechanic=config.data.mechanic), editor.size)
    scores: dict[str, list[truth.Score]] = {name: [] for name in (*METHODS, "copy")}
    distances, powers, batch = [], [], 2 if config.base else 50
    for start in range(0, contrasts, batch):
        pairs = [source[index].worlds for index in range(start, min(start + batch, contrasts))]
        pictures = [np.stack([pair[world].picture for pair in pairs]) for world in (0, 1)]
        prompts = [[Prompt(pair[world].state) for pair in pairs] for world in (0, 1)]
        scores["copy"] += map(truth.score, pictures[0], *pictures)
        for method in METHODS:
            edits = editor.draw(pictures[0], *prompts, editor.settings(method, raw=True)).pictures
            scores[method] += map(truth.score, pictures[0], edits, pictures[1])
        first, second = (editor.seeds(*world, config.edit.ddim_steps) for world in zip(pictures, prompts, strict=True))
        distances += (first - second).square().mean((1, 2, 3)).tolist()
        powers += ((first.square() + second.square()) / 2).mean((1, 2, 3)).tolist()
    found = {f"{name} {key}": value or 0.0 for name in scores for key, value in truth.summary(scores[name]).items()}
    return found | {"distance": statistics.fmean(distances), "power": statistics.fmean(powers)}


def run(folder: Path, config: Config, contrasts: int) -> dict[str, float]:
    """Train and score one arm with one seed, or read what that gave before."""
    record = folder.with_suffix(".json")
    asked = {"config": config.model_dump(mode="json"), "contrasts": contrasts}
    before = read_json(record) if record.exists() else {}
    if before.get("asked") == asked:
        return before["figures"]
    kind = config.data.mechanic, config.data.resolution
    data = TrainingData(game(config.data.contrasts or ENDLESS, "training", *kind), game(64, "validation", *kind))
    resumed, started = folder.exists(), time.process_time()
    train(config, folder, data)
    cost = {} if resumed else {"seconds": time.process_time() - started}  # A resumed run saw only part of its cost.
    figures = measure(folder, config, contrasts) | cost
    write_text(record, json.dumps({"asked": asked, "figures": figures}, indent=2) + "\n")
    return figures


COLUMNS = {
    "ddim psnr": ("ddim PSNR", 1, 2),
    "ddim landed": ("ddim landed, %", 100, 1),
    "replay psnr": ("replay PSNR", 1, 2),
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
    copy = [{f"{method} {key}": some[f"copy {key}"] for method in METHODS for key in ("psnr", "landed")}]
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
            results[arm].append(run(out / f"{arm.replace(' ', '-')}-{seed}", config, arguments.contrasts))
            logging.info("Done: %s, seed %d.", arm, seed)
    write_text(out / "table.md", table(results))
    print(table(results), end="")


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
