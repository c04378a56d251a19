"""Through the real `accelerate launch`."""

import json
import os
import signal
import subprocess
import sys

import pytest
from filelock import FileLock

from tests.support.miniature import miniature_checkpoint
from tests.support.training import (
    TWO_RANKS,
    checkpoints,
    distance,
    finished,
    launch,
    linux,
    logged,
    run,
    stable,
    wait_until,
    weights,
)

pytestmark = linux

SLOW_TO_SAVE = """
import pathlib, signal, sys, time
from filelock import FileLock
from mvalign.training.runtime.detach import detached

with detached(), FileLock("lock"):
    asked = []
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, lambda *_: asked.append(True))
    pathlib.Path("started").touch()
    while not (asked and pathlib.Path("go").exists()):
        time.sleep(0.02)
    pathlib.Path("saved").touch()
    sys.exit(7)
"""


def test_with_no_arguments_it_chooses_says_why_trains_and_saves_on_ctrl_c(tmp_path):
    process, out = launch([], tmp_path), tmp_path / "runs" / "default"
    wait_until(lambda: (out / "log.jsonl").exists() or process.poll() is not None)
    os.killpg(process.pid, signal.SIGINT)
    output = process.communicate()[0]
    assert "Training the pocket backbone: OpenJourney needs a CUDA GPU" in output, output
    assert process.returncode == 130 and "Traceback" not in output
    with FileLock(out / ".lock", timeout=600):
        assert checkpoints(out)[-1] >= max(logged(out, "denoiser/loss")) > 0
    assert json.loads((out / "run.json").read_text())["config"]["minutes"] == 10


def test_a_save_may_outlast_the_launchers_patience(tmp_path):
    (tmp_path / "script.py").write_text(SLOW_TO_SAVE)
    with launch([], tmp_path, script="script.py") as process:
        wait_until((tmp_path / "started").exists)
        os.killpg(process.pid, signal.SIGINT)
    (tmp_path / "go").touch()
    with FileLock(tmp_path / "lock", timeout=600):
        assert process.returncode == 130 and (tmp_path / "saved").exists()


@pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, 7), (9, -9)])
def test_the_work_and_the_script_end_alike(number, status, tmp_path):
    (tmp_path / "go").touch()
    environment = os.environ | {"ACCELERATE_MIXED_PRECISION": "no"}
    with subprocess.Popen([sys.executable, "-c", SLOW_TO_SAVE], cwd=tmp_path, env=environment) as script:
        wait_until((tmp_path / "started").exists)
        script.send_signal(number)
    with FileLock(tmp_path / "lock", timeout=600):
        assert script.returncode == status and (tmp_path / "saved").exists() == (status == 7)


def test_two_ranks_give_the_weights_of_one_with_the_doubled_batch(tmp_path):
    """One rank alone inverts a pair, inside two levels of checkpointing, and the other makes fewer passes."""
    terms = "loss={seed: 1, seed_steps: 2, subspace: 0.1, structure_noisiest: 1}"
    words = "--steps", 4, "accumulation=2", "stable.checkpointing=true", terms, "log.review_every=2"
    words += "edit.replay_steps=1", "reader={steps: 2, batch: 2}"
    finished(launch(stable(tmp_path / "two", *words, "batch=1", "reader.batch=1")[1:], tmp_path, TWO_RANKS))
    run(stable(tmp_path / "one", *words, "batch=2"))
    assert json.loads((tmp_path / "two" / "run.json").read_text())["processes"] == 2
    for key in "denoiser/loss", "denoiser/seed", "reader/loss":
        assert logged(tmp_path / "two", key) == pytest.approx(logged(tmp_path / "one", key), rel=1e-3)
    start = weights(miniature_checkpoint())
    one, two = ({key: found[key] for key in start} for found in map(weights, (tmp_path / "one", tmp_path / "two")))
    assert distance(one, two) < 1e-3 * distance(one, start)
