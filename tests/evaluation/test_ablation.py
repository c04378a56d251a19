import json
import runpy
import sys
from pathlib import Path

SCRIPT = Path(__file__).parents[2] / "benchmarks" / "ablation.py"
TINY = "steps=2 batch=2 data.contrasts=8 edit.ddim_steps=1 edit.replay_steps=1 pocket.architecture.channels=[8,8]"


def test_the_ablation_trains_each_arm_with_its_terms_and_does_not_repeat_finished_runs(monkeypatch, capsys, tmp_path):
    def run(*arms):
        words = ["--size", "small", "--seeds", "2", "--contrasts", "3", "--out", str(tmp_path), *TINY.split()]
        monkeypatch.setattr(sys, "argv", [str(SCRIPT), *words, *(f"--arm={arm}" for arm in arms)])
        runpy.run_path(str(SCRIPT), run_name="__main__")
        return {line.split(" | ")[0][2:]: line for line in capsys.readouterr().out.split("\n\n")[0].splitlines()}

    first, second = run("denoising only"), run("denoising only", "with both and subspace")
    assert first["denoising only"] == second["denoising only"]  # Its cost too, which another training would change.
    assert list(second)[2:] == ["denoising only", "with both and subspace", "copy the input"]
    for name, weights in ("denoising-only-0", [0, 0, 0]), ("with-both-and-subspace-1", [0.2, 1, 0.1]):
        loss = json.loads((tmp_path / "small" / name / "mvalign.json").read_text())["config"]["loss"]
        assert [loss["seed"], loss["structure"], loss["subspace"]] == weights
