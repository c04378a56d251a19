"""Does the full-size architecture take a step with L1 and L2, and make an edit, in under 14 GiB?

python -m benchmarks.stable_full_size ARCHITECTURE.json [--resolution 128] [--scratch DIR]

The weights are random. ARCHITECTURE.json has `unet`, `vae` and `text_encoder`, each with its `config` and its number
of `parameters`. Each command runs in a process of its own, whose peak memory is reported. For Linux.
"""

import argparse
import json
import multiprocessing
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from mvalign.pretrained.base import Base

LIMIT = 14
PARTS = ("unet", "vae", "text_encoder")


def _write(folder: Path, configs: list[dict[str, object]]) -> None:
    from tests.support.miniature import write_checkpoint

    write_checkpoint(folder, *configs)


def random_checkpoint(architecture: Path, scratch: Path) -> Path:
    """Built once in `scratch`, by another process, so that its memory is not counted as ours."""
    parts, folder = json.loads(architecture.read_text(encoding="utf-8")), scratch / "full-size"
    if not (folder / "model_index.json").exists():
        configs = [parts[part]["config"] for part in PARTS]
        builder = multiprocessing.get_context("spawn").Process(target=_write, args=(folder, configs))
        builder.start()
        builder.join()
    base = Base.find(str(folder))
    if wrong := [part for part in PARTS if base.parameters(part) != parts[part]["parameters"]]:
        sys.exit(f"The {wrong[0]} in {folder} does not have the weights that {architecture} counts.")
    return folder


def measured(*words: object) -> tuple[str, float]:
    """Run `mvalign WORDS...`, and return its output and its peak GiB."""
    with subprocess.Popen([sys.executable, "-m", "mvalign", *map(str, words)], stdout=subprocess.PIPE) as process:
        assert process.stdout
        output = process.stdout.read().decode()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"mvalign {words[0]} failed.")
    peak = usage.ru_maxrss / 2**20
    print(f"{words[0]:6} peak {peak:.1f} GiB, {usage.ru_utime + usage.ru_stime:.0f} s of CPU")
    return output, peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("architecture", type=Path)
    parser.add_argument("--resolution", type=int, default=128)
    parser.add_argument("--scratch", type=Path, help="keeps the checkpoint, 4 GB, for another run")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        os.environ["MVALIGN_CACHE"], out = str(Path(name, "cache")), Path(name, "model")
        base = random_checkpoint(arguments.architecture, arguments.scratch or Path(name))
        words = ["--config", "lora", "--base", base, "--out", out, "--steps", 1, "batch=1", "accumulation=1"]
        words += ["stable.checkpointing=true", "loss.structure_noisiest=1", "draw.unconditional=0", "data.contrasts=8"]
        words += ["loss.seed=0.2", "loss.cross_world=0"]
        words += [f"data.resolution={arguments.resolution}", "reader.steps=0", "log.review_every=0", "wandb=off"]
        output, training = measured("train", *words)
        terms = json.loads((out / "log.jsonl").read_text(encoding="utf-8"))
        print(", ".join(f"{key.split('/')[1]} {value:.4g}" for key, value in terms.items() if "/" in key))
        _, editing = measured(*shlex.split(output.splitlines()[-1])[1:], "--steps", 2)
    if not (max(training, editing) < LIMIT and terms["denoiser/seed"] > 0 and terms["denoiser/structure"] > 0):
        sys.exit(f"It took {LIMIT} GiB or more, or L1 or L2 was 0.")


if __name__ == "__main__":
    main()
