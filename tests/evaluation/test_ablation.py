import json
import runpy
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "benchmarks" / "ablation.py"
TINY = (
    "steps=2 batch=2 data.contrasts=8 data.resolution=16 pocket.architecture.channels=[8,8] loss.seed_steps=2 "
    "edit.ddim_steps=2 edit.offset_steps=2 edit.replay_steps=1"
)


@pytest.mark.usefixtures("two_cycles")
def test_the_ablation_trains_each_arm_with_its_terms_and_does_not_repeat_finished_runs(monkeypatch, capsys, tmp_path):
    def run(*arms):
        words = ["--seeds", "2", "--contrasts", "1", "--dino=off", "--clip=off", f"--out={tmp_path}", *TINY.split()]
        monkeypatch.setattr(sys, "argv", [str(SCRIPT), *words, *(f"--arm={arm}" for arm in arms)])
        runpy.run_path(str(SCRIPT), run_name="__main__")
        tables = capsys.readouterr().out.split("\n\n")
        return [{line.split(" | ")[0][2:]: line for line in table.splitlines()} for table in tables]

    run("denoising")
    finished = (tmp_path / "denoising-0.json").stat().st_mtime_ns
    truth, table4 = run("denoising", "with both and subspace")
    assert (tmp_path / "denoising-0.json").stat().st_mtime_ns == finished
    assert list(truth)[2:] == ["denoising", "with both and subspace", "copy the input"]
    assert "Exogenous distance" in table4["Loss"]
    assert "0.671" in table4["the paper"]
    for name, weights in ("denoising-0", [0, 0, 0, 0]), ("with-both-and-subspace-1", [0.2, 1, 0.1, 0]):
        loss = json.loads((tmp_path / name / "mvalign.json").read_text())["config"]["loss"]
        assert [loss["seed"], loss["structure"], loss["subspace"], loss["cross_world"]] == weights
