"""The shipped model of clips, as a user who names no model meets it."""

import json

import numpy as np
import pytest

import mvalign
from mvalign.contrasts.clips import open_clip, save_clip
from mvalign.contrasts.contrast import tall
from mvalign.evaluation.truth import score
from mvalign.game import GameClips
from mvalign.pretrained.hub import SHIPPED, SHIPPED_CLIPS
from mvalign.web.session import Session

SHIELD = "opponent_has_shield"


@pytest.fixture(scope="module")
def worlds():
    turns = GameClips(20, do={SHIELD: 1}, stream="validation")
    return next(turns[index].worlds for index in range(20) if turns[index].worlds[0].state[SHIELD] == "0")


def test_a_turn_is_edited_with_no_model_named(cli, worlds, tmp_path):
    factual, truth = (np.asarray(world.picture) for world in worlds)
    save_clip(factual, [0.02] * len(factual), tmp_path / "turn.png")
    found = json.loads(cli("edit", "--image", tmp_path / "turn.png", "--set", "shield=1", "--json").out)
    assert found["model"] == "battle clips (shipped)"
    assert (found["factual"][SHIELD], found["counterfactual"][SHIELD]) == ("0", "1")
    edit = open_clip(tmp_path / "turn.edited.png")
    assert sum(edit.durations) == pytest.approx(4)
    frames = np.repeat(edit.pixels, np.round(np.divide(edit.durations, 0.02)).astype(int), 0)
    scored = score(tall(factual), tall(frames), tall(truth))
    assert scored.landed
    assert scored.kept > 0.995


def test_the_playground_takes_a_turn_and_then_a_frame(worlds):
    session = Session(mvalign.Editor.load(), SHIELD)
    turn = np.asarray(worlds[0].picture)
    session.start(open_clip(turn))
    assert (session.now, len(session.before.frames)) == ("0", len(turn))
    session.start(session.before.frames[100], allow_unfamiliar=True)
    assert (session.now, session.before.mask.shape) == ("0", (64, 64))


def test_a_method_that_only_the_model_of_pictures_has_is_refused(worlds):
    with pytest.raises(mvalign.InputError, match="was not trained for ddim"):
        mvalign.Editor.load().edit(np.asarray(worlds[0].picture), {SHIELD: 1}, method="ddim")


def test_the_name_of_a_shipped_model_gives_way_to_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert mvalign.Editor.load("shipped-clips").model.folder == SHIPPED_CLIPS
    (tmp_path / "shipped-clips").symlink_to(SHIPPED)
    assert not mvalign.Editor.load("shipped-clips").backbone.clips


def test_the_shipped_weights_are_within_their_budget():
    assert sum(path.stat().st_size for path in SHIPPED.parent.rglob("*.safetensors")) < 24e6
