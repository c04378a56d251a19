"""The time and memory of a retoucher's edits, by the size of the picture. Linux and macOS.

    OMP_NUM_THREADS=1 python benchmarks/photographs_speed.py MODEL DATA

DATA is the model's contrast folder. Its test pictures are enlarged, so the changed area grows with them.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from PIL import Image

from mvalign import Editor
from mvalign.contrasts.contrast import Contrast
from mvalign.evaluation import Testbed

EDITS = {(256, 256): 30, (1024, 1024): 30, (4900, 4900): 3}


def question(contrast: Contrast, size: tuple[int, int]) -> tuple[Image.Image, dict[str, object]]:
    factual, truth = contrast.worlds[:2]
    picture = Image.fromarray(factual.picture).resize(size, Image.Resampling.BICUBIC)
    return picture, {name: truth.state[name] for name in truth.intervened}


def seconds(editor: Editor, picture: Image.Image, do: dict[str, object]) -> float:
    """Of `Editor.edit`, with reading and reasoning."""
    start = time.perf_counter()
    editor.edit(picture, set=do, allow_unfamiliar=True)
    return time.perf_counter() - start


def peak_gibibytes(model: Path, picture: Image.Image, do: dict[str, object]) -> float:
    """Of the whole `mvalign edit`, from file to file."""
    with tempfile.TemporaryDirectory() as folder:
        picture.save(f"{folder}/picture.png", compress_level=1)
        command = [sys.executable, "-m", "mvalign", "edit", "--model", str(model), "--image", f"{folder}/picture.png"]
        command += [f"--set={name}={value}" for name, value in do.items()] + ["--allow-unfamiliar"]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(os.waitstatus_to_exitcode(status))
    return usage.ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("data", type=Path)
    arguments = parser.parse_args()
    editor = Editor.load(arguments.model)
    source = Testbed.of_folder(arguments.data, [editor]).source.split("test")
    print("| Pixels | Edits | Median, ms | Slowest, ms | Peak memory, GiB |\n|---|---|---|---|---|")
    for size, count in EDITS.items():
        first = question(source[0], size)
        memory = peak_gibibytes(arguments.model, *first)
        seconds(editor, *first)
        times = [1000 * seconds(editor, *question(source[index], size)) for index in range(count)]
        figures = f"{statistics.median(times):,.0f} | {max(times):,.0f} | {memory:.2f}"
        print(f"| {size[0]:,} x {size[1]:,} | {count} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
