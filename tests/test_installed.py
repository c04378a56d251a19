"""The package as users get it: from the README's lines, from a wheel, and from a git URL."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.support import system

ROOT = Path(__file__).parents[1]
HAS_VENV = (ROOT / ".venv" / ".product").exists()


def run(*words, **options):
    done = subprocess.run(words, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def importing_from(site):
    return os.environ | {"PYTHONPATH": str(site)}


def python(site, cwd, *words):
    return run(sys.executable, *words, cwd=cwd, env=importing_from(site))


def install(source, site):
    alone = "--no-deps", "--no-index", "--no-build-isolation", "--no-compile"
    run(sys.executable, "-m", "pip", "install", *alone, "--target", site, source)
    return site


def files_in(site):
    paths = (path for path in (site / "mvalign").rglob("*") if path.is_file() and path.suffix != ".pyc")
    return {path.relative_to(site): path.read_bytes() for path in paths}


def readmes_first_lines():
    screen = (ROOT / "README.md").read_text(encoding="utf-8").split("\n## ")[0]
    return [line for block in re.findall(r"```bash\n(.*?)```", screen, re.DOTALL) for line in block.splitlines()]


@pytest.fixture(scope="module")
def from_wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder / "dist", ROOT)
    return install(next(folder.glob("dist/*.whl")), folder / "site")


@pytest.fixture(scope="module")
def demo(from_wheel, tmp_path_factory):
    """The folder of the wheel's demo, and what it printed. The README's first line runs it, where that can run."""
    folder = tmp_path_factory.mktemp("demo")
    if not (HAS_VENV and shutil.which("make")):
        return folder / "demo", python(from_wheel, folder, "-m", "mvalign", "demo")
    for name in "Makefile", "pyproject.toml", "constraints.txt":
        os.utime(shutil.copy(ROOT / name, folder), (1, 1))  # Were they newer than .venv, make would install into it.
    (folder / ".venv").symlink_to(ROOT / ".venv")
    return folder / "demo", run("bash", "-ec", readmes_first_lines()[0], cwd=folder, env=importing_from(from_wheel))


@pytest.mark.skipif(not HAS_VENV, reason="needs the .venv of `make test`")
def test_the_readmes_first_lines_run_as_printed(from_wheel, demo, tmp_path):
    system.program("make")
    lines = readmes_first_lines()
    assert [line.split("#")[0].strip() for line in lines[:2]] == ["make demo", "make test"]  # Both have run.
    shutil.copytree(demo[0], tmp_path / "demo")
    (tmp_path / ".venv").symlink_to(ROOT / ".venv")
    printed = run("bash", "-ec", "\n".join(lines[2:]), cwd=tmp_path, env=importing_from(from_wheel))
    assert "opponent_has_shield: 0 -> 1" in printed
    before, after = (np.asarray(Image.open(tmp_path / "demo" / name)) for name in ("x.png", "x.edited.png"))
    assert 0 < (before != after).any(-1).mean() < 0.2
    assert {"demo.png", "shield.png", "turn.png", "clips.png"} <= {path.name for path in (tmp_path / "demo").iterdir()}


def test_the_wheel_demos_and_trains(from_wheel, demo, tmp_path):
    assert "landed" in demo[1]
    check_that_it_trains(from_wheel, tmp_path)


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a git checkout")
def test_a_git_url_installs_the_wheels_files_or_others_that_work(from_wheel, tmp_path):
    """They differ where a change is not committed."""
    system.program("git")
    from_git = install(f"git+{ROOT.as_uri()}", tmp_path / "site")
    if files_in(from_git) != files_in(from_wheel):
        assert "landed" in python(from_git, tmp_path, "-m", "mvalign", "demo")
        check_that_it_trains(from_git, tmp_path)


def check_that_it_trains(site, cwd):
    assert python(site, cwd, "-c", "import mvalign; print(mvalign.__file__)").startswith(str(site))
    assert {p.name for p in (site / "mvalign" / "configs").iterdir()} == {p.name for p in (ROOT / "configs").iterdir()}
    brief = "--steps", "1", "batch=1", "reader.steps=1", "compile=false", "log.review_every=0"
    assert "mvalign edit --model" in python(site, cwd, "-m", "mvalign", "train", "--config", "shipped", *brief)
