"""What the first release offered to programs still imports from where it did, and takes the same arguments."""

import ast
import importlib
import inspect
import json
import re

import pytest

from tests.support.release import checkout

TAKEN_BY_DRAW = {("mvalign.diffusion.backbone", "Prompt"), ("mvalign.diffusion.methods", "Settings")}


def offered():
    """(module, name): what the README, the docs, the notebooks and the scripts import or mention, and each __all__."""
    root, names = checkout(), set(TAKEN_BY_DRAW)
    texts = [path.read_text(encoding="utf-8") for path in (root / "README.md", *root.glob("docs/*.md"))]
    texts += [path.read_text(encoding="utf-8") for path in (root / "train/finetune.py", root / "eval/evaluate.py")]
    for notebook in root.glob("notebooks/*.ipynb"):
        texts += ["".join(cell["source"]) for cell in json.loads(notebook.read_bytes())["cells"]]
    for text in texts:
        for module, listed in re.findall(r"^from (mvalign[\w.]*) import (.+)$", text, re.MULTILINE):
            names |= {(module, name.strip()) for name in listed.split(",")}
        names |= set(re.findall(r"`(mvalign\.[\w.]+)\.(\w+)[`(]", text))
    for path in (root / "mvalign").rglob("*.py"):
        module = ".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__")
        for listed in re.findall(r"^__all__ = (\[.*?\])", path.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL):
            names |= {(module, name) for name in ast.literal_eval(listed)}
    return sorted(names)


def imported(module, name):
    found = {}
    exec(f"from {module} import {name}", found)
    return found[name]


def definition(module, name):
    """In the release, following the imports of packages."""
    path = checkout().joinpath(*module.split("."))
    source = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    for node in ast.walk(ast.parse(source.read_bytes())):
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and node.name == name:
            return node
        if isinstance(node, ast.ImportFrom) and node.module != module and name in [n.name for n in node.names]:
            return definition(node.module, name) if node.module.startswith("mvalign") else None
    return None


def assert_takes(function, before):
    now = [name for name in inspect.signature(function).parameters if name not in ("self", "cls")]
    positional = [argument.arg for argument in before.args.args if argument.arg not in ("self", "cls")]
    assert now[: len(positional)] == positional, function
    assert {argument.arg for argument in before.args.kwonlyargs} <= set(now), function


def test_every_offered_name_imports_and_takes_what_it_took():
    names = offered()
    assert len(names) > 50
    for module, name in names:
        found, before = imported(module, name), definition(module, name)
        if isinstance(before, ast.FunctionDef):
            assert_takes(found, before)
        for member in before.body if isinstance(before, ast.ClassDef) else ():
            if isinstance(member, ast.FunctionDef) and (member.name == "__init__" or member.name[0] != "_"):
                if callable(getattr(found, member.name)):
                    assert_takes(getattr(found, member.name), member)
            elif isinstance(member, ast.AnnAssign):
                assert hasattr(found, member.target.id) or member.target.id in found.__annotations__, name


def test_every_old_module_name_leads_to_todays_objects():
    import mvalign
    from mvalign.moved import HOMES

    for old in HOMES:
        importlib.import_module(f"mvalign.{old}")
    assert imported("mvalign.diffusion.editor", "Editor") is mvalign.Editor
    assert imported("mvalign.diffusion.backbone", "Prompt") is mvalign.Prompt
    assert imported("mvalign.diffusion", "methods").Settings is mvalign.Settings
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("mvalign.diffusion.edit")
