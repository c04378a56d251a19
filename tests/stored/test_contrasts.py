"""Contrast folders and recorded games mean what they meant to the release that wrote them."""

import json
from pathlib import Path

import pytest

from mvalign.contrasts.captions import STYLES, caption
from mvalign.contrasts.folder import ContrastFolder
from mvalign.evaluation import Testbed
from mvalign.examples.battle_eval import recognised
from mvalign.game import BATTLE, GameContrasts
from mvalign.game.generate import generate
from tests.stored.write import contents, ending

SOURCE = GameContrasts(4, seed=3)
"""What `battle` was generated from."""

each_release = pytest.mark.parametrize("release", ["d5d091f", "46ce61e"])


@each_release
def test_a_folder_opens_whole(unpack, release):
    folders = unpack(release)["folders"]
    assert len(folders) >= 2
    assert {name: contents(name) for name in folders} == folders


def test_a_causal_model_without_wording_gains_it_on_loading(unpack):
    unpack("d5d091f")
    assert "wording" not in json.loads(Path("battle/causal.json").read_text(encoding="utf-8"))
    assert ContrastFolder.open("battle").causal.to_json() == BATTLE.to_json()


@each_release
def test_the_battles_table_keeps_its_captions_without_a_causal_model(unpack, release):
    expected = unpack(release)["folders"]["battle"]
    Path("battle/causal.json").unlink()
    table = Path("battle/metadata.csv")
    table.write_text("\n".join(table.read_text().splitlines()[:2]))
    fitted = ContrastFolder.open("battle").causal
    assert {style: caption(expected["states"][0], style, fitted) for style in STYLES} == expected["captions"][0]


@each_release
def test_the_same_data_has_the_same_fingerprint_so_that_runs_resume(unpack, release):
    expected = unpack(release)
    assert SOURCE.fingerprint == expected["game"]["source"]
    generate(SOURCE, Path("again"))
    assert Path("again/metadata.csv").read_text() == Path("battle/metadata.csv").read_text()
    assert ContrastFolder.open("again").fingerprint == expected["folders"]["battle"]["fingerprint"]


@each_release
def test_evaluation_recognises_the_game(unpack, release):
    unpack(release)
    assert recognised(Testbed(ContrastFolder.open("battle"))).render


@each_release
def test_a_recorded_game_ends_as_it_did(unpack, release):
    assert ending(Path(__file__).with_name("game.json")) == unpack(release)["game"]["ending"]
