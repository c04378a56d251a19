import csv
import json

import numpy as np
import pytest
from PIL import Image


class Toy:
    """A folder of 12 x 8 pairs in which a shield prevents a wound. `rows` can be changed, and saved again."""

    def __init__(self, path, count=12):
        self.path, self.rows = path, []
        (path / "images").mkdir(parents=True)
        for number in range(count):
            factual = {"hat": ("none", "red", "007")[number % 3], "shield": str(number // 2 % 2)}
            name = ("shield", "hat")[number % 2]
            value = str(1 - int(factual["shield"])) if name == "shield" else ("red", "007", "none")[number % 3]
            for world, state in enumerate([factual, factual | {name: value}]):
                file_name = f"images/{number}_{world}.png"
                Image.fromarray(self.picture(number, world)).save(path / file_name)
                row = {"file_name": file_name, "contrast": f"{number:03}", "intervened": name * world}
                self.rows.append(row | state)
        self.save()

    @staticmethod
    def picture(number, world):
        pixels = np.random.default_rng(number).integers(0, 256, (8, 12, 3), np.uint8)
        pixels[2:4, 3:6] = 255 * world
        return pixels

    def add(self, name, value):
        """A column, from a function of the row and its index."""
        for index, row in enumerate(self.rows):
            row[name] = value(row, index)
        return self.save()

    def change(self, line, **cells):
        self.rows[line - 2] |= cells
        return self.save()

    def with_wounds(self):
        return self.add("hurt", lambda row, _: str(1 - int(row["shield"])))

    def graph(self, *edges):
        links = [{"source": cause, "target": effect} for cause, effect in edges]
        (self.path / "graph.json").write_text(json.dumps({"links": links}))
        return self

    def save(self):
        with (self.path / "metadata.csv").open("w", newline="", encoding="utf-8") as file:
            table = csv.DictWriter(file, list(self.rows[0]), lineterminator="\n")
            table.writeheader()
            table.writerows(self.rows)
        return self


@pytest.fixture
def make_toy(tmp_path):
    return lambda name="toy", count=12: Toy(tmp_path / name, count)


@pytest.fixture
def toy(make_toy):
    return make_toy()
