"""Through the real `accelerate launch`."""

import json
import os
import signal
import subprocess
import sys

import pytest
from filelock import FileLock

from tests.support.training import (
    TWO_RANKS,
    checkpoints,
    finished,
    launch,
    linux,
    logged,
    pocket,
    wait_until,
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
    assert "Training a small model: OpenJourney needs a CUDA GPU" in output, output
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


def test_two_ranks_find_one_another(tmp_path):
    words = "--steps", 2, "batch=1", "reader.steps=0"
    finished(launch(pocket(tmp_path / "out", *words)[1:], tmp_path, TWO_RANKS))
    assert json.loads((tmp_path / "out" / "run.json").read_text())["processes"] == 2
