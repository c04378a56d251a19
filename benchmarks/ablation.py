"""What is each term of the loss worth? Equal steps on the paper's 1,000 shield contrasts, scored unmasked.

    python benchmarks/ablation.py [--base MODEL] [--out runs/ablation] [KEY=VALUE ...]

The same command again resumes: finished runs are not repeated, and an unfinished one goes on from its checkpoint.
"""

import argparse
import json
import logging
import statistics
import sys
from pathlib import Path
from typing import Any

from mvalign import Editor, InputError
from mvalign.evaluation import evaluate
from mvalign.evaluation.table4 import METRICS, PAPERS_METHOD
from mvalign.examples.battle_data import training_data
from mvalign.files import read_json, write_text
from mvalign.game import GameContrasts
from mvalign.training.config import Config
from mvalign.training.config_file import load_config
from mvalign.training.run import train

L1, L2, SUBSPACE = {"loss.seed": 0.2}, {"loss.structure": 1.0}, {"loss.subspace": 0.1}
"""The weights that the paper recommends (I.9)."""
CROSS_WORLD, UNROLLED = {"loss.cross_world": 1.0}, {"loss.unrolled": 1.0}
ARMS = {
    "denoising": {},
    "with L1": L1,
    "with L2": L2,
    "with both": L1 | L2,
    "with both and subspace": L1 | L2 | SUBSPACE,
    "with cross-world": CROSS_WORLD,
    "with cross-world and L2": CROSS_WORLD | L2,
    "with cross-world and unrolled": CROSS_WORLD | UNROLLED,
}
SHARED = {
    **dict.fromkeys(L1 | L2 | SUBSPACE | CROSS_WORLD, 0),
    "steps": 4500,
    "data.mechanic": "shield",
    "data.contrasts": 1000,
    "draw.twin": 0,
    "reader.steps": 0,
    "log.wandb": "off",
    "log.review_every": 0,
    "log.every": 100,
    "log.keep": 1,
    "log.checkpoint_every": 500,
}
METHODS = ("ddim", "offset", "replay")
TABLE_4_EDITS = 50
Figures = dict[str, Any]


def measure(folder: Path, config: Config, contrasts: int, features: dict[str, str | None]) -> Figures:
    """Defaults follow these scores, so they come from the validation stream, which `mvalign eval` never draws."""
    held_out = GameContrasts(contrasts, mechanic=config.data.mechanic, stream="validation")
    options = {"methods": METHODS, "raw": True, "judge_steps": 0, "sample": min(contrasts, TABLE_4_EDITS)}
    metrics, figures = evaluate(Editor.load(folder), held_out, **options, **features).metrics, {}
    for name, scores in metrics["scores"].items():
        figures |= {f"{name} psnr": scores["psnr"], f"{name} landed": scores["landed"]}
    return {**figures, **metrics["table4"]["scores"][PAPERS_METHOD], "references": metrics["table4"]["scores"]}


def minutes(folder: Path) -> float:
    """At the median pace, which a pause or a busy moment does not change."""
    lines = [json.loads(line) for line in (folder / "log.jsonl").read_text(encoding="utf-8").splitlines()]
    return statistics.median(line["denoiser/seconds_a_step"] for line in lines) * lines[-1]["step"] / 60


def run(folder: Path, config: Config, contrasts: int, features: dict[str, str | None]) -> Figures:
    """Train and score one arm with one seed, or read what that gave before."""
    record = folder.with_suffix(".json")
    asked = {"config": config.model_dump(mode="json"), "contrasts": contrasts, **features}
    before = read_json(record) if record.exists() else {}
    if before.get("asked") == asked:
        return before["figures"]
    train(config, folder, training_data(config))
    figures = measure(folder, config, contrasts, features) | {"minutes": minutes(folder)}
    write_text(record, json.dumps({"asked": asked, "figures": figures}, indent=2) + "\n")
    return figures


def cell(runs: list[Figures], key: str) -> str:
    """The mean and the standard deviation over the seeds."""
    scale, digits = 1, 3
    if key.endswith("landed"):
        scale = 100
    if key.endswith(("landed", "psnr", "minutes")):
        digits = 1
    values = [scale * figures[key] for figures in runs if figures.get(key) is not None]
    if not values:
        return ""
    spread = f" ± {statistics.stdev(values):.{digits}f}" if len(values) > 1 else ""
    return f"{statistics.fmean(values):.{digits}f}{spread}"


def table(rows: dict[str, list[Figures]], columns: dict[str, str]) -> str:
    lines = [["Loss", *columns.values()], ["---"] * (len(columns) + 1)]
    for name, runs in rows.items():
        lines.append([name, *(cell(runs, key) for key in columns)])
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def tables(results: dict[str, list[Figures]]) -> str:
    """Markdown: the scores against the truth, and those rows of Table 4 that could be computed."""
    some, columns, copy = next(iter(results.values()))[0], {}, {}
    for method in METHODS:
        columns |= {f"{method} psnr": f"`{method}` PSNR", f"{method} landed": "landed, %"}
        copy |= {f"{method} psnr": some["copy psnr"], f"{method} landed": some["copy landed"]}
    truth = table(results | {"copy the input": [copy]}, columns | {"minutes": "Training, minutes"})
    references = {
        "the truth": [some["references"]["truth"]],
        "the paper": [{key: metric.published for key, metric in METRICS.items()}],
    }
    computed = {key: metric.title for key, metric in METRICS.items() if some.get(key) is not None}
    return f"{truth}\n{table(results | references, computed)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="Config keys, for every arm.")
    parser.add_argument("--base", help="A Stable Diffusion checkpoint, in place of the pocket backbone.")
    parser.add_argument("--out", type=Path, default=Path("runs/ablation"))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--contrasts", type=int, default=200, help="How many each run is scored on.")
    parser.add_argument("--arm", action="append", choices=ARMS, help="Only this arm; repeatable.")
    parser.add_argument("--clip", help="As for `mvalign eval`.")
    parser.add_argument("--dino", help="As for `mvalign eval`.")
    arguments = parser.parse_args()
    features = {"clip": arguments.clip, "dino": arguments.dino}
    if min(arguments.seeds, arguments.contrasts) < 1:
        parser.error("--seeds and --contrasts start at 1.")
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    results: dict[str, list[Figures]] = {arm: [] for arm in arguments.arm or ARMS}
    for seed in range(arguments.seeds):
        for arm, runs in results.items():
            config = load_config(None, arguments.overrides, SHARED | ARMS[arm] | {"base": arguments.base, "seed": seed})
            runs.append(run(arguments.out / f"{arm.replace(' ', '-')}-{seed}", config, arguments.contrasts, features))
            logging.info("Done: %s, seed %d.", arm, seed)
    write_text(arguments.out / "table.md", tables(results))
    print(tables(results), end="")


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
