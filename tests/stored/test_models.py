"""Model folders and checkpoints that a release wrote open, edit alike and go on training."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from mvalign import Editor, InputError
from mvalign.contrasts.pictures import fit
from mvalign.reading.familiarity import Familiarity
from tests.stored.write import LATER_RUNS, RUNS, distance, edits, factual_world, last_checkpoint

STORED_RUNS = [("d5d091f", name) for name in RUNS] + [("46ce61e", name) for name in RUNS | LATER_RUNS]


@pytest.mark.parametrize(("release", "name"), [*STORED_RUNS, ("46ce61e", "with-sampler")])
def test_a_model_opens_and_edits_alike(unpack, release, name):
    """Another processor rounds differently, which may tip a few pixels over a threshold."""
    expected = unpack(release)["models"][name]
    pictures, states = edits(name, expected["folder"], expected["change"])
    with np.load(f"{name}.npz") as stored:
        assert len(stored) >= 4
        for method, picture in stored.items():
            differs = np.abs(pictures[method].astype(int) - picture).max(-1) > 2
            assert differs.mean() < 0.02, method
            assert states[method] == expected["states"][method]


@pytest.mark.parametrize(
    ("release", "name", "refuses"),
    [("d5d091f", "pocket", True), ("46ce61e", "photographs", True), ("46ce61e", "stable", False)],
)
def test_noise_is_refused_unless_stable_diffusion_is_told_all(unpack, release, name, refuses):
    expected = unpack(release)["models"][name]
    world, editor = factual_world(expected["folder"]), Editor.load(name, "cpu")
    noise = np.random.default_rng(0).integers(256, size=world.picture.shape, dtype=np.uint8)
    request = noise, expected["change"], world.state, None, 2
    if refuses:
        with pytest.raises(InputError, match="unlike the pictures"):
            editor.edit(*request)
    assert not editor.edit(*request, allow_unfamiliar=refuses).familiar


@pytest.mark.parametrize(("name", "familiar"), [("pocket", False), ("photographs", True)])
def test_a_retoucher_has_room_for_new_backdrops(unpack, name, familiar):
    """The picture's colours lie two and a half times as far out as those of training."""
    picture = factual_world(unpack("46ce61e")["models"][name]["folder"]).picture
    model = Editor.load(name, "cpu").model
    own = Familiarity.of(fit(picture, model.backbone.size)[None])
    shifted = Familiarity([own.mean[0] + 2.5, *own.mean[1:]], np.eye(len(own.mean)).tolist(), reach=1)
    reading = Editor(replace(model, record=replace(model.record, familiarity=shifted, calibration=None))).read(picture)
    assert reading.doubted and reading.familiar == familiar


@pytest.mark.parametrize(("release", "name"), STORED_RUNS)
def test_a_run_goes_on_from_its_checkpoint(unpack, cli, release, name):
    """Its weights move about as far as the release moved them. They need not arrive at the same bits."""
    expected = unpack(release)["models"][name]
    task = expected["task"]
    step, before = last_checkpoint(name, task)
    result = cli("train", *expected["more"], "--out", name)
    assert result.code == 0, result.err
    assert f"{task}: resuming from step {step}" in result.err
    later_step, after = last_checkpoint(name, task)
    assert later_step > step
    assert 0.5 < distance(before, after) / expected["moved"] < 2
    assert Path(name, "mvalign.json").exists()
    assert set(Editor.load(name, "cpu").methods) >= {method.split()[0] for method in expected["states"]}
