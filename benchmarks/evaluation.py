"""The time and the peak memory of the default evaluation: with empty caches, again, and on ten times its data.

    python benchmarks/evaluation.py [--contrasts 200 200 2000] [--out DIR] [FLAGS OF mvalign eval]

Each is a whole command, with its imports, report and offline wandb run. The first also trains the judge and downloads
CLIP and DINOv2, into caches that are then removed. Linux and macOS.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def measure(contrasts: int, out: Path, flags: list[str], cache: str) -> list[float]:
    """Seconds on the clock until the first score and the end, those of the processor, and the peak memory in MiB."""
    command = [sys.executable, "-um", "mvalign", "eval", "--limit", str(contrasts), "--out", str(out), *flags]
    settings = {"WANDB_MODE": "offline", "MVALIGN_CACHE": f"{cache}/mvalign", "HF_HUB_CACHE": f"{cache}/hub"}
    start = time.perf_counter()
    with subprocess.Popen(command, env=os.environ | settings, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        answered = time.perf_counter() - start
        process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(os.waitstatus_to_exitcode(status))
    mebibytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return [answered, time.perf_counter() - start, usage.ru_utime + usage.ru_stime, mebibytes]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--contrasts", type=int, nargs="+", default=[200, 200, 2000])
    parser.add_argument("--out", type=Path, default=Path("runs/evaluation-benchmark"))
    arguments, flags = parser.parse_known_args()
    print("| Contrasts | Caches | First score, s | End, s | Processor time, s | Peak memory, MiB | Not computed |")
    print("|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as cache:
        for run, contrasts in enumerate(arguments.contrasts):
            out = arguments.out / str(contrasts)
            figures = " | ".join(f"{figure:,.0f}" for figure in measure(contrasts, out, flags, cache))
            missing = ", ".join(json.loads((out / "metrics.json").read_bytes())["not_computed"])
            print(f"| {contrasts:,} | {'filled' if run else 'empty'} | {figures} | {missing} |", flush=True)


if __name__ == "__main__":
    main()
