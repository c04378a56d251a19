"""Model folders and checkpoints that the first release writes open, edit alike and resume alike.

That release runs here, so the comparisons are exact on any machine.
"""

import json
import pickle
import shutil

import numpy as np
import pytest

from tests.support.miniature import miniature_checkpoint
from tests.support.release import checkout, run_released
from tests.support.training import QUIET, distance, quick_collections, weights  # noqa: F401

EDITS = """
def edits(model):
    import numpy as np
    from mvalign import Editor
    from mvalign.game import GameContrasts

    editor, world, found = Editor.load(model, "cpu"), GameContrasts(1)[0].worlds[0], {}
    known = {name: editor.values(name)[0] for name in editor.causal.names}
    given = {"background": known["background"]} if editor.model.reader else known
    for method in {"twin", "replay", "ddim"} & set(editor.methods):
        for raw in False, True:
            edit = editor.edit(world.picture, {"background": editor.values("background")[1]}, given, method, 2, raw=raw)
            found[method, raw] = np.asarray(edit.image), edit.mask, list(edit.counterfactual.values())
    return found
"""
WRITE = f"""
import contextlib, json, pathlib, pickle, shutil, sys
from mvalign.cli.main import main
{EDITS}
def run(*words):
    with contextlib.suppress(SystemExit):
        main(list(map(str, words)))

root, found = pathlib.Path(sys.argv[1]), dict(shipped=edits(None))
run("generate", "--out", root / "data", "--count", 12, "--size", 64)
for name, words in json.loads(sys.argv[2]).items():
    run("train", *words, "--out", root / name, "--steps", 2)
    found[name] = edits(root / name)
    run("train", *words, "--out", shutil.copytree(root / name, root / (name + " extended")), "--steps", 4)
(root / "edits.pickle").write_bytes(pickle.dumps(found))
"""
TINY = "pocket.architecture={patch: 4, channels: [8, 8], blocks: [1, 1, 1], context: 8, detail: 2}"
READER = "reader={batch: 2, architecture: {patch: 4, channels: [8, 8], blocks: [1, 1]}}"
RUNS = ("pocket", "pocket without a twin", "stable", "lora", "the lora preset")


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """The folder that the release wrote, the words of its runs, and its edits."""
    root = tmp_path_factory.mktemp("released")
    folder, game = ["--data", str(root / "data")], ["data.contrasts=12"]
    base = ["--base", str(miniature_checkpoint()), "reader.steps=0", "lr=1e-3"]
    runs = {
        "pocket": [*folder, TINY, READER, "draw.twin=0.5", "optimizer.ema=0.5"],
        "pocket without a twin": [*game, TINY, "reader.steps=0", "draw.twin=0", "loss={seed: 1, seed_steps: 2}"],
        "stable": [*folder, *base],
        "lora": [*game, *base, "stable={lora_rank: 2, captions: key_value}"],
        "the lora preset": ["--config", "lora", *game, *base, "stable.lora_rank=2"],
    }
    runs = {name: [*QUIET, *words] for name, words in runs.items()}
    run_released(WRITE, root, json.dumps(runs))
    return root, runs, pickle.loads((root / "edits.pickle").read_bytes())


@pytest.mark.parametrize("name", ["shipped", *RUNS])
def test_a_model_opens_and_edits_alike(released, name):
    root, _, expected = released
    names = {}
    exec(EDITS, names)
    found = names["edits"](checkout() / "mvalign/models/battle" if name == "shipped" else root / name)
    assert len(found) >= 4
    np.testing.assert_equal(found, expected[name])


@pytest.mark.parametrize("name", RUNS)
def test_a_run_resumes_to_the_weights_that_the_release_reaches(released, name, cli, tmp_path):
    root, runs, _ = released
    out = shutil.copytree(root / name, tmp_path / "out")
    result = cli("train", *runs[name], "--out", out, "--steps", 4)
    assert result.code == 0 and "denoiser: resuming from step 2" in result.err, result.err
    assert distance(weights(out), weights(root / f"{name} extended")) == 0
    assert distance(weights(out), weights(root / name)) > 0
