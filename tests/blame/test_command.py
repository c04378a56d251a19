import json
import sys

import pytest

from mvalign.cli.blame import EXAMPLES
from mvalign.diagnostics.blame import report
from mvalign.diagnostics.blame.examples import platformer, ring
from mvalign.examples.battle_blame import battle
from mvalign.reporting.page import Pictures
from tests.support.wandb_log import read_run

OWN = """
import gymnasium
from mvalign.diagnostics.blame import Hybrid

def plain():
    print("chatter")
    return (lambda mask: 2.0 * mask[7]), 50

def level():
    return (lambda mask: 1.0), 50

def undefined():
    return (lambda mask: float("nan")), 50

def crashing():
    return Hybrid(gymnasium.make("CartPole-v1"), gymnasium.make("CartPole-v1"), lambda seen: seen[9])

def nothing():
    pass
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "own.py").write_text(OWN)


def test_an_example_gives_a_page_a_record_and_a_wandb_run(cli, tmp_path):
    run = cli("blame", "--example", "ring", "--steps", 500, "--faults", 2)
    out, steps = tmp_path / "runs" / "blame", sorted(ring.planted(500, 2, 0))
    assert run.code == 0 and "2 explain the gap of -0.2" in run.out
    assert list(json.loads((out / "blame.json").read_text())["phi"]) == [str(step) for step in steps]
    page, logged = (out / "report.html").read_text(encoding="utf-8"), read_run(out)
    assert "Phi along the timeline" in page and page.count("<img") == 6
    assert logged.summary["steps_blamed"] == 2 and logged.values("phi_along_the_timeline")
    assert [row[0] for row in logged.table("blamed_steps")["data"]] == steps
    assert [logged.values(f"step_{step}")[0]["count"] for step in steps] == [3, 3]


def test_a_users_own_function_and_json(cli):
    run = cli("blame", "own.py:plain", "--json", "--wandb", "off")
    answer = json.loads(run.out)
    assert (answer["phi"], answer["gap"], answer["unexplained"]) == ({"7": -2}, -2, 0)
    assert "chatter" in run.err


def test_no_gap_and_a_spent_budget_are_answers(cli):
    level = cli("blame", "own.py:level", "--wandb", "off")
    assert level.code == 0 and "no gap" in level.out
    short = cli("blame", "own.py:plain", "--budget", 4, "--wandb", "off")
    assert short.code == 0 and "somewhere in steps 0 to 24" in short.out and "ran out" in short.out


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], ", ".join(EXAMPLES)),
        (["own.py:undefined"], "The return is NaN"),
        (["own.py:crashing"], "The policy, at step 0, raised IndexError"),
        (["own.py:nothing"], "must return a Hybrid"),
        (["own.py:plain", "--steps", 5], "--steps is for the examples"),
        (["own.py:plain", "--out", "own.py/deeper"], "is a file"),
        (["own.py:plain", "--episodes", 5], "need a Hybrid"),
        (["--example", "ring", "--episodes", 5, "--method", "flat"], "--method is for one episode"),
        (["--example", "rover", "--episodes", 10**9], "from 2 to 10,000"),
        (["--example", "rover", "--draws", 0], "number of draws"),
        (["--example", "pnog"], "Did you mean pong"),
        (["--example", "coinrun"], "platformer of our own"),
        (["--example", "ring", "--steps", 10**9], "from 10 to 1,000,000"),
        (["--example", "ring", "--method", "shap"], "Unknown method"),
        (["--example", "battle", "--faults", 2], "takes no --faults"),
    ],
)
def test_bad_input_is_explained_and_writes_nothing(cli, tmp_path, words, message):
    run = cli("blame", *words)
    assert run.code == 2 and message in run.err
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize("example", [ring.ring_joint, platformer.poison, platformer.wind, battle])
def test_the_model_looks_different_from_reality_at_each_blamed_step(example):
    hybrid = example(100 if example is battle else 200, 1)
    result = hybrid.attribute()
    rows = [block for block in report(result, hybrid).blocks if isinstance(block, Pictures)]
    assert rows and [row.title for row in rows] == [f"Step {step}" for step in result.phi]
    assert all(row.pictures[1][1].tobytes() != row.pictures[2][1].tobytes() for row in rows)
