"""An earlier release, taken from the history and run in a process of its own."""

import io
import os
import subprocess
import sys
import tarfile
from functools import cache

import pytest

from mvalign.files import cache_folder
from tests.support.training import ROOT

FIRST = "d5d091f"


@cache
def checkout(commit=FIRST):
    archive = subprocess.run(["git", "archive", commit], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"needs a git checkout with the commit {commit}")
    folder = cache_folder("releases", commit)
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return folder


def run_released(script, *arguments):
    environment = os.environ | {"PYTHONPATH": str(checkout())}
    command = [sys.executable, "-c", script, *map(str, arguments)]
    done = subprocess.run(command, cwd=checkout(), env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
