"""The manual's links lead somewhere, and the Python of its core pages runs."""

import json
import re
import shlex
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


def test_the_tutorials_commands_run(cli, tmp_path, monkeypatch):
    """With fewer pairs and steps, and no download."""
    monkeypatch.chdir(tmp_path)
    for name in "MVALIGN_CLIP", "MVALIGN_DINO":
        monkeypatch.setenv(name, str(tmp_path / name))
    text = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")
    smaller = {"generate": "--count 60", "eval": "--sample 0 --judge-steps 0 --wandb off", "train": "--wandb off"}
    for line in re.findall(r"```bash\n(.*?)\n```", text):
        line = re.sub(r"--minutes \d+", "--steps 1 batch=1 reader.steps=30 reader.batch=4", line)
        words = shlex.split(line)[1:]
        done = cli(*words, *smaller.get(words[0], "").split())
        assert done.code == 0, done.err

    header = re.search(r"```csv\n(.*)", text)[1].split(",")
    assert set(header) <= set(Path("pairs/metadata.csv").read_text().splitlines()[0].split(","))
    assert all(Path(name).exists() for name in re.findall(r"`((?:model|report)/.*?)`", text))
    assert "end_to_end" in json.loads(Path("report/metrics.json").read_text())["modes"]
