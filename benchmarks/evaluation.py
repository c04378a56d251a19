"""The time and the peak memory of the default evaluation, and of ten times its data.

    python benchmarks/evaluation.py [--contrasts 200 2000] [--out DIR] [FLAGS OF mvalign eval]

Each is a whole command, with its imports, report and offline wandb run. An untimed one goes first, which trains the
judge and downloads weights if that has not been done. Linux and macOS.
"""

import argparse
import json
import os
import sys
import time
from pathlib import Path


def measure(contrasts: int, out: Path, flags: list[str]) -> tuple[float, float, float]:
    """Seconds on the clock and of the processor, and the peak of resident memory in MiB."""
    command = [sys.executable, "-m", "mvalign", "eval", "--limit", str(contrasts), "--out", str(out), *flags]
    silent, start = (os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0), time.perf_counter()
    process = os.posix_spawn(sys.executable, command, os.environ | {"WANDB_MODE": "offline"}, file_actions=[silent])
    _, status, usage = os.wait4(process, 0)
    if status:
        sys.exit(os.waitstatus_to_exitcode(status))
    mebibytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, mebibytes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--contrasts", type=int, nargs="+", default=[200, 2000])
    parser.add_argument("--out", type=Path, default=Path("runs/evaluation-benchmark"))
    parser.add_argument("--warm", action="store_true", help="The caches are filled: skip the untimed run.")
    arguments, flags = parser.parse_known_args()
    if not arguments.warm:
        measure(1, arguments.out / "warm-up", flags)
    for contrasts in arguments.contrasts:
        clock, processor, memory = measure(contrasts, out := arguments.out / str(contrasts), flags)
        missing = ", ".join(json.loads((out / "metrics.json").read_bytes())["not_computed"]) or "nothing"
        times = f"{clock:4.0f} s on the clock, {processor:4.0f} s of processor"
        print(
            f"{contrasts:>6,} contrasts: {times}, {memory:,.0f} MiB at the peak. Not computed: {missing}.", flush=True
        )


if __name__ == "__main__":
    main()
