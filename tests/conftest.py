import gc
import os
from types import SimpleNamespace

import pytest
from hypothesis import settings

from mvalign.cli.main import main

os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
os.environ["WANDB_MODE"] = "offline"
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Else each command that a test starts compiles the package anew.
gc.set_threshold(50_000)  # At the usual 700, collections take a sixth of the time of the imports.
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Each process of pytest-xdist has its own, but for the judges, which are slow to train and kept under a lock."""
    cache = tmp_path_factory.mktemp("cache")
    os.environ["MVALIGN_CACHE"] = str(cache)
    if "PYTEST_XDIST_WORKER" in os.environ and os.name == "posix":
        judges = tmp_path_factory.getbasetemp().parent / "judges"
        judges.mkdir(exist_ok=True)
        (cache / "judges").symlink_to(judges)


@pytest.fixture(autouse=True)
def quick_collections():
    """Training ends by collecting garbage, and would spend a third of its time on the libraries' own objects."""
    gc.freeze()
    yield
    gc.unfreeze()


def pytest_sessionfinish():
    gc.freeze()  # pytest collects five times more before it exits.


@pytest.fixture
def cli(capsys):
    """Run `mvalign WORDS...` in this process, and return its `code`, `out` and `err`."""

    def run(*words):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(word) for word in words])
        out, err = capsys.readouterr()
        return SimpleNamespace(code=stop.value.code or 0, out=out, err=err)

    return run
