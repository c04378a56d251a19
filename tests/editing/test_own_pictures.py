"""From a stranger's folder to an editor: nothing in the trainer knows our game."""

import csv
import json
import shlex

import numpy as np
import pytest
from PIL import Image

from mvalign import Editor, InputError
from mvalign.evaluation.truth import score, summary

SMALL = "pocket.architecture={patch: 2, channels: [24, 32], blocks: [1, 1, 1], context: 32}", "wandb=off"
SMALL += "reader.architecture={patch: 2, channels: [16, 16], blocks: [1, 1]}", "log.review_every=0"
ROOFS = {"red": (200, 40, 40), "slate": (60, 70, 110)}


def house(number, roof, lamp):
    """22 x 14 pixels. The lamp lights the ground beside the house."""
    left, sky = 2 + 2 * (number % 3), np.random.default_rng(number).integers(150, 230, 3)
    picture = np.full((14, 22, 3), sky, np.uint8)
    picture[5:12, left : left + 8], picture[2:5, left : left + 8] = (120, 100, 80), ROOFS[roof]
    picture[7:10, left + 2 : left + 6] = (255, 230, 90) if lamp else (20, 20, 30)
    picture[12:, 12:] = (250, 250, 200) if lamp else (40, 90, 40)
    return picture, {"roof": roof, "lamp": lamp, "ground_is_lit": lamp}


def houses(number):
    roof, lamp, name = list(ROOFS)[number % 2], number // 2 % 2, ("roof", "lamp")[number // 4 % 2]
    other = (list(ROOFS)[1 - number % 2], lamp) if name == "roof" else (roof, 1 - lamp)
    return (*house(number, roof, lamp), ""), (*house(number, *other), name)


def write(folder, rows):
    folder.mkdir()
    with (folder / "metadata.csv").open("w", newline="") as file:
        table = csv.DictWriter(file, ["file_name", *rows[0][1]])
        table.writeheader()
        for number, (picture, row) in enumerate(rows):
            Image.fromarray(picture).save(folder / f"{number}.png")
            table.writerow({"file_name": f"{number}.png", **row})
    return folder


def test_non_square_pairs_with_a_graph_give_an_editor_whose_effects_follow(cli, tmp_path):
    rows = [(p, {"contrast": n, "intervened": name, **state}) for n in range(120) for p, state, name in houses(n)]
    data, graph = write(tmp_path / "data", rows), {"links": [{"source": "lamp", "target": "ground_is_lit"}]}
    (data / "graph.json").write_text(json.dumps(graph | {"nodes": [{"id": "lamp"}, {"id": "ground_is_lit"}]}))
    run = cli("train", "--data", data, "--out", tmp_path / "model", "--steps", 160, *SMALL, "reader.steps=80")
    assert run.code == 0, run.err

    editor, scores = Editor.load(tmp_path / "model"), []
    assert editor.size == (22, 14)
    for (picture, _, _), (truth, state, name) in map(houses, range(1000, 1024)):
        edit = editor.edit(picture, set={name: state[name]})
        assert edit.counterfactual == {key: str(value) for key, value in state.items()}
        scores.append(score(picture, np.asarray(edit.image), truth))
    assert summary(scores)["landed"] >= 0.9
    assert summary(scores)["kept"] >= 0.99

    own = [house(number, "red", 1)[0] for number in range(1000, 1024)]
    assert all(editor.read(picture).familiar for picture in own)
    shuffled = [np.random.default_rng(0).permutation(picture, axis=1) for picture in own]
    assert editor.model.record.calibration.knows(editor.model.reader.look(np.stack(shuffled))).mean() <= 0.25


def mark(number, shape):
    """28 x 28 grey pixels: a bar that stands or lies, on a ground of its own shade."""
    picture = np.full((28, 28), np.random.default_rng(number).integers(60), np.uint8)
    picture[(slice(4, 24), slice(11, 17))[:: 1 if shape == "standing" else -1]] = 220
    return picture


def test_unpaired_grey_pictures_are_edited_by_the_method_that_works_on_them(cli, tmp_path):
    shapes = "standing", "lying"
    data = write(tmp_path / "data", [(mark(n, shapes[n % 2]), {"shape": shapes[n % 2]}) for n in range(60)])
    run = cli("train", "--data", data, "--out", tmp_path / "model", "--steps", 160, *SMALL, "reader.steps=50")
    assert run.code == 0, run.err

    editor = Editor.load(tmp_path / "model")
    assert editor.settings().method == "replay"
    for number in range(1000, 1008):
        before, after = shapes[:: 1 if number % 2 else -1]
        edit = editor.edit(Image.fromarray(mark(number, before)), set={"shape": after})
        assert edit.image.mode == "L"
        pictures = mark(number, before), np.asarray(edit.image), mark(number, after)
        assert score(*(np.dstack([picture] * 3) for picture in pictures)).landed
    with pytest.raises(InputError, match="not trained for twin"):
        editor.edit(mark(0, "lying"), set={"shape": "standing"}, method="twin")


def test_what_the_reader_gets_no_better_than_chance_is_reported_and_must_be_given(cli, tmp_path):
    """The shape shows, and the maker and the age are noise. Each held-out picture has both makers and two mirrored
    ages, so no reader can beat the guess by luck."""
    random, shapes, rows = np.random.default_rng(0), ("standing", "lying"), []
    for number in range(110):
        state = {"shape": shapes[number % 2], "maker": random.choice(["ann", "bob"]), "age": random.uniform(1, 9)}
        rows.append((mark(number, state["shape"]), state | {"split": "train" if number < 60 else "validation"}))
    for picture, state in rows[60:]:
        rows.append((picture, state | {"maker": "ann" if state["maker"] == "bob" else "bob", "age": 10 - state["age"]}))
    data, model = write(tmp_path / "data", rows), tmp_path / "model"
    run = cli("train", "--data", data, "--out", model, "--steps", 1, *SMALL, "reader.steps=50")
    assert run.code == 0 and "no better than chance at maker, age," in run.err

    words = "--model", model, "--image", model / "example.png"
    refused = cli("edit", *words, "--set", "shape=lying", "--given", "age=3")
    assert refused.code == 2 and "State maker with --given" in refused.err
    assert not (model / "example.edited.png").exists()
    assert {"maker", "age"} <= set(json.loads(cli("describe", *words, "--json").out)["inferred"])
    assert cli(*shlex.split(run.out.splitlines()[-1])[1:]).code == 0
