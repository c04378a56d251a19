import sys

import pytest

from mvalign import InputError, plugins


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "mine.py").write_text("number = 3\ndef build(x=1):\n    return 6 // x\n")
    (tmp_path / "needy.py").write_text("import a_missing_package\n")
    (tmp_path / "garbled.py").write_text("def (\n")
    yield
    sys.modules.pop("mine", None)


def test_a_function_is_found_by_module_or_by_path(tmp_path):
    assert plugins.call("mine:build", 2) == plugins.call(f"{tmp_path / 'mine.py'}:build", x=2) == 3


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("mine", "module:function"),
        (".mine:build", "module:function"),
        ("absent.deeper:build", "no module absent.deeper"),
        ("absent.py:build", "no file absent.py"),
        ("mine:biuld", "Did you mean build"),
        ("mine:number", "not a function"),
        ("needy:build", r"a_missing_package.*needy.py, line 1"),
        ("garbled.py:build", r"SyntaxError.*garbled.py, line 1"),
        ("mine:build", r"mine:build raised ZeroDivisionError.*mine.py, line 3"),
    ],
)
def test_what_cannot_be_run_is_explained(spec, message):
    with pytest.raises(InputError, match=message):
        plugins.call(spec, 0)
