"""Laws of `Editor`, which hold however well the model draws."""

import numpy as np
import pytest
import torch
from PIL import Image, PngImagePlugin

from mvalign import InputError
from mvalign.causal import counterfactuals
from mvalign.contrasts.prompt import Prompt
from mvalign.editing import methods
from mvalign.evaluation.truth import psnr
from mvalign.game import GameContrasts


def test_setting_what_already_holds_changes_nothing(editor, shieldless):
    edit = editor.edit(shieldless.picture, set={"shield": 0})
    assert np.array_equal(edit.image, shieldless.picture)
    assert not edit.mask.any()
    assert edit.changes == ()
    assert 0.98 < edit.probability == editor.read(shieldless.picture).probability
    assert editor.edit(shieldless.picture, set={"shield": 0}, given=shieldless.state).probability == 1


@pytest.mark.parametrize("method", ["twin", "offset", "replay", "ddim"])
def test_each_method_leaves_the_empty_edit_of_a_batch_alone(editor, shieldless, method, monkeypatch):
    """`edit` returns before any method runs, and `draw` does not. Nor may a faulty one spoil the picture."""
    pictures, same = np.stack([shieldless.picture] * 2), Prompt(shieldless.state)
    prompts = [same, same], [same, Prompt(shieldless.state | {"opponent_has_shield": "1"})]

    def faulty(query, sound=methods.METHODS[method]):
        edited, _ = sound(query)
        return edited + 64, lambda: np.ones((2, 64, 64), bool)

    for _ in "sound", "faulty":
        drawn = editor.draw(pictures, *prompts, editor.settings(method, 4))
        assert drawn.masks.any((1, 2)).tolist() == [False, True]
        assert np.array_equal(drawn.pictures[0], shieldless.picture)
        monkeypatch.setitem(methods.METHODS, method, faulty)


@pytest.mark.parametrize(("method", "least"), [("twin", 30), ("offset", 60), ("replay", 60), ("ddim", 32)])
def test_an_empty_edit_with_no_mask_gives_the_picture_back(editor, shieldless, method, least):
    """In dB. Every pixel comes from the method, and a real edit is further off."""
    empty, real = (
        np.asarray(editor.edit(shieldless.picture, {"background": land}, method=method, raw=True).image)
        for land in sorted(editor.values("background"), key=shieldless.state["background"].__ne__)[:2]
    )
    assert psnr(empty, shieldless.picture) >= least > psnr(real, shieldless.picture)


@pytest.mark.parametrize("method", ["twin", "offset", "replay", "ddim"])
@pytest.mark.parametrize("size", [(64, 64), (200, 130)])
def test_outside_the_mask_are_the_inputs_pixels(editor, shieldless, method, size):
    image = Image.fromarray(shieldless.picture).resize(size)
    edit = editor.edit(image, set={"shield": 1}, given=shieldless.state, method=method, steps=2)
    assert edit.image.size == size == edit.mask.shape[::-1]
    assert 0 < edit.mask.mean() < 0.3
    assert np.array_equal(np.asarray(edit.image)[~edit.mask], np.asarray(image)[~edit.mask])


def test_an_empty_replay_is_exact_even_without_a_mask(editor, shieldless):
    edit = editor.edit(shieldless.picture, set={"shield": 0}, method="replay", steps=3, raw=True)
    assert edit.mask.all()
    assert np.array_equal(edit.image, shieldless.picture)


def test_an_enlarged_frame_gets_the_enlarged_edit(editor, shieldless):
    def enlarged(picture):
        return np.asarray(picture).repeat(8, 0).repeat(8, 1)

    small, large = (editor.edit(p, set={"shield": 1}) for p in (shieldless.picture, enlarged(shieldless.picture)))
    assert np.array_equal(enlarged(small.image), large.image)
    assert np.array_equal(enlarged(small.mask), large.mask)


def test_alpha_is_kept(editor, shieldless):
    alpha = np.full((64, 64), 255, np.uint8)
    alpha[:4] = np.arange(64) + 100
    edit = editor.edit(np.dstack([shieldless.picture, alpha]), set={"shield": 1})
    assert edit.mask.any()
    assert np.array_equal(edit.image.getchannel("A"), alpha)


@pytest.mark.parametrize("setting", [{"shield": True}, {"Shield": "yes"}, {"opponent_has_shield": "1"}])
def test_names_and_values_may_be_typed_or_spelt(editor, shieldless, setting):
    assert editor.edit(shieldless.picture, set=setting).image == editor.edit(shieldless.picture, {"shield": 1}).image


def test_an_edit_comes_from_the_pixels_alone(editor, shieldless, tmp_path):
    lies = PngImagePlugin.PngInfo()
    lies.add_text("opponent_has_shield", "1")
    Image.fromarray(shieldless.picture).save(tmp_path / "shield=1.png", pnginfo=lies)
    edits = [editor.edit(source, set={"shield": 1}) for source in (tmp_path / "shield=1.png", shieldless.picture)]
    assert np.array_equal(*(edit.image for edit in edits))


def test_the_likeliest_counterfactual_is_drawn_with_its_probability(editor, shieldless):
    do = {"opponent_class": "assassin" if shieldless.state["opponent_class"] != "assassin" else "warrior"}
    edit = editor.edit(shieldless.picture, set=do, given=shieldless.state)
    best = max(counterfactuals(editor.causal, shieldless.state, do), key=lambda world: world.probability)
    assert (edit.factual, edit.counterfactual, edit.probability) == (shieldless.state, best.state, best.probability)


def test_what_is_given_overrides_what_is_read(editor, shieldless):
    assert editor.edit(shieldless.picture, set={"shield": 1}, given={"shield": 1}).changes == ()


def test_what_the_rules_forbid_is_drawn_with_a_note(editor, shieldless):
    edit = editor.edit(shieldless.picture, set={"opponent_weapon": "long_sword", "shield": 1})
    assert (edit.counterfactual["opponent_weapon_class"], edit.counterfactual["opponent_has_shield"]) == ("heavy", "1")
    assert "would not give opponent_has_shield=1 where opponent_weapon_class=heavy" in edit.notes[0]


def test_what_no_frame_shows_is_inferred(editor):
    worlds = [contrast.worlds[0] for contrast in iter(GameContrasts(30, seed=6, level=1))]
    readings = [editor.read(world.picture) for world in worlds]
    assert [r.state["player_weapon_range"] for r in readings] == [w.state["player_weapon_range"] for w in worlds]
    assert not any("background" in reading.inferred for reading in readings)


@pytest.mark.parametrize("method", ["twin", "replay"])
def test_a_batch_draws_what_single_edits_draw(editor, method):
    pairs = [contrast.worlds for contrast in iter(GameContrasts(4, seed=7))]
    pictures = np.stack([factual.picture for factual, _ in pairs])
    factual, target = ([Prompt(pair[world].state) for pair in pairs] for world in (0, 1))
    settings = editor.settings(method, 2)
    together = editor.draw(pictures, factual, target, settings).pictures
    alone = [editor.draw(pictures[[i]], [factual[i]], [target[i]], settings).pictures[0] for i in range(4)]
    assert (np.abs(together.astype(int) - alone) > 1).mean() < 1e-3


def test_an_edit_leaves_the_global_random_state_alone(editor, shieldless):
    before = torch.get_rng_state()
    editor.edit(shieldless.picture, set={"shield": 1}, method="replay", steps=2)
    assert torch.equal(before, torch.get_rng_state())


@pytest.mark.parametrize("kind", ["noise", "white", "gradient"])
def test_a_picture_unlike_the_training_data_is_refused_unless_allowed(editor, kind):
    picture = {
        "noise": np.random.default_rng(0).integers(256, size=(90, 70, 3), dtype=np.uint8),
        "white": np.full((64, 64, 3), 255, np.uint8),
        "gradient": np.asarray(Image.radial_gradient("L")),
    }[kind]
    with pytest.raises(InputError, match=r"unlike the pictures.*allow_unfamiliar"):
        editor.edit(picture, set={"shield": 1})
    with pytest.raises(InputError, match="unlike the pictures"):
        editor.sweep(picture, [{"shield": 0}, {"shield": 1}], given=editor.read(picture).state)
    assert not editor.edit(picture, set={"shield": 1}, allow_unfamiliar=True).familiar


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"set": {"sheild": 1}}, "Did you mean shield"),
        ({"set": {"player_weapon": "bwo"}}, "bow"),
        ({"set": {"shield": 1, "opponent_has_shield": 0}}, "both"),
        ({"set": "shield=1"}, "dict"),
        ({"set": {"shield": 1}, "method": "twim"}, "Did you mean twin"),
        ({"set": {"shield": 1}, "steps": 0}, "steps"),
        ({"set": {"shield": 1}, "steps": 10**9}, "steps"),
        ({"set": {"shield": 1}, "method": "ddim", "guidance": float("nan")}, "Guidance"),
    ],
)
def test_bad_requests_say_what_would_work(editor, shieldless, arguments, message):
    with pytest.raises(InputError, match=message):
        editor.edit(shieldless.picture, **arguments)
