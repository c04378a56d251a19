"""Files that release 0.1.0 wrote mean what they meant. `expected.json` holds what that release read from them."""

import importlib
import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from mvalign.contrasts.captions import STYLES, caption
from mvalign.contrasts.folder import ContrastFolder
from mvalign.evaluation import Testbed
from mvalign.examples.battle_eval import recognised
from mvalign.game import BATTLE, GameContrasts
from mvalign.game.generate import generate
from mvalign.game.play.record import load_games

FILES = Path(__file__).parent / "contrasts"
EXPECTED = json.loads((FILES / "expected.json").read_text(encoding="utf-8"))
SOURCE = GameContrasts(4, seed=3)
"""What the folder was generated from."""


@pytest.fixture(scope="module")
def folder():
    return ContrastFolder.open(FILES / "battle")


def test_a_folder_opens_whole(folder):
    worlds = [world for index in range(len(folder)) for world in folder[index].worlds]
    assert [world.state for world in worlds] == EXPECTED["states"]
    assert [world.caption for world in worlds] == [captions["terse"] for captions in EXPECTED["captions"]]
    assert (folder.digests(), folder.fingerprint) == (EXPECTED["digests"], EXPECTED["fingerprint"])


def test_a_model_without_wording_gains_it_on_loading_and_keeps_its_captions(folder):
    assert "wording" not in json.loads((FILES / "battle" / "causal.json").read_text(encoding="utf-8"))
    assert folder.causal.to_json() == BATTLE.to_json()
    for state, captions in zip(EXPECTED["states"], EXPECTED["captions"], strict=True):
        assert {style: caption(state, style, folder.causal) for style in STYLES} == captions


def test_the_battles_table_keeps_its_captions_without_a_causal_model(tmp_path):
    shutil.copytree(FILES / "battle", tmp_path / "table", ignore=shutil.ignore_patterns("causal.json"))
    table = tmp_path / "table" / "metadata.csv"
    table.write_text("\n".join(table.read_text().splitlines()[:2]))
    fitted = ContrastFolder.open(tmp_path / "table").causal
    assert {style: caption(EXPECTED["states"][0], style, fitted) for style in STYLES} == EXPECTED["captions"][0]


def test_the_same_data_has_the_same_fingerprint_so_that_runs_resume(tmp_path):
    assert SOURCE.fingerprint == EXPECTED["source_fingerprint"]
    generate(SOURCE, tmp_path)
    assert (tmp_path / "metadata.csv").read_text() == (FILES / "battle" / "metadata.csv").read_text()
    assert ContrastFolder.open(tmp_path).fingerprint == EXPECTED["fingerprint"]


def test_evaluation_recognises_the_game(folder):
    assert recognised(Testbed(folder)).render


def test_a_recorded_game_ends_as_it_did():
    (game,) = load_games(FILES / "game.json")
    last = game.battles()[-1]
    assert {"health": list(last.health), "state": last.state} == EXPECTED["game"]


def test_a_testbed_takes_the_judges_data_by_its_old_name(folder):
    testbed = Testbed(folder, lessons=SOURCE)
    assert testbed.lessons is testbed.judge_data is Testbed(folder, "battle", SOURCE).lessons is SOURCE
    assert replace(testbed, lessons=folder).judge_data is replace(testbed, judge_data=folder).lessons is folder
    assert replace(testbed, lessons=None).judge_data is None


@pytest.mark.parametrize(
    ("module", "name"),
    [
        ("causal.storage", "load"),
        ("contrasts.battle_captions", "PHRASES"),
        ("contrasts.check", "check"),
        ("contrasts.importing", "import_folder"),
        ("contrasts.sheet", "contact_sheet"),
        ("contrasts.survey", "survey"),
        ("evaluation.ledger", "estimate"),
        ("evaluation.notes", "Notes"),
    ],
)
def test_a_name_imports_from_where_it_did(module, name):
    assert hasattr(importlib.import_module(f"mvalign.{module}"), name)
