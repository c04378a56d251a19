"""A run that has not finished can be tried, scored and exported."""

import json
import shutil

import numpy as np
import pytest
from safetensors.torch import load_file

from mvalign import Editor, InputError
from mvalign.training.loop import Loop
from tests.support.miniature_world import contrast
from tests.support.training import contrasts, pocket, run, stable

WORDS = "reader.steps=0", "optimizer.schedule=constant", "optimizer.ema=0.5"


def edited(model):
    world = contrast(0).worlds[0]
    return np.asarray(Editor.load(model).edit(world.picture, {"box": "red"}, world.state, steps=1, raw=True).image)


@pytest.mark.parametrize(("backbone", "words"), [(pocket, ()), (stable, ("stable.lora_rank=2",))])
def test_a_stopped_run_is_the_model_of_its_last_checkpoint(backbone, words, cli, tmp_path, monkeypatch):
    short, out, update = tmp_path / "short", tmp_path / "out", Loop._update
    run(backbone(short, *WORDS, *words, "--steps", 2))
    assert not (short / "outline").exists()

    def stopping(loop):
        if loop.progress.step == 1:
            loop.monitor.interrupts.file.touch()
        return update(loop)

    monkeypatch.setattr(Loop, "_update", stopping)
    assert cli(*backbone(out, *WORDS, *words, "--steps", 9)).code == 130
    assert (edited(out) == edited(short)).all()

    options = "--sample", 0, "--judge-steps", 0, "--steps", 1, "--wandb", "off", "--json"
    result = cli("eval", "--model", out, "--data", contrasts(), "--out", tmp_path / "eval", *options)
    assert "has not finished" in result.err and json.loads(result.out)["data"]["contrasts"] == 2

    exports = [cli("export", model, "--out", tmp_path / f"{model.name}.safetensors") for model in (out, short)]
    if backbone is stable:
        early, whole = (load_file(tmp_path / f"{name}.safetensors") for name in ("out", "short"))
        assert early.keys() == whole.keys() and all(early[key].equal(whole[key]) for key in whole)
    else:
        assert all("no form that other tools load" in result.err for result in exports)

    (checkpoint,) = out.glob("checkpoints/*")
    with pytest.raises(InputError, match="opens only in the checkpoints/ of its run"):
        Editor.load(shutil.copy(checkpoint, tmp_path))
    checkpoint.write_bytes(checkpoint.read_bytes()[:-9])
    with pytest.raises(InputError, match="is damaged"):
        Editor.load(out)
    checkpoint.unlink()
    with pytest.raises(InputError, match="no checkpoint yet"):
        Editor.load(out)
