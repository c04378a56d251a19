import gzip
import json
import os
import shlex
import shutil
import socket
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from unittest import mock

import pytest
import wandb
from PIL import Image

from mvalign import InputError
from mvalign.reporting.tracking import Tracker
from tests.support.training import pocket
from tests.support.wandb_log import read_run, read_runs


def test_an_offline_run_holds_the_page_and_steps_that_go_back(page, awkward, tmp_path):
    before = dict(os.environ)
    with Tracker(tmp_path, "train", config={"seed": 3}, run_id="abc") as tracker:
        for step in (10, 20, 15):
            tracker.log({"train/loss": 1 / step}, step)
        tracker.log({"sample": Image.new("RGB", (4, 4), "red"), "padding": "x" * 70_000}, 20)
        tracker.page(page)
    run = read_run(tmp_path)
    assert (tracker.mode, run.job, run.group, run.config["seed"], run.exit_code) == ("offline", "train", "abc", 3, 0)
    assert [(row["step"], row["train/loss"]) for row in run.history[:3]] == [(10, 0.1), (20, 0.05), (15, 1 / 15)]
    assert Image.open(run.file(run.values("sample")[0])).getpixel((0, 0)) == (255, 0, 0)
    assert (run.summary["mean_psnr"], run.summary["rollouts"]) == (31.41592, 12345)
    assert run.table("scores")["data"][0][:2] == [awkward, 0.5]
    assert run.file(run.values("loss")[0]).is_file()
    assert run.values("loss_2")[0]["captions"] == [awkward, "second"]
    assert not run.kinds & {"stats", "environment", "output_raw"}
    assert {key for key in os.environ if key.startswith("WANDB_") and key not in before} <= {"WANDB_SERVICE"}


@pytest.mark.parametrize(("mode", "variable"), [("off", "online"), ("auto", "disabled")])
def test_off_imports_nothing_and_writes_nothing(mode, variable, page, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    monkeypatch.setenv("WANDB_MODE", variable)
    with Tracker(tmp_path, "train", mode=mode) as tracker:
        tracker.log({"loss": 1.0}, 1)
        tracker.page(page)
    assert not list(tmp_path.iterdir())


@pytest.fixture
def fake_wandb(monkeypatch):
    fake = mock.MagicMock(Error=ConnectionError)
    monkeypatch.setitem(sys.modules, "wandb", fake)
    monkeypatch.delenv("WANDB_MODE")
    return fake


@pytest.fixture
def server():
    """A stand-in for wandb, on this machine. It keeps the body of each request."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            bodies.append(gzip.decompress(body) if self.headers.get("Content-Encoding") == "gzip" else body)
            data = {}
            if b"upsertBucket" in bodies[-1]:
                project = {"name": "mvalign", "entity": {"name": "me"}}
                data = {"upsertBucket": {"bucket": {"id": "1", "name": "run", "project": project}}}
            if b"createRunFiles" in bodies[-1]:
                data = {"createRunFiles": {"runID": "1", "uploadHeaders": [], "files": []}}
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"data": data}).encode())

        do_GET = do_PUT = do_POST

        def log_message(self, *_):
            pass

    bodies = []
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listening:
        threading.Thread(target=listening.serve_forever, daemon=True).start()
        yield SimpleNamespace(url=f"http://127.0.0.1:{listening.server_port}", bodies=bodies)
        listening.shutdown()


@pytest.fixture
def logged_in(server):
    """wandb reads its settings once, and so is restarted before and after."""
    wandb.teardown()
    environment = {name: value for name, value in os.environ.items() if not name.startswith("WANDB_")}
    environment |= {"WANDB_BASE_URL": server.url, "WANDB_API_KEY": "0" * 40, "WANDB_MODE": "online"}
    environment |= {"WANDB_ERROR_REPORTING": "false", "no_proxy": "127.0.0.1"}
    with mock.patch.dict(os.environ, environment, clear=True):
        assert wandb.setup().settings.base_url == server.url
        yield
        wandb.teardown()


@pytest.mark.parametrize("asked", [False, True])
def test_someone_who_is_logged_in_uploads_only_by_asking(asked, cli, logged_in, server, tmp_path):
    words = [word for word in pocket(tmp_path, "--steps", 1, "reader.steps=0") if word != "wandb=off"]
    if asked:
        words += ["--wandb", "online"]
    done = cli(*words)
    wandb.teardown()  # It waits for all that is being sent.
    assert done.code == 0, done.err
    sent = b"".join(server.bodies)
    if asked:
        assert b"upsertBucket" in sent and b"loss" in sent
        assert json.dumps(socket.gethostname()).encode() not in sent
        assert "Uploading to wandb" in done.err
    else:
        assert not server.bodies
        assert shlex.join(["wandb", "sync", str(*tmp_path.glob("wandb/offline-run-*"))]) in done.err


def test_online_is_refused_when_the_server_does_not_answer(fake_wandb, tmp_path):
    fake_wandb.init.side_effect = ConnectionError("timed out")
    with pytest.raises(InputError, match="cannot upload: timed out"):
        Tracker(tmp_path, "train", mode="online")


def test_auto_looks_for_no_login_and_reports_no_errors(fake_wandb, tmp_path):
    fake_wandb.init.return_value.dir = "files"
    with Tracker(tmp_path, "train") as tracker:
        assert os.environ["WANDB_ERROR_REPORTING"] == "false"
    fake_wandb.login.assert_not_called()
    assert tracker.mode == fake_wandb.init.call_args.kwargs["mode"] == "offline"


def test_online_without_a_login_and_a_misspelt_mode_are_refused(fake_wandb, tmp_path):
    fake_wandb.login.return_value = False
    with pytest.raises(InputError, match="wandb login"):
        Tracker(tmp_path, "train", mode="online")
    with pytest.raises(InputError, match="Did you mean offline"):
        Tracker(tmp_path, "train", mode="ofline")
    assert "WANDB_DATA_DIR" not in os.environ


def test_a_killed_offline_run_keeps_what_it_logged_and_an_empty_one_is_removed_on_resuming(tmp_path):
    """A copy of the folder of a live run is what a kill leaves."""
    with Tracker(tmp_path / "live", "train", run_id="abc") as tracker:
        tracker.log({"loss": 0.5}, 1)
        deadline = time.monotonic() + 10
        while not any(run.history for run in read_runs(tmp_path / "live")) and time.monotonic() < deadline:
            time.sleep(0.1)
        shutil.copytree(tmp_path / "live", tmp_path / "killed", symlinks=True)
    (log,) = (tmp_path / "killed").glob("wandb/offline-run-*/*.wandb")
    early = log.parent.with_name("offline-run-early") / log.name
    early.parent.mkdir()
    early.write_bytes(log.read_bytes()[:7])
    with Tracker(tmp_path / "killed", "train", run_id="abc") as tracker:
        tracker.log({"loss": 0.25}, 2)
    assert [(run.group, run.values("loss")) for run in read_runs(tmp_path / "killed")] == [
        ("abc", [0.5]),
        ("abc", [0.25]),
    ]
