import json
import os

import pytest

from mvalign.training.runtime.monitor import RunMonitor
from tests.support.miniature import miniature_checkpoint, miniature_clip


def test_the_gpu_benchmark_measures_every_row_at_miniature_size(tmp_path, monkeypatch, capsys):
    from benchmarks import gpu

    monkeypatch.setenv("MVALIGN_CACHE", os.environ["MVALIGN_CACHE"])  # The benchmark sets its own.
    monkeypatch.setattr(gpu, "WARM_UP", 1)
    monkeypatch.setattr(gpu, "LAST_START", 10**6)
    with pytest.raises(SystemExit, match="needs a CUDA GPU"):
        gpu.main(["device=cpu"])
    words = ["--base", miniature_checkpoint(), "--clip", miniature_clip(), "--seconds", 0, "--out", tmp_path / "x.json"]
    words += ["device=cpu", "precision=fp32", "batch=1", "accumulation=1", "data.resolution=16", "loss.seed_steps=1"]
    gpu.main(list(map(str, words)))
    rows, printed = json.loads((tmp_path / "x.json").read_text())["rows"], capsys.readouterr().out
    assert {"pocket", "lora", "openjourney", "paper", "paper-full", "lora, plain loop"} <= rows.keys()
    for name, found in rows.items():
        assert found["peak_gib"] > 0 and found["pictures_a_second"] > 0 and gpu.line(name, found) in printed
        assert ("estimate_gib" in found) != name.endswith("plain loop")


def test_the_training_benchmark_recovers_each_steps_time_from_the_log(tmp_path, monkeypatch):
    from benchmarks import stable

    after_step = RunMonitor.after_step

    def slowed(monitor):
        monitor.started -= {1: 9000, 2: 1000, 3: 3000, 4: 2000}[monitor.progress.step]
        after_step(monitor)

    monkeypatch.setattr(RunMonitor, "after_step", slowed)
    seconds = stable.our_steps(miniature_checkpoint(), tmp_path, side=16, rank=0, steps=4)
    assert seconds == pytest.approx([1000, 3000, 2000], abs=100)
