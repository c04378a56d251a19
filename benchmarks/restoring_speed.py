"""The CPU time of `restore` on one core, and the peak memory of the whole command.

python -m benchmarks.restoring_speed
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
from PIL import Image

import mvalign
from tests.support.drift import pasted, spoilt

SIZES = (1024, 1024), (6000, 4000)


def main() -> None:
    cv2.setNumThreads(1)
    print("| Pixels | `restore`, s | The command, s | Its peak memory, GiB |\n|---|---|---|---|")
    for size in SIZES:
        scene = pasted(0, size=(1024, 1024 * size[1] // size[0]))
        edited = spoilt(scene.truth, 0, ("shift", "scale", "tint", "JPEG"))
        pictures = [Image.fromarray(pixels).resize(size) for pixels in (scene.factual, edited)]
        with tempfile.TemporaryDirectory() as folder:
            paths = [Path(folder, name) for name in ("original.bmp", "edited.bmp", "out.bmp")]
            for picture, path in zip(pictures, paths, strict=False):
                picture.save(path)
            start = resource.getrusage(resource.RUSAGE_CHILDREN)
            words = "restore", "--image", paths[0], "--edited", paths[1], "--out", paths[2]
            subprocess.run([sys.executable, "-m", "mvalign", *words], check=True, stdout=sys.stderr)
        end = resource.getrusage(resource.RUSAGE_CHILDREN)
        command, memory = sum(end[:2]) - sum(start[:2]), end.ru_maxrss / 2**20
        restore, began = mvalign.restore, time.process_time()
        restore(*pictures)
        print(f"| {size[0]:,} x {size[1]:,} | {time.process_time() - began:.1f} | {command:.1f} | {memory:.2f} |")


if __name__ == "__main__":
    main()
