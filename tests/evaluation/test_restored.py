"""An outside editor is scored as it is, and with its drift undone."""

import json

import numpy as np
from PIL import Image

from mvalign.contrasts.contrast import Contrast, World
from mvalign.contrasts.writer import FolderWriter, save_contrast
from tests.support.drift import pasted, spoilt


def test_restoring_lifts_drifted_edits_and_leaves_an_unrelated_one_in(cli, tmp_path):
    data, edits = tmp_path / "data", tmp_path / "edits"
    edits.mkdir()
    with FolderWriter(data) as writer:
        for seed in range(3):
            factual, truth, _ = pasted(seed, size=(160, 128))
            worlds = World(factual, {"thing": "0"}), World(truth, {"thing": "1"}, ("thing",))
            writer.add(save_contrast(data, seed, Contrast(f"c{seed}", worlds)))
            Image.fromarray(spoilt(truth, seed, ("shift", "tint"))).save(edits / f"c{seed}.png")
    words = "--data", data, "--out", tmp_path / "out", "--sample", 0, "--judge-steps", 0, "--wandb", "off", "--restore"

    scores = json.loads(cli("eval", "--edits", edits, *words, "--json").out)["scores"]
    assert scores["edits"]["kept"] < 0.1
    assert scores["edits, restored"]["kept"] > 0.95
    assert scores["edits, restored"]["landed"] == 1

    Image.fromarray(np.random.default_rng(0).integers(256, size=(128, 160, 3), dtype=np.uint8)).save(edits / "c0.png")
    run = cli("eval", "--edits", edits, *words, "--json")
    assert "could not be restored" in run.err
    assert json.loads(run.out)["scores"]["edits, restored"]["landed"] == 2 / 3
    assert "for outside editors" in cli("eval", *words).err
