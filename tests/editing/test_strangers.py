"""Knowing when we do not know. benchmarks/familiarity.py measures the same on more frames."""

import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageOps

from mvalign import Editor
from mvalign.editing import framing
from mvalign.editing.preprocessing import preprocess
from mvalign.game import GameContrasts
from tests.support import strangers

SPOILT = strangers.BORDERED | strangers.CROPPED


@pytest.fixture(scope="module")
def worlds():
    source = GameContrasts(100, seed=8, size=512)
    return [source[index].worlds[index % 2] for index in range(len(source))]


def test_no_photograph_passes_as_a_frame_though_its_colours_may(editor):
    by_colours = Editor(replace(editor.model, record=replace(editor.model.record, calibration=None)))
    photographs = [ImageOps.contain(Image.open(path), (64, 64)) for path in strangers.photographs().values()]
    assert len(photographs) >= 14
    assert not any(editor.read(photograph).familiar for photograph in photographs)
    assert any(by_colours.read(photograph).familiar for photograph in photographs)


def test_true_frames_are_not_doubted(editor, worlds):
    assert np.mean([editor.read(world.picture).doubted for world in worlds]) <= 0.01


def test_an_edit_can_be_edited_though_the_reader_doubts_it(editor, worlds):
    random, readings = np.random.default_rng(0), []
    for world in worlds[:6]:
        readings += strangers.edited_again(editor, strangers.small(Image.fromarray(world.picture)), random, 15)
    assert all(reading.familiar for reading in readings)
    doubted = [reading for reading in readings if reading.doubted]
    assert doubted and all("may be misread" in reading.notes[-1] for reading in doubted)


def test_a_doubted_frame_is_still_found_in_its_border(editor, shieldless):
    record = editor.model.record
    wary = replace(record.calibration, usual_doubt=-100, most_doubt=-50)
    model = replace(editor.model, record=replace(record, calibration=wary))
    seen = preprocess(model, np.asarray(ImageOps.expand(Image.fromarray(shieldless.picture), 16, "black")))
    assert seen.doubted and seen.familiar and seen.box == (16, 16, 80, 80)


@pytest.mark.parametrize("kind", SPOILT)
def test_a_bordered_or_cropped_frame_is_read_rightly_or_doubted(editor, worlds, kind):
    right, doubted = strangers.verdicts(editor, worlds[:2], SPOILT[kind])
    assert (right | doubted).all()
    assert right.all() or kind in strangers.CROPPED


@pytest.mark.parametrize(
    "spoil", [SPOILT["white border of 16"], SPOILT["title bar and border"], SPOILT["6 off each side"]]
)
def test_a_frame_is_edited_in_place(editor, shieldless, spoil):
    """Spoiling the edit and editing the spoilt frame give one picture."""
    frame = Image.fromarray(shieldless.picture).resize((512, 512), Image.Resampling.NEAREST)
    expected, edit = spoil(editor.edit(frame, {"shield": 1}).image), editor.edit(spoil(frame), {"shield": 1})
    assert edit.familiar and "512 x 512 pixels large, and edited in place" in edit.notes[0]
    assert np.array_equal(edit.mask, (np.asarray(edit.image) != spoil(frame)).any(-1))
    assert edit.mask.any() and np.array_equal(edit.image, expected)


@pytest.mark.parametrize(
    ("kind", "corner"), [("white border of 16", (16, 16)), ("title bar", (0, 28)), ("title bar and border", (30, 37))]
)
def test_a_frame_in_a_border_is_placed_to_the_pixel(editor, worlds, kind, corner):
    pictures = (np.asarray(SPOILT[kind](Image.fromarray(world.picture))) for world in worlds[:8])
    assert {preprocess(editor.model, picture).box for picture in pictures} == {(*corner, *np.add(corner, 512))}


def test_a_frame_with_no_grid_is_found_by_its_doubt():
    """The oracle's doubt is the distance from the true frame."""
    frame = Image.fromarray(np.random.default_rng(0).integers(256, size=(5, 5, 3), dtype=np.uint8)).resize((200, 200))
    true = np.asarray(frame.resize((40, 40)), float)
    picture = np.asarray(ImageOps.crop(frame, (7, 7, 0, 0)))
    box = framing.find_frame(picture, (40, 40), lambda batch: np.abs(batch - true).mean((1, 2, 3)), 0.01)
    assert np.abs(np.subtract(box, (-7, -7, 193, 193))).max() <= 2


def test_a_given_that_the_picture_or_the_rules_contradict_gets_a_note(editor, shieldless):
    def notes(**given):
        return " ".join(editor.read(shieldless.picture, given).notes)

    assert notes(**shieldless.state) == ""
    assert "looks like opponent_has_shield=0, not the given 1" in notes(shield=1)
    assert "rules would not produce the given opponent_does_block=1" in notes(shield=0, opponent_does_block=1)
    assert notes(shield=1) in editor.edit(shieldless.picture, {"shield": 0}, {"shield": 1}).notes


def test_a_photograph_is_refused_and_if_allowed_its_state_is_called_a_guess(cli, tmp_path):
    Image.open(strangers.photographs()["coffee.png"]).resize((64, 64)).save(path := tmp_path / "x.png")
    words = "edit", "--image", path, "--set", "shield=1", "--given", "shield=0"
    run = cli(*words)
    assert run.code == 2 and "unlike the pictures" in run.err and "--allow-unfamiliar" in run.err
    assert list(tmp_path.iterdir()) == [path]
    run = cli(*words, "--allow-unfamiliar")
    assert run.code == 0 and "Guessed" in run.out and "Probability" not in run.out
    assert json.loads(cli(*words, "--allow-unfamiliar", "--json").out)["familiar"] is False
    assert "Guessed" in cli("describe", "--image", path).out


def test_in_a_folder_a_photograph_fails_alone(cli, frame, tmp_path):
    Image.open(strangers.photographs()["rocket.jpg"]).resize((64, 64)).save(tmp_path / "rocket.png")
    words = "edit", "--image", tmp_path, "--set", "shield=1"
    run = cli(*words, "--json")
    assert run.code == 2 and "unlike the pictures" in json.loads(run.out)["failed"][0]["error"]
    assert [path.name for path in tmp_path.glob("*.edited.png")] == ["x.edited.png"]
    run = cli(*words, "--allow-unfamiliar")
    assert run.code == 0 and "rocket.png: It is unlike" in run.out
