"""Laws of the trainer that hold for any backbone, on a tiny pocket one."""

import json
import shlex
import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

from mvalign.config import OptimizerConfig
from mvalign.diffusion import alignment
from mvalign.training.loop import rate
from mvalign.training.runtime import workspace
from mvalign.training.runtime.monitor import RunMonitor
from tests.support.miniature_world import write_contrasts
from tests.support.training import UNET, checkpoints, contrasts, distance, logged, pocket, run, weights
from tests.support.wandb_log import read_run

SIX = "--steps", 6, "log.checkpoint_every=2"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    run(pocket(out := tmp_path_factory.mktemp("trained") / "out", *SIX))
    return out


@pytest.fixture
def out(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "out")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != workspace.LOCK}


def test_the_same_command_resumes_changes_nothing_and_prints_an_edit_that_runs(out, trained, cli):
    result = cli(*pocket(out, *SIX))
    assert "resuming from step 6" in result.err and distance(weights(out), weights(trained)) == 0
    assert cli(*shlex.split(result.out.splitlines()[-1])[1:]).code == 0
    assert list(out.glob("example*.edited.png"))


def test_a_run_that_goes_on_keeps_the_files_that_the_user_changed(out, cli):
    causal = json.loads((out / "causal.json").read_text())
    causal["aliases"]["crate"] = "box"
    (out / "causal.json").write_text(json.dumps(causal))
    (out / "example.png").write_text("mine")
    for steps in 6, 7:
        result = cli(*pocket(out, *SIX, "--steps", steps))
        assert json.loads((out / "causal.json").read_text()) == causal and "so it is kept" in result.err
        assert (out / "example.png").read_text() == "mine"
        assert [path.name for path in out.glob("example-*.png")] == ["example-2.png"]
    assert cli(*shlex.split(result.out.splitlines()[-1])[1:]).code == 0


def test_more_steps_extend_a_run_and_the_last_checkpoints_are_kept(out, trained, cli):
    assert checkpoints(out) == [4, 6]
    assert "resuming from step 6" in cli(*pocket(out, *SIX, "--steps", 11, "log.keep=3")).err
    assert checkpoints(out) == [8, 10, 11] and list(logged(out, "denoiser/loss")) == list(range(1, 12))
    assert json.loads((out / "mvalign.json").read_text())["config"]["steps"] == 11
    assert distance(weights(out), weights(trained)) > 0


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["loss.seed=0.2"], "loss.seed=0.0, not 0.2"),
        (["--seed", 1], "seed=0, not 1"),
        (["--steps", 3], "6 steps already"),
    ],
)
def test_another_config_is_refused_and_nothing_is_lost(words, message, out, cli):
    before = contents(out)
    result = cli(*pocket(out, *SIX, *words))
    assert result.code == 2 and message in result.err and contents(out) == before


def test_the_data_may_move_and_may_not_change(out, cli, tmp_path):
    assert cli(*pocket(out, *SIX, "--data", shutil.copytree(contrasts(), tmp_path / "moved"))).code == 0
    result = cli(*pocket(out, *SIX, "--data", write_contrasts(tmp_path / "other", 12)))
    assert result.code == 2 and "other data" in result.err


def test_one_run_at_a_time(out, cli):
    with workspace.held(out):
        result = cli(*pocket(out, *SIX))
    assert result.code == 2 and "Another run" in result.err


def test_out_overlaps_neither_the_data_nor_other_files(cli, tmp_path):
    before = contents(contrasts())
    for place in contrasts(), contrasts() / "model", contrasts().parent:
        assert "overlaps the data" in cli(*pocket(place, *SIX)).err
    (tmp_path / "thesis.txt").write_text("mine")
    assert "something other than a training run" in cli(*pocket(tmp_path, *SIX)).err
    assert contents(contrasts()) == before and contents(tmp_path) == {tmp_path / "thesis.txt": b"mine"}


def test_a_damaged_checkpoint_is_named_and_the_one_before_serves(out, trained, cli):
    last = out / "checkpoints" / "denoiser-000000006.safetensors"
    last.write_bytes(last.read_bytes()[:-100])
    assert f"{last} is damaged" in cli(*pocket(out, *SIX)).err
    last.unlink()
    assert "resuming from step 4" in cli(*pocket(out, *SIX)).err
    assert distance(weights(out), weights(trained)) == 0


def test_a_newer_format_is_refused(out, cli):
    (out / "run.json").write_text(json.dumps(json.loads((out / "run.json").read_text()) | {"format": 2}))
    assert "format version 2" in cli(*pocket(out, *SIX)).err


def test_minutes_become_steps_once(cli, tmp_path):
    assert "the time allows" in cli(*pocket(tmp_path, "--minutes", 0.001)).err
    steps, first = json.loads((tmp_path / "run.json").read_text())["steps"], weights(tmp_path)
    again = cli(*pocket(tmp_path, "--minutes", 0.001)).err
    assert f"resuming from step {steps['denoiser']}" in again and "the time allows" not in again
    assert distance(weights(tmp_path), first) == 0
    assert "minutes=0.001, not 5" in cli(*pocket(tmp_path, "--minutes", 5)).err


def test_accumulation_is_a_larger_batch(cli, tmp_path):
    for name, words in {"whole": ["batch=4"], "parts": ["batch=1", "accumulation=4"]}.items():
        cli(*pocket(tmp_path / name, "--steps", 4, "reader.steps=0", "loss.seed=1", "loss.seed_steps=2", *words))
    whole, parts = (logged(tmp_path / name, "denoiser/loss") for name in ("whole", "parts"))
    assert parts == pytest.approx(whole, rel=1e-4)


def test_l1_alone_trains_although_a_pass_inverts_nothing(cli, tmp_path):
    alone = "loss={denoising: 0, structure: 0, twin: 0, seed: 1, seed_steps: 1}"
    assert cli(*pocket(tmp_path, "--steps", 1, "reader.steps=0", "accumulation=2", alone)).code == 0
    assert logged(tmp_path, "denoiser/seed")[1] > 0


def test_the_model_is_the_moving_average(cli, tmp_path):
    cli(*pocket(tmp_path, "--steps", 3, "reader.steps=0", "optimizer.ema=0.1", "log.checkpoint_every=1"))
    before, last = map(load_file, sorted((tmp_path / "checkpoints").iterdir()))
    model = load_file(tmp_path / UNET)["head.weight"]
    torch.testing.assert_close(model, 0.1 * before["average/head.weight"] + 0.9 * last["weights/head.weight"])
    assert not torch.allclose(model, last["weights/head.weight"])


@pytest.mark.parametrize("schedule", ["linear", "plateau", "cosine"])
def test_the_rate_warms_up_and_then_falls_towards_nothing(schedule):
    rates = [rate(step, 100, OptimizerConfig(warmup=10, schedule=schedule)) for step in range(100)]
    assert rates[:10] == pytest.approx(np.arange(1, 11) / 10)
    assert rates[9:] == sorted(rates[9:], reverse=True) and 0 < rates[-1] < 0.02


def test_a_rate_that_falls_halfway_is_the_first_half_of_one_that_falls_to_nothing():
    half, whole = OptimizerConfig(warmup=10, final=0.5), OptimizerConfig(warmup=10)
    assert [rate(step, 60, half) for step in range(60)] == pytest.approx([rate(step, 110, whole) for step in range(60)])


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda term: term * torch.nan, "The loss (structure) is not finite at step 7"),
        (lambda term: (0 * term).sqrt(), "The gradient of the loss"),
    ],
)
def test_a_loss_that_is_not_finite_stops_the_run_and_is_named(fault, message, out, trained, cli, monkeypatch):
    sound = alignment.structure_alignment
    monkeypatch.setattr(alignment, "structure_alignment", lambda *parts: fault(sound(*parts)))
    result = cli(*pocket(out, *SIX, "--steps", 8))
    assert result.code == 2 and message in result.err
    assert checkpoints(out) == [4, 6] and distance(weights(out), weights(trained)) == 0


def test_wandb_gets_the_config_each_term_and_a_preview_that_is_not_black(cli, tmp_path):
    cli(*pocket(tmp_path, "--steps", 2, "wandb=auto", "log.review_every=2"))
    found = read_run(tmp_path)
    assert found.config["batch"] == 2 and found.exit_code == 0
    for key in "denoiser/denoising", "denoiser/structure", "denoiser_validation/loss", "reader/reading":
        assert found.values(key) == pytest.approx(list(logged(tmp_path, key).values())) != []
    preview = np.asarray(Image.open(found.file(found.values("preview")[0])))
    assert preview.std() > 10 and (preview == np.asarray(Image.open(tmp_path / "previews/step-000002.png"))).all()


def test_a_slow_first_step_does_not_count_in_the_pace(cli, tmp_path, monkeypatch):
    after_step = RunMonitor.after_step

    def compiling(monitor):
        monitor.started -= 1000 * (monitor.progress.step == 1)
        after_step(monitor)

    monkeypatch.setattr(RunMonitor, "after_step", compiling)
    cli(*pocket(tmp_path, "--steps", 2, "reader.steps=0", "log.every=1"))
    first, second = logged(tmp_path, "denoiser/seconds_a_step").values()
    assert first > 1000 > 100 > second


def test_without_a_terminal_the_time_left_is_printed(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("mvalign.training.runtime.journal.QUIET_SECONDS", -1)
    lines = cli(*pocket(tmp_path, "--steps", 2, "reader.steps=0")).err.splitlines()
    assert any(line.startswith("denoiser: step 1 of 2") and line.endswith(" left") for line in lines)
