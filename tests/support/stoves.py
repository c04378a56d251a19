"""A world with numbers, which pixels show exactly: a stove's power heats it, and its paint and brand do nothing."""

import csv
import json

import numpy as np
from PIL import Image

PAINTS = {"red": (200, 40, 40), "blue": (40, 60, 200)}


def paint(state):
    picture = np.empty((12, 12, 3), np.uint8)
    picture[:4], picture[4:8] = round(20 + 20 * state["power"]), np.clip(round(4 * state["heat"]), 0, 255)
    picture[8:] = PAINTS[state["paint"]]
    return picture


def read(picture):
    pixels = np.asarray(picture).astype(float)
    colour = "red" if pixels[9:, :, 0].mean() > pixels[9:, :, 2].mean() else "blue"
    return {"power": (pixels[:3].mean() - 20) / 20, "heat": pixels[5:7].mean() / 4, "paint": colour}


def state_of(number, **do):
    random = np.random.default_rng(number)
    drawn = {"power": round(random.uniform(0, 10), 2), "paint": list(PAINTS)[number % 2], "brand": number // 2 % 2} | do
    return {"heat": round(15 + 3 * drawn["power"] + random.normal(0, 3), 2), **drawn}


def write_stoves(folder, count, paired):
    rows = []
    for number in range(count):
        rows.append({"contrast": number, "intervened": "", **state_of(number)})
        if paired:
            name, other = ("power", "heat", "power", "paint", "brand")[number % 5], state_of(number + 10_003)
            rows.append({"contrast": number, "intervened": name, **state_of(number, **{name: other[name]})})
    folder.mkdir()
    with (folder / "metadata.csv").open("w", newline="") as file:
        table = csv.DictWriter(
            file, ["file_name", "split", "contrast", "intervened", "power", "heat", "paint", "brand"]
        )
        table.writeheader()
        for place, row in enumerate(rows):
            Image.fromarray(paint(row)).save(folder / f"{place}.png")
            table.writerow({"file_name": f"{place}.png", "split": "train" if row["contrast"] % 7 else "test", **row})
    (folder / "graph.json").write_text(json.dumps({"links": [{"source": "power", "target": "heat"}]}))
    return folder
