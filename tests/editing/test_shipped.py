"""What the shipped model does on frames that it never saw. The benchmarks measure it on more."""

import io
import itertools

import numpy as np
import pytest
from PIL import Image

from mvalign.contrasts.prompt import Prompt
from mvalign.evaluation.truth import psnr, score, summary
from mvalign.game import BATTLE, GameContrasts, render
from mvalign.game.turn import shows
from mvalign.storage.model_folder import SHIPPED
from mvalign.training.config_file import load_config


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
    assert found["psnr"] >= summary(copies)["psnr"] + 24
    assert found["landed"] >= 0.97
    assert found["flawless"] >= 0.42
    assert found["kept"] >= 0.999


def told(count, **options):
    """Factual pictures, true counterfactuals, and the prompts of each."""
    worlds = list(zip(*(contrast.worlds for contrast in iter(GameContrasts(count, seed=1, **options))), strict=True))
    pictures = (np.stack([world.picture for world in side]) for side in worlds)
    return *pictures, *([Prompt(world.state) for world in side] for side in worlds)


@pytest.mark.parametrize(("mechanic", "landed", "gain"), [("shield", 0.85, 5), (None, 0.65, 4)])
def test_the_papers_method_lands_with_no_mask_and_no_twin(editor, mechanic, landed, gain, monkeypatch):
    factual, truth, before, after = told(48, mechanic=mechanic)
    monkeypatch.setattr(editor.backbone.network, "forward", lambda *_, **__: pytest.fail("The twin was asked."))
    edits = editor.draw(factual, before, after, editor.settings("ddim", raw=True)).pictures
    found, copy = (summary(map(score, factual, pictures, truth)) for pictures in (edits, factual))
    assert found["landed"] >= landed
    assert found["psnr"] >= copy["psnr"] + gain


def test_inversion_finds_a_seed_of_unit_power_that_gives_the_picture_back(editor):
    pictures, _, prompts, _ = told(16)
    settings = editor.settings("ddim", raw=True)
    assert np.mean(list(map(psnr, editor.draw(pictures, prompts, prompts, settings).pictures, pictures))) >= 32
    assert 0.7 < editor.seeds(pictures, prompts, settings.steps).square().mean() < 1.3


def test_pictures_from_pure_noise_show_the_state_that_was_asked(editor):
    source, right = GameContrasts(16, seed=1, level=1), []
    for index in range(len(source)):
        state = source[index].worlds[0].state
        found = editor.read(editor.sample([Prompt(state)], seed=index)[0]).state
        right += [found[name] == state[name] for name in state if shows(state, source.scene_seed(index), name)]
    assert np.mean(right) >= 0.9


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


@pytest.mark.parametrize(("method", "preset"), [("twin", "shipped-proofreader"), ("ddim", "shipped-sampler")])
def test_it_was_trained_from_the_committed_config_on_todays_game(editor, method, preset):
    from mvalign.examples.battle_data import training_data
    from mvalign.training.config import Config

    config, model = load_config(preset), editor.model.for_method(method)
    if method == "twin":  # Its reader is that of the first stage.
        config = config.model_copy(update={"reader": load_config("shipped").reader})
    assert Config.model_validate(model.record.config).model_dump() == config.model_dump()
    assert model.record.fingerprint == training_data(config).train.fingerprint
    assert model.causal.to_json() == BATTLE.to_json()
    assert sum(path.stat().st_size for path in SHIPPED.rglob("*") if path.is_file()) < 12_000_000
