"""The field's metrics on unpaired data with numbers, with editors whose faults are planted."""

import json

import numpy as np
import pytest
import torch
from scipy import linalg

from mvalign import InputError
from mvalign.evaluation import evaluate
from mvalign.evaluation.similarity import frechet
from tests.support.stoves import PAINTS, paint, read, write_stoves
from tests.support.training import pocket, run

pytestmark = pytest.mark.usefixtures("no_plots")
QUICK = {"clip": "off", "dino": "off"}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_stoves(tmp_path_factory.mktemp("stoves") / "data", 280, paired=False)


def exact(picture, factual, target):
    return paint(target)


def entangled(picture, factual, target):
    """It takes more heat to mean more power."""
    return paint(target | {"power": min(max((target["heat"] - 15) / 3, 0), 10)})


def fading(picture, factual, target):
    return np.asarray(picture) - 2 if factual == target else paint(target)


def noisy(picture, factual, target):
    return np.clip(paint(target) + np.random.default_rng(0).normal(0, 40, (12, 12, 3)), 0, 255).astype(np.uint8)


def careless(picture, factual, target):
    """It also repaints the stove."""
    return paint(target | {"paint": next(colour for colour in PAINTS if colour != factual["paint"])})


def test_the_table_finds_a_cause_that_moves_with_its_effect(data, tmp_path):
    result = evaluate([exact, entangled, fading], data, judge=read, sample=4, **QUICK)
    tables, heat = result.metrics["interventions"], result.metrics["interventions"]["entangled"]["heat"]
    assert list(tables["exact"]) == ["power", "heat", "paint", "brand"]
    for group in tables["exact"].values():
        assert group["mae"] == {"power": pytest.approx(0, abs=0.03), "heat": pytest.approx(0, abs=0.13)}
        assert group["accuracy"] == {"paint": 1}
    assert (tables["exact"]["power"]["must_not_move"], heat["must_not_move"]) == (["paint"], ["power", "paint"])
    assert heat["mae"]["power"] > 1.5
    assert heat["mae"]["heat"] < 0.13
    assert tables["copy"]["paint"]["accuracy"] == {"paint": 0}
    assert result.scores["exact"]["effectiveness"] == 1 > 0.4 > result.scores["copy"]["effectiveness"]
    assert result.metrics["composition"]["scores"]["fading"] == {"once": 2, "ten_times": 20}
    assert "Realism and minimality" in result.metrics["not_computed"]
    report = result.write(tmp_path).read_text(encoding="utf-8")
    assert "What the judge sees: entangled" in report
    assert "a judge sees what was set in 100.0% of the edits by exact" in report


def test_the_built_in_judge_reads_numbers_and_tells_noise_and_needless_changes(data):
    metrics = evaluate([exact, noisy, careless], data, judge_steps=40, sample=0).metrics
    assert metrics["judge"]["mae"]["power"] < 1
    assert metrics["interventions"]["exact"]["power"]["mae"]["power"] < 1
    scores = metrics["realism"]["scores"]
    assert scores["noisy"]["realism"] > 2 * scores["exact"]["realism"]
    assert scores["copy"]["minimality"] == 0
    assert scores["exact"]["minimality"] + 0.1 < scores["careless"]["minimality"]


def test_the_frechet_distance_is_that_of_the_textbook():
    first, second = (
        np.random.default_rng(n).normal(n, 1, (50, 6)) @ np.random.default_rng(n).random((6, 6)) for n in (1, 2)
    )
    a, b = np.cov(first.T), np.cov(second.T)
    expected = np.square(first.mean(0) - second.mean(0)).sum() + np.trace(a + b - 2 * linalg.sqrtm(a @ b).real)
    assert frechet(first, second) == pytest.approx(expected, rel=1e-6)
    assert frechet(first[:3], first[:3]) == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (3, "must return a dict of variables"),
        ({"powr": 1}, "In the answer of lambda.*power"),
        ({"power": float("nan")}, "power is a number"),
        ({"power": torch.ones(2)}, "power is a number"),
        ({"paint": "green"}, "value of paint"),
    ],
)
def test_a_faulty_judge_is_refused_before_any_edit(data, answer, message):
    with pytest.raises(InputError, match=message):
        evaluate(lambda *_: pytest.fail("It edited."), data, judge=lambda _: answer, sample=0)


def test_the_command_takes_a_judge_that_reads_one_variable(cli, data, tmp_path):
    (tmp_path / "mine.py").write_text("import torch\ndef judge(picture):\n    return {'Power': torch.tensor([5.0])}\n")
    words = "--editor", f"{__name__}:exact", "--judge", f"{tmp_path / 'mine.py'}:judge", "--sample", 0, "--wandb", "off"
    done = cli("eval", "--data", data, *words, "--out", tmp_path / "out")
    assert done.code == 0, done.err
    assert "do(heat)" in done.out
    assert "power, MAE" in done.out
    assert "heat, MAE" not in done.out


def test_eval_takes_the_folder_that_a_model_trained_on_when_its_causal_json_has_edges(cli, tmp_path):
    data = write_stoves(tmp_path / "data", 21, paired=True)
    power = {"name": "power", "values": ["under_5", "5_and_over"], "edges": [5], "table": [[0.5, 0.5]]}
    (data / "causal.json").write_text(json.dumps({"format": 1, "variables": [power]}))
    table = (data / "metadata.csv").read_text().replace(",heat,paint", ",_heat,paint").replace(",heat,", ",power,")
    (data / "metadata.csv").write_text(table)
    run(pocket(tmp_path / "model", "--data", data, "--steps", 2))
    words = "--model", tmp_path / "model", "--data", data, "--sample", 0, "--judge-steps", 0, "--wandb", "off"
    done = cli("eval", *words, "--out", tmp_path / "out", "--json")
    assert done.code == 0, done.err
    assert json.loads(done.out)["data"]["contrasts"] == 3
