import json
import tarfile
from pathlib import Path

import pytest

from tests.stored.write import ROOT


@pytest.fixture
def unpack(tmp_path, monkeypatch):
    """Unpack a release's archive into the working directory, and return what the release made of its folders."""

    def unpack(release):
        with tarfile.open(Path(__file__).with_name(f"{release}.tar.xz")) as archive:
            archive.extractall(tmp_path, filter="data")
        for path in tmp_path.rglob("*.json"):
            if ROOT.encode() in path.read_bytes():
                path.write_bytes(path.read_bytes().replace(ROOT.encode(), tmp_path.as_posix().encode()))
        monkeypatch.chdir(tmp_path)
        return json.loads(Path("expected.json").read_text(encoding="utf-8"))

    return unpack
