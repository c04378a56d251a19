"""Train on photographs or renders with the user's command, and score the unseen ones against the baselines.

    python benchmarks/photographs.py DATA --out runs/photographs [--pairs 100] [KEY=VALUE ...]

DATA is a contrast folder with a test split, or a simulator. The same command again resumes.
"""

import argparse
import csv
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np

from mvalign import Editor
from mvalign.contrasts.montage import montage
from mvalign.contrasts.pictures import save_picture
from mvalign.contrasts.simulation import Simulator, names_a_function
from mvalign.evaluation import Testbed, evaluate

SHOWN = 6


def with_fewer_pairs(folder: Path, pairs: int, out: Path) -> Path:
    """A copy with the whole test split, and the first of the other contrasts."""
    with (folder / "metadata.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    kept = list(dict.fromkeys(row["contrast"] for row in rows if row["split"] != "test"))[:pairs]
    rows = [row for row in rows if row["split"] == "test" or row["contrast"] in kept]
    for row in rows:
        (out / row["file_name"]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(folder / row["file_name"], out / row["file_name"])
    with (out / "metadata.csv").open("w", encoding="utf-8", newline="") as file:
        table = csv.DictWriter(file, list(rows[0]))
        table.writeheader()
        table.writerows(rows)
    return out


def show(name: str, scores: dict[str, Any]) -> None:
    detail = "" if scores.get("detail") is None else f"{scores['detail']:.2f}"
    print("| {} | {psnr:.1f} | {landed:.1%} | {flawless:.1%} | {kept:.2%} | {} |".format(name, detail, **scores))


def show_table(metrics: dict[str, Any]) -> None:
    print("| | PSNR | landed | flawless | kept | detail |\n" + "|---" * 6 + "|")
    show("copy the input", metrics["scores"]["copy"])
    for name, scores in metrics["baselines"]["scores"].items():
        show(name, scores)
    show("`twin`, told", metrics["scores"]["twin"])
    show("`twin`, end to end", metrics["modes"]["end_to_end"]["scores"]["twin"])
    for name, scores in metrics["by_variable"]["twin"].items():
        show(f"told, {scores['edits']} edits of `{name}`", scores)


def save_sheet(editor: Editor, testbed: Testbed, path: Path) -> None:
    """The first test contrasts, told."""
    source, columns, below = testbed.source, [], []
    if hasattr(source, "split"):
        source = source.split("test")
    for index in range(SHOWN):
        factual, truth = source[index].worlds[:2]
        edit = editor.edit(factual.picture, set=truth.state, given=factual.state, allow_unfamiliar=True)
        columns.append((factual.picture, np.asarray(edit.image), truth.picture))
        below.append(", ".join(truth.intervened))
    save_picture(montage(list(zip(*columns, strict=True)), rows=("factual", "edit", "truth"), below=below), path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="Config keys. The manual's tables have none.")
    parser.add_argument("--out", type=Path, default=Path("runs/photographs"))
    parser.add_argument("--minutes", default="20")
    parser.add_argument("--pairs", type=int, help="Of a folder, for training and validation together.")
    arguments = parser.parse_intermixed_args()
    data, model = arguments.data, arguments.out / "model"
    if arguments.pairs:
        data = with_fewer_pairs(data, arguments.pairs, arguments.out / "data")
    if not (model / "mvalign.json").exists():
        words = ["--data", data, "--out", model, "--minutes", arguments.minutes, "wandb=off", *arguments.overrides]
        subprocess.run([sys.executable, "-m", "mvalign", "train", *words], check=True, stdout=sys.stderr)
    editor = Editor.load(model)
    if names_a_function(data):
        testbed = Testbed.of_simulator(Simulator(str(data)), [editor])
    else:
        testbed = Testbed.of_folder(data, [editor])
    result = evaluate([editor], testbed, sample=0, judge_steps=0, clip="off", dino="off")
    result.write(arguments.out / "eval", wandb="off")
    print(f"{editor.model.record.config['retoucher']['steps']} steps of the retoucher\n")
    show_table(result.metrics)
    save_sheet(editor, testbed, arguments.out / "sheet.png")


if __name__ == "__main__":
    main()
