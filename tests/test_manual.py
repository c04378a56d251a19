"""The manual's links lead somewhere, and the Python of its core pages runs."""

import re
from pathlib import Path

import pytest

from mvalign.contrasts.pictures import save_picture
from mvalign.game import GameContrasts

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), ROOT / "data/README.md", *ROOT.glob("mvalign/models/*/README.md")]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []


@pytest.mark.parametrize("page", ["README.md", "docs/editing.md", "docs/causal-models.md"])
def test_the_python_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_picture(GameContrasts(1)[0].worlds[0].picture, "demo/x.png")
    text, names = (ROOT / page).read_text(encoding="utf-8"), {}
    for model in re.findall(r"```json\n(.*?)```", text, re.DOTALL):
        Path("causal.json").write_text(model)
    blocks = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    assert blocks
    for code in blocks:
        exec(code, names)
