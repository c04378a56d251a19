"""However a run is stopped, the same command ends with the weights of a run that was not."""

import itertools
import os
import shutil
import signal
from pathlib import Path

import pytest

from mvalign.training.loop import Loop
from tests.support.training import checkpoints, distance, forked, forks, logged, pocket, run, stable, weights

pytestmark = forks
COMMON = "--steps", 4, "log.checkpoint_every=2", "log.keep=1", "optimizer.ema=0.5", "loss.seed=1", "loss.seed_steps=1"


def at_call(owner, name, number, act):
    """A `prepare` that acts just before the call of this number, with its arguments."""

    def prepare():
        original, calls = getattr(owner, name), itertools.count(1)

        def hooked(*arguments, **options):
            if next(calls) == number:
                act(*arguments)
            return original(*arguments, **options)

        setattr(owner, name, hooked)

    return prepare


def send(number):
    return lambda *_: os.kill(os.getpid(), number)


def tear_and_die(scratch, _target):
    os.truncate(scratch, scratch.stat().st_size // 2)
    os.kill(os.getpid(), signal.SIGKILL)


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    out = tmp_path_factory.mktemp("unbroken")
    # The first run of a process imports much, and fills the caches.
    run(pocket(out / "warm", "--steps", 1))
    assert forked(pocket(out / "out", *COMMON)) == 0
    return out / "out"


def assert_resumes(out, unbroken, words=None):
    assert forked(words or pocket(out, *COMMON)) == 0
    assert distance(weights(out), weights(unbroken)) == 0
    assert logged(out, "denoiser/loss") == logged(unbroken, "denoiser/loss")
    assert not list(out.rglob(".partial*"))


def test_killed_in_the_middle_of_a_write(unbroken, tmp_path):
    assert forked(pocket(tmp_path, *COMMON), at_call(Path, "replace", 6, tear_and_die)) == -signal.SIGKILL
    assert_resumes(tmp_path, unbroken)


def test_what_a_kill_in_each_write_would_leave_resumes(unbroken, tmp_path):
    out, left = tmp_path / "out", tmp_path / "left"

    def copy_at_each_write():
        replace, numbers = Path.replace, itertools.count()

        def copying(scratch, target):
            torn = shutil.copytree(out, left / str(next(numbers))) / scratch.relative_to(out)
            os.truncate(torn, torn.stat().st_size // 2)
            return replace(scratch, target)

        Path.replace = copying

    assert forked(pocket(out, *COMMON), copy_at_each_write) == 0
    folders = list(left.iterdir())
    assert len(folders) >= 10
    for folder in folders:
        shutil.rmtree(out)
        folder.rename(out)
        assert_resumes(out, unbroken)


@pytest.mark.parametrize("update", [1, 4, 8])
def test_killed_in_a_step(update, unbroken, tmp_path):
    assert forked(pocket(tmp_path, *COMMON), at_call(Loop, "_update", update, send(signal.SIGKILL))) == -signal.SIGKILL
    assert_resumes(tmp_path, unbroken)


@pytest.mark.parametrize("rank", [0, 2])
def test_stable_diffusion_killed_while_it_saves(rank, tmp_path):
    def words(name):
        return stable(tmp_path / name, *COMMON, f"stable.lora_rank={rank}", "precision=bf16", "batch=1")

    run(stable(tmp_path / "warm", "--steps", 1, f"stable.lora_rank={rank}"))
    assert forked(words("whole")) == 0
    assert forked(words("out"), at_call(os, "fsync", 2, send(signal.SIGKILL))) == -signal.SIGKILL
    assert checkpoints(tmp_path / "out") == [2]
    assert_resumes(tmp_path / "out", tmp_path / "whole", words("out"))


@pytest.mark.parametrize(
    ("prepare", "saved"),
    [
        (at_call(Loop, "_gradients", 4, send(signal.SIGINT)), 3),
        (at_call(Loop, "_update", 1, send(signal.SIGINT)), 1),
        (at_call(Loop, "_update", 3, send(signal.SIGTERM)), 3),
        (at_call(Loop, "_update", 3, lambda loop: loop.monitor.interrupts.file.touch()), 3),
        (
            at_call(os, "fsync", 2, lambda _: [send(signal.SIGINT)() for _ in range(3)]),
            2,
        ),  # The first is the outline's.
    ],
    ids=["in a pass", "in an update", "sigterm", "stop file", "thrice while saving"],
)
def test_ctrl_c_saves_first(prepare, saved, unbroken, tmp_path):
    assert forked(pocket(tmp_path, *COMMON), prepare) == 130
    assert checkpoints(tmp_path) == [saved]
    assert_resumes(tmp_path, unbroken)


def test_a_full_disk_leaves_the_last_checkpoint_whole(unbroken, tmp_path, capfd):
    import resource

    fill = at_call(Loop, "_update", 3, lambda *_: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)))
    assert forked(pocket(tmp_path, *COMMON), fill) == 2
    assert "denoiser-000000002.safetensors is whole" in capfd.readouterr().err
    assert [path.name for path in (tmp_path / "checkpoints").iterdir()] == ["denoiser-000000002.safetensors"]
    assert_resumes(tmp_path, unbroken)
