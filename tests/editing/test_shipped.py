"""What the shipped model does on frames that it never saw. benchmarks/quality.py measures it on more."""

import io
import itertools

import numpy as np
import pytest
from PIL import Image

from mvalign.diffusion.model_folder import SHIPPED
from mvalign.diffusion.training.config_file import load_config
from mvalign.evaluation.truth import score, summary
from mvalign.game import BATTLE, GameContrasts, render


def frames(source, count, **wanted):
    """The first factual worlds with these values, each with its scene's seed."""
    fitting = (i for i in range(len(source)) if wanted.items() <= source.settings(i)[0].state.items())
    return [(source[i].worlds[0], source.scene_seed(i)) for i in itertools.islice(fitting, count)]


def test_told_edits_are_near_the_truth(editor):
    edits, copies = [], []
    for factual, truth in (contrast.worlds for contrast in iter(GameContrasts(200, seed=1))):
        edit = np.asarray(editor.edit(factual.picture, set=truth.state, given=factual.state).image)
        edits.append(score(factual.picture, edit, truth.picture))
        copies.append(score(factual.picture, factual.picture, truth.picture))
    found = summary(edits)
    assert found["psnr"] >= summary(copies)["psnr"] + 8
    assert found["landed"] >= 0.85
    assert found["kept"] >= 0.99


def test_the_reader_sees_the_shield(editor):
    worlds = [world for contrast in iter(GameContrasts(200, seed=1)) for world in contrast.worlds]
    right = [editor.read(w.picture).state["opponent_has_shield"] == w.state["opponent_has_shield"] for w in worlds]
    assert np.mean(right) >= 0.99


def test_a_block_takes_the_wound_away(editor):
    source = GameContrasts(10_000, seed=2, level=1)
    landed = []
    for world, seed in frames(source, 10, opponent_is_hurt="1", opponent_has_shield="1", opponent_form="normal"):
        edit = editor.edit(world.picture, set={"opponent_does_block": 1})
        assert [(change.variable, change.after, change.causes) for change in edit.changes] == [
            ("opponent_does_block", "1", ()),
            ("opponent_is_hurt", "0", ("opponent_does_block",)),
        ]
        assert editor.read(edit.image).state["opponent_is_hurt"] == "0"
        landed.append(score(world.picture, np.asarray(edit.image), render(edit.counterfactual, seed)).landed)
    assert np.mean(landed) >= 0.9


def as_jpeg(image):
    image.save(file := io.BytesIO(), "JPEG", quality=90)
    return Image.open(file)


@pytest.mark.parametrize(
    ("size", "spoil"), [(64, as_jpeg), (512, as_jpeg), (512, lambda image: image.resize((400, 400), Image.BICUBIC))]
)
def test_recompressed_and_rescaled_frames_get_their_shield(editor, size, spoil):
    source, shields = GameContrasts(1000, seed=3, size=size, level=1), []
    for world, _ in frames(source, 40, opponent_has_shield="0"):
        given = spoil(Image.fromarray(world.picture))
        edit = editor.edit(given, set={"shield": 1})
        assert edit.familiar
        assert np.array_equal(np.asarray(edit.image)[~edit.mask], np.asarray(given)[~edit.mask])
        shields.append(edit.mask.any() and editor.read(edit.image).state["opponent_has_shield"] == "1")
    assert np.mean(shields) >= 0.95


def test_five_edits_in_a_row_leave_the_far_scenery_alone(editor):
    settings = [("shield", 1), ("player_element", "ice"), ("opponent_class", "archer"), ("player_weapon", "bow")]
    for world, _ in frames(GameContrasts(20, seed=4, level=1), 20):
        picture = world.picture
        for name, value in [*settings, ("shield", 0)]:
            edit = editor.edit(picture, set={name: value})
            picture = np.asarray(edit.image)
        assert edit.factual["player_weapon"] == "bow"
        assert not np.array_equal(picture, world.picture)
        assert np.array_equal(picture[:8], world.picture[:8])


def test_it_was_trained_from_the_committed_config_on_todays_game(editor):
    from mvalign.diffusion.training.config import Config
    from mvalign.examples.battle_data import training_data

    config = load_config("shipped")
    assert Config.stored(editor.model.record.config) == config
    assert editor.model.record.fingerprint == training_data(config).train.fingerprint
    assert editor.causal.to_json() == BATTLE.to_json()
    assert sum(path.stat().st_size for path in SHIPPED.rglob("*") if path.is_file()) < 12_000_000
