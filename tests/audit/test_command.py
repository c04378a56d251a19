import json
import re
from pathlib import Path

import pytest

from mvalign.diagnostics.audit import Case, audit, report
from tests.support.quiz import copycat, echo
from tests.support.wandb_log import read_run

OWN = """
from mvalign.diagnostics.audit import Case
from tests.support.quiz import copycat, echo

def case(seed):
    print("chatter")
    return Case(echo(), copycat, name=f"seed {seed}", features=["cause", "proxy"], subsets=["11"], train_steps=100)

def pair():
    return echo(), lambda observation: observation[0]

def number():
    return 3
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("own.py").write_text(OWN)


def test_an_example_is_reported_as_json_as_a_page_and_in_wandb(cli):
    done = cli("audit", "--example", "traffic", "--seed", 7, "--json")
    data = json.loads(done.out)
    assert [data[key] for key in ("critical", "flagged", "flagged_after_fix", "spurious")] == [2, 1, 0, ["car_action"]]
    assert [(state["state"]["agent"], len(state["worlds"])) for state in data["states"]] == [("5", 13), ("12", 15)]
    assert [(fix["regions"], fix["subset"]) for fix in data["fixes"]] == [([{"agent": "5", "colour": "red"}], "110111")]
    page = Path(data.pop("report")).read_text(encoding="utf-8")
    assert data == json.loads(Path("runs/audit/audit.json").read_text())
    assert "do(colour = red)" in page and "Where agent = 5 and colour = red" in page and page.count("<img") == 2

    run = read_run(Path("runs/audit"))
    assert (run.summary["flagged"], run.summary["spurious"], run.config["seed"]) == (1, "car_action", 7)
    worlds = run.table("state_1_alternative_worlds")["data"]
    assert len(worlds) == 13 and worlds[0] == ["do(colour = red)", "drive", -10, -1, "yes"]
    rows = run.table("state_1_returns_by_feature_subset")["data"]
    assert [row[:3] for row in rows[:3]] == [["the agent", 10, -10], ["everything", 10, -1], ["all but agent", 10, -10]]
    assert rows[1][-1] == "111111 101111 110111 and 25 more"


def test_a_users_function_gets_the_seed_and_flags_override_its_settings(cli):
    done = cli("audit", "own.py:case", "--seed", 3, "--max-hidden", 1, "--json", "--wandb", "off")
    data = json.loads(done.out)
    assert (data["name"], data["spurious"], data["subsets"]) == ("seed 3", ["proxy"], ["11", "01", "10"])


def test_a_sound_agent_is_said_to_be_so(cli):
    done = cli("audit", "own.py:pair", "--train-steps", 100, "--wandb", "off", "--out", "here")
    assert done.code == 0 and done.out.startswith("No causal confusion found in 4 alternative worlds.")
    assert "No causal confusion" in Path("here/report.html").read_text(encoding="utf-8")


def test_the_manuals_example_gives_what_the_manual_says(cli):
    manual = (Path(__file__).parents[2] / "docs" / "audit.md").read_text(encoding="utf-8")
    code, said = re.search(r"```python\n(# clinic.py.*?)```.*?```\n\$ [^\n]*\n(.*?)Report", manual, re.S).groups()
    Path("clinic.py").write_text(code)
    assert cli("audit", "clinic.py:case", "--wandb", "off").out.startswith(said)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "either module:function or --example"),
        (["own.py:case", "--example", "taxi"], "either"),
        (["--example", "taxis"], "Did you mean taxi"),
        (["own.py:number"], "must return a Case"),
        (["own.py:case", "--unconfounded"], "for the examples"),
        (["own.py:case", "--out", "own.py"], "is a file"),
        (["own.py:case", "--learner", "ppo"], "tabular, dqn"),
    ],
)
def test_bad_input_is_refused_and_writes_nothing(cli, words, message):
    done = cli("audit", *words)
    assert done.code == 2 and message in done.err and not Path("runs").exists()


def test_names_stay_text_in_the_page():
    case = Case(echo(), copycat, name="<i>", features=["$^$", "<script>"], actions=["<b>", "&"], train_steps=100)
    page = report(audit(case)).html()
    assert "&lt;script&gt;" in page and not re.search("<script>|<i>|<b>", page)
