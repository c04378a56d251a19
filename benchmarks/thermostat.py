"""A scene that no default was tuned on, as a contrast folder: python benchmarks/thermostat.py OUT

A thermostat lies on one of scikit-image's sample photographs. Its `mode` lights the surroundings and raises the bar's
`level`, and its `dial` turns. Its place, its tilt and the level that it starts from are not in the table. Every fifth
contrast is for testing, on photographs that training never sees.
"""

import csv
import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import skimage.data
from PIL import Image

CONTRASTS, SIDE = 1000, 160
PHOTOGRAPHS = {
    "train": ("astronaut", "brick", "chelsea", "coffee", "gravel", "rocket"),
    "test": ("camera", "grass", "immunohistochemistry"),
}
RISE = {"off": 0, "eco": 15, "boost": 40}
GLOW = {"off": (0, 0, 0), "eco": (0.1, 0.9, 0.3), "boost": (1.1, 0.3, 0)}


def render(backdrop: np.ndarray, centre: np.ndarray, tilt: float, state: dict[str, Any]) -> Image.Image:
    """Lengths are in pixels, along and across the case."""
    y, x = np.mgrid[:SIDE, :SIDE] + 0.5 - centre[:, None, None]
    along, across = _turned(x, y, tilt)
    case = _box(along, across, 30, 18) - 4
    halo = (1 - case / 20).clip(0, 1)[..., None] ** 2
    picture = backdrop * (1 + halo * GLOW[state["mode"]]) + 25 * halo * GLOW[state["mode"]]

    length = 0.3 * state["level"]
    forward, sideways = _turned(along - 14, across, np.radians(state["dial"] - 90))
    for distance, colour in (
        (case, (205, 200, 190)),
        (_box(along + 18, across, 6, 16), (35, 35, 40)),
        (_box(along + 18, across - 15 + length / 2, 5, length / 2), (250, 150, 40)),
        (np.hypot(forward, sideways) - 16, (70, 75, 85)),
        (_box(forward - 7, sideways, 7, 1.5), (245, 245, 245)),
    ):
        picture += (0.5 - distance).clip(0, 1)[..., None] * (colour - picture)
    return Image.fromarray(picture.clip(0, 255).round().astype(np.uint8))


def _turned(x: np.ndarray, y: np.ndarray, angle: float) -> tuple[np.ndarray, np.ndarray]:
    return x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)


def _box(x: np.ndarray, y: np.ndarray, half_width: float, half_height: float) -> np.ndarray:
    """The signed distance from a box around the origin."""
    beyond = np.abs([x, y]) - np.reshape([half_width, half_height], (2, 1, 1))
    return np.hypot(*beyond.clip(0)) + beyond.max(0).clip(max=0)


def worlds(random: np.random.Generator) -> list[tuple[str, dict[str, Any]]]:
    """The factual state, and the state with one cause set to another value."""
    start = random.uniform(10, 55)
    modes, dials = random.permutation(list(RISE)), random.uniform(-130, 130, 2).round(1)
    factual = {"mode": modes[0], "dial": dials[0]}
    name, value = [("mode", modes[1]), ("dial", dials[1])][random.integers(2)]
    causes = ("", factual), (name, factual | {name: value})
    return [(set_, state | {"level": round(start + RISE[state["mode"]], 1)}) for set_, state in causes]


def backdrop_from(photograph: Image.Image, random: np.random.Generator) -> np.ndarray:
    side = random.uniform(0.4, 1) * min(photograph.size)
    left, top = random.uniform(0, np.subtract(photograph.size, side))
    return np.asarray(photograph.resize((SIDE, SIDE), Image.Resampling.LANCZOS, (left, top, left + side, top + side)))


def write_folder(out: Path) -> None:
    out.mkdir(parents=True)
    photographs = {}
    for split, names in PHOTOGRAPHS.items():
        photographs[split] = [Image.fromarray(getattr(skimage.data, name)()).convert("RGB") for name in names]
    rows = []
    for number in range(CONTRASTS):
        random, split = np.random.default_rng(number), "train" if number % 5 else "test"
        backdrop = backdrop_from(photographs[split][random.integers(len(photographs[split]))], random)
        centre, tilt = random.uniform(50, SIDE - 50, 2), random.uniform(-0.3, 0.3)
        for world, (intervened, state) in enumerate(worlds(random)):
            name = f"{number:04}_{world}.png"
            render(backdrop, centre, tilt, state).save(out / name)
            rows.append({"file_name": name, "contrast": number, "intervened": intervened, "split": split, **state})
    (out / "graph.json").write_text(json.dumps({"links": [{"source": "mode", "target": "level"}]}), "utf-8")
    with (out / "metadata.csv").open("w", encoding="utf-8", newline="") as file:
        table = csv.DictWriter(file, list(rows[0]))
        table.writeheader()
        table.writerows(rows)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    write_folder(Path(sys.argv[1]))
