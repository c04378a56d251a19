"""Morpho-MNIST's public files as a contrast folder: python benchmarks/morpho_mnist_folder.py DIR OUT

DIR holds t10k-images-idx3-ubyte.gz, t10k-labels-idx1-ubyte.gz and t10k-morpho.csv. Every tenth digit is held out.
"""

import csv
import gzip
import json
import sys
from pathlib import Path

import numpy as np
from PIL import Image


def idx(path: Path) -> np.ndarray:
    """The fourth byte counts the axes, whose lengths follow."""
    content = gzip.decompress(path.read_bytes())
    return np.frombuffer(content, np.uint8, offset=4 + 4 * content[3]).reshape(
        np.frombuffer(content, ">u4", content[3], 4)
    )


def write_folder(source: Path, out: Path, fold: int = 0) -> None:
    """The digits held out are every tenth, from the one numbered `fold`."""
    pictures, digits = idx(source / "t10k-images-idx3-ubyte.gz"), idx(source / "t10k-labels-idx1-ubyte.gz")
    with (source / "t10k-morpho.csv").open(encoding="utf-8", newline="") as file:
        measures = list(csv.DictReader(file))
    (out / "images").mkdir(parents=True, exist_ok=True)
    rows = [["file_name", "split", "thickness", "intensity", "digit"]]
    for index, (picture, digit, measure) in enumerate(zip(pictures, digits, measures, strict=True)):
        Image.fromarray(picture).save(out / "images" / f"{index:05}.png")
        split = "test" if index % 10 == fold else "train"
        rows.append([f"images/{index:05}.png", split, measure["thickness"], measure["intensity"], digit])
    (out / "graph.json").write_text(json.dumps({"links": [{"source": "thickness", "target": "intensity"}]}), "utf-8")
    with (out / "metadata.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    write_folder(Path(sys.argv[1]), Path(sys.argv[2]))
