"""Batches from workers, and figures that are read only when they are needed."""

import os
import subprocess
import sys
import threading
from contextlib import closing
from types import SimpleNamespace

import pytest
import torch

from mvalign.config import DataConfig
from mvalign.contrasts.training_data import Fitted
from mvalign.diffusion import alignment
from mvalign.training.loop import rate
from mvalign.training.prefetch import Prefetch, workers_for
from mvalign.training.runtime.figures import Figures
from mvalign.training.runtime.workspace import Run
from tests.support.training import ROOT, checkpoints, distance, logged, pocket, run, weights

SCRIPT = """
from mvalign.training.prefetch import Prefetch
import os

print("started")
prefetch = Prefetch(lambda step, place: (step, place, os.getpid()), 1)
made = [prefetch(step, range(2 * part, 2 * part + 2)) for step in range(3) for part in range(2)]
assert [one[:2] for some in made for one in some] == [(step, place) for step in range(3) for place in range(4)]
assert [some[0][2] == os.getpid() for some in made] == [True] * 2 + [False] * 4
print(made[-1][0][2], flush=True)
os._exit(0)
"""


def test_a_run_that_resumes_with_workers_ends_with_the_same_weights(cli, tmp_path):
    words = "reader.steps=0", "optimizer.schedule=constant", "accumulation=2"
    run(pocket(tmp_path / "alone", *words, "--steps", 6))
    run(pocket(tmp_path / "helped", *words, "--steps", 2))
    result = cli(*pocket(tmp_path / "helped", *words, "--steps", 6, "data.workers=1"))
    assert result.code == 0 and "Workers cannot" not in result.err
    assert distance(weights(tmp_path / "alone"), weights(tmp_path / "helped")) == 0


def test_workers_do_the_work_for_a_script_with_no_main_guard_and_end_with_it(tmp_path):
    """They share its output, so this returns only once they have gone."""
    (tmp_path / "script.py").write_text(SCRIPT)
    command, environment = [sys.executable, tmp_path / "script.py"], os.environ | {"PYTHONPATH": str(ROOT)}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0 and result.stdout.count("started") == 1, result.stderr


def test_a_source_that_cannot_be_sent_to_a_worker_trains_without_one(caplog):
    lock = threading.Lock()
    with closing(Prefetch(lambda step, place: (step, place, lock.locked()), 1)) as prefetch:
        assert [prefetch(step, range(1)) for step in range(2)] == [[(0, 0, False)], [(1, 0, False)]]
    assert caplog.text.count("goes on without them") == 1


def test_only_a_gpu_gets_workers_by_default_and_a_simulator_never(monkeypatch):
    monkeypatch.setattr("mvalign.training.prefetch.cores", lambda: 12)
    folder, simulator = SimpleNamespace(), Fitted(SimpleNamespace(has_workers=True), (8, 8))
    cpu, gpu = torch.device("cpu"), torch.device("cuda")
    assert [workers_for(DataConfig(), folder, *place) for place in ([cpu], [gpu], [gpu, 3])] == [0, 4, 2]
    assert [workers_for(DataConfig(workers=3), source, gpu) for source in (folder, simulator)] == [3, 0]


def test_the_loss_is_read_only_for_the_log_and_for_checkpoints_and_the_log_has_the_rate(tmp_path, monkeypatch):
    reads, read = [], Figures.read

    def noting(self):
        reads.extend(step.number for step in self.unread[-1:])
        read(self)

    monkeypatch.setattr(Figures, "read", noting)
    monkeypatch.setattr("mvalign.training.runtime.journal.QUIET_SECONDS", 10**6)
    run(pocket(tmp_path, "--steps", 9, "reader.steps=0", "log.every=4", "log.checkpoint_every=6"))
    assert reads == [4, 6, 8, 9]
    settings = Run.read(tmp_path).settings(tmp_path).optimizer
    assert logged(tmp_path, "denoiser/lr") == {step: settings.lr * rate(step - 1, 9, settings) for step in (4, 8, 9)}


@pytest.mark.parametrize("stopped", [False, True])
def test_a_step_that_is_not_finite_is_named_and_never_saved_though_it_is_read_later(
    stopped, cli, tmp_path, monkeypatch
):
    sound, calls = alignment.structure_alignment, []

    def failing(*parts):
        calls.append(parts)
        if stopped and len(calls) == 5:
            (tmp_path / "stop").touch()
        return sound(*parts) * (torch.nan if len(calls) == 4 else 1)

    monkeypatch.setattr(alignment, "structure_alignment", failing)
    result = cli(*pocket(tmp_path, "--steps", 9, "reader.steps=0", "log.every=100", "log.checkpoint_every=3"))
    assert result.code == 2 and "(structure) is not finite at step 4" in result.err
    assert checkpoints(tmp_path) == [3]
