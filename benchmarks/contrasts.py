"""Do checking and loading a contrast folder grow linearly with its rows?

python benchmarks/contrasts.py [--rows 10000 100000] [--side 8] [--scratch /dev/shm]

Times are CPU time. A scratch folder in memory keeps the disk and its cache out of them.
"""

import argparse
import json
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from mvalign.contrasts.checking.check import check
from mvalign.contrasts.contrast import Contrast, World
from mvalign.contrasts.folder import ContrastFolder
from mvalign.contrasts.writer import FolderWriter, save_contrast

NAMES = [f"variable_{number}" for number in range(10)]


def write(folder: Path, rows: int, side: int) -> None:
    """Pairs of noise, with ten variables, of which the second copies the first."""
    random = np.random.default_rng(0)
    with FolderWriter(folder) as writer:
        for number in range(rows // 2):
            codes = np.tile(random.integers(0, 4, len(NAMES)), (2, 1))
            changed = random.choice([0, *range(2, len(NAMES))])
            codes[1, changed] = (codes[0, changed] + 1) % 4
            codes[:, 1] = codes[:, 0]
            pictures = random.integers(0, 256, (2, side, side, 3), np.uint8)
            states = [dict(zip(NAMES, map(str, world), strict=True)) for world in codes]
            worlds = World(pictures[0], states[0]), World(pictures[1], states[1], (NAMES[changed],))
            writer.add(save_contrast(folder, number, Contrast(str(number), worlds)))
    (folder / "graph.json").write_text(json.dumps({"links": [{"source": NAMES[0], "target": NAMES[1]}]}))


def seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def measure(folder: Path, side: int) -> dict[str, float]:
    figures = {"first check": seconds(lambda: check(folder))}
    opened = []
    figures["open again"] = seconds(lambda: opened.append(ContrastFolder.open(folder).resized((side, side))))
    (source,) = opened
    figures["fingerprint"] = seconds(lambda: source.fingerprint)
    figures["build cache"] = seconds(lambda: source[0])
    order = np.random.default_rng(0).permutation(len(source))
    figures["shuffled epoch"] = seconds(lambda: sum(len(source[index].worlds) for index in order))
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[10_000, 100_000])
    parser.add_argument("--side", type=int, default=8, help="of the pictures, in pixels")
    parser.add_argument("--scratch", help="where to write the folders")
    arguments = parser.parse_args()
    for rows in arguments.rows:
        with tempfile.TemporaryDirectory(dir=arguments.scratch) as scratch:
            os.environ["MVALIGN_CACHE"] = str(Path(scratch, "cache"))
            write(folder := Path(scratch, "data"), rows, arguments.side)
            for name, taken in measure(folder, arguments.side).items():
                print(f"{rows:>9,} rows  {name:15} {taken:7.2f} s of CPU  {taken / rows * 1e6:6.1f} us a row")


if __name__ == "__main__":
    main()
