"""Each notebook runs from top to bottom in a kernel of its own, with smaller parameters."""

import json
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = Path(__file__).parents[1] / "notebooks"


@pytest.fixture
def execute(monkeypatch, tmp_path):
    """Gives the outputs of a notebook. Nothing is downloaded."""
    for name in "MVALIGN_CLIP", "MVALIGN_DINO", "IPYTHONDIR":
        monkeypatch.setenv(name, str(tmp_path / name))

    def run(name, parameters):
        notebook = nbformat.read(NOTEBOOKS / name, as_version=4)
        assert not any(cell.get("outputs") for cell in notebook.cells), "Clear the outputs before committing."
        (cell,) = (cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", ()))
        cell.source += f"\n{parameters}"
        NotebookClient(notebook, timeout=900, resources={"metadata": {"path": tmp_path}}).execute()
        return [output for cell in notebook.cells for output in cell.get("outputs", ())]

    return run


def test_the_tour_generates_trains_and_shows_its_edits(execute, tmp_path):
    outputs = execute("tour.ipynb", "CONTRASTS, STEPS = 60, 2")
    assert sum("image/png" in output.get("data", ()) for output in outputs) == 4
    assert json.loads((tmp_path / "runs/tour/model/mvalign.json").read_text())["config"]["steps"] == 2


def test_the_evaluation_ends_with_its_report(execute, tmp_path):
    outputs = execute("evaluation.ipynb", "CONTRASTS, SAMPLE, JUDGE_STEPS = 4, 1, 1")
    assert "Did it learn the mechanics?" in outputs[-1].data["text/html"]
    scores = json.loads((tmp_path / "runs/evaluation/metrics.json").read_text())["scores"]
    assert list(scores) == ["twin", "blur", "copy"]
    assert scores["blur"]["kept"] < scores["copy"]["kept"]
