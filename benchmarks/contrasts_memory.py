"""Does the memory that a process needs stay flat while the set that it reads grows?

python benchmarks/contrasts_memory.py [--pairs 200 1400]

The pictures are cached at 512 x 512, 1.5 MiB a pair. Pages of the mapped cache are not counted: the system drops
them whenever it needs the room. Linux only, as other systems do not report them apart.
"""

import argparse
import os
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil
from contrasts import write

from mvalign.contrasts.dataset import captioned_tensors
from mvalign.contrasts.folder import ContrastFolder


@contextmanager
def watched() -> Iterator[list[int]]:
    """Samples of the resident memory that no file backs."""
    samples, done, process = [], threading.Event(), psutil.Process()

    def watch() -> None:
        while not done.wait(0.01):
            samples.append((memory := process.memory_info()).rss - memory.shared)

    threading.Thread(target=watch, daemon=True).start()
    yield samples
    done.set()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, nargs="+", default=[200, 1400])
    for pairs in parser.parse_args().pairs:
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["MVALIGN_CACHE"] = str(cache := Path(scratch, "cache"))
            write(folder := Path(scratch, "data"), 2 * pairs, 8)
            with watched() as samples:
                for item in captioned_tensors(ContrastFolder.open(folder).resized((512, 512))).shuffle(seed=0):
                    assert item["pixel_values"].shape == (2, 3, 512, 512)
            stored = sum(path.stat().st_size for path in cache.rglob("*.rgb"))
            print(f"{pairs:>6,} pairs  cache {stored / 2**20:6,.0f} MiB  peak memory {max(samples) / 2**20:6,.0f} MiB")


if __name__ == "__main__":
    main()
