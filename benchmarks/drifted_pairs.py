"""Train one retoucher on clean pairs, and one on the same pairs after drift and `mvalign import`.

    python -m benchmarks.drifted_pairs TABLETOP --out runs/drifted [--steps 1200]

Each edited picture is shifted, scaled and tinted. Both models are scored, told, on the clean test split.
The same command again resumes.
"""

import argparse
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import Image

from mvalign import Editor
from mvalign.contrasts.folder import ContrastFolder
from mvalign.evaluation.truth import score, summary
from tests.support.drift import spoilt


def run(*words: object) -> None:
    subprocess.run([sys.executable, "-m", "mvalign", *map(str, words)], check=True, stdout=sys.stderr)


def import_drifted(clean: ContrastFolder, out: Path) -> Path:
    if not (out / "imported/metadata.jsonl").exists():
        shutil.copytree(clean.path, out / "drifted", dirs_exist_ok=True)
        for index in range(len(clean)):
            picture = Image.fromarray(spoilt(clean[index].worlds[1].picture, index))
            picture.save(out / "drifted" / clean.file_names(index)[1], compress_level=1)
        run("import", out / "drifted", "--out", out / "imported")
    return out / "imported"


def told_scores(model: Path, test: ContrastFolder) -> dict[str, float | None]:
    editor, scores = Editor.load(model), []
    for index in range(len(test)):
        factual, truth = test[index].worlds
        edit = editor.edit(factual.picture, set=truth.state, given=factual.state, allow_unfamiliar=True)
        scores.append(score(factual.picture, np.asarray(edit.image), truth.picture))
    return summary(scores)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tabletop", type=Path)
    parser.add_argument("--out", type=Path, default=Path("runs/drifted"))
    parser.add_argument("--steps", type=int, default=1200)
    arguments = parser.parse_args()
    clean = ContrastFolder.open(arguments.tabletop)
    print("| Trained on | PSNR | landed | kept |\n|---|---|---|---|")
    for name, data in {"clean": clean.path, "imported": import_drifted(clean, arguments.out)}.items():
        model = arguments.out / f"{name}-model"
        if not (model / "mvalign.json").exists():
            run("train", "--data", data, "--out", model, "--steps", arguments.steps, "wandb=off", "reader.steps=0")
        print("| {} | {psnr:.1f} | {landed:.0%} | {kept:.2%} |".format(name, **told_scores(model, clean.split("test"))))


if __name__ == "__main__":
    main()
