"""A small model of clips, from training to its report."""

import base64
import io
import json
import re
import shutil

import numpy as np
import pytest
import torch
from PIL import Image

import mvalign
from mvalign import InputError
from mvalign.contrasts.clips import open_clip
from mvalign.contrasts.contrast import Timing
from mvalign.contrasts.simulation import Simulator
from mvalign.evaluation import evaluate, over_time
from mvalign.evaluation.truth import score
from mvalign.game import GameClips, GameContrasts, render_clip
from mvalign.training import by_memory
from mvalign.web.session import Session
from tests.support import slides
from tests.support.browser import visit
from tests.support.films import animation, frames, sound_of, video

FASTER = {"speed": 2.2}
BRIEF = ["--steps", 3, "wandb=off", "log.review_every=0"]


def edited(editor, source, do=FASTER, **options):
    return np.stack(editor.edit(source, set=do, **options).frames)


def saved(path):
    return open_clip(path).on(Timing(8, 10), "").pixels


@pytest.mark.parametrize("do", [FASTER, {"lamp": "on"}])
def test_an_edit_lands_and_keeps_the_frames_before_its_effect(editor, clip, do):
    truth = slides.render(1000, {"speed": 1.0, "lamp": "off"} | do)[0]
    result = editor.edit(clip, set=do)
    edit = np.stack(result.frames)
    assert score(clip, edit, truth).landed
    assert np.array_equal(edit[:2], clip[:2])
    assert np.array_equal((edit != clip).any(-1), result.mask)
    assert result.durations == pytest.approx([0.1] * 8)


def test_frames_before_the_effect_keep_their_bits_even_if_the_mask_takes_every_pixel(editor, clip, monkeypatch):
    painter = editor.backbone.head.painter
    paint = painter.forward
    monkeypatch.setattr(painter, "forward", lambda *asked: (-paint(*asked)[0], paint(*asked)[1].abs()))
    for do in FASTER, {"lamp": "on"}:
        touched = editor.edit(clip, set=do).mask.any((1, 2))
        assert not touched[:2].any()
        assert touched[-3:].all()


def test_the_state_is_read_from_the_motion(editor):
    for speed in 0.7, 1.5, 2.3:
        clip, _ = slides.render(1001, {"speed": speed, "lamp": "on"})
        assert editor.read(clip).state == {"speed": pytest.approx(speed, abs=0.2), "lamp": "on"}


def test_setting_what_already_holds_changes_nothing(editor, clip):
    assert np.array_equal(edited(editor, clip, {"lamp": "off"}), clip)


def test_no_change_moves_no_landmark_whatever_the_weights(editor):
    torch.manual_seed(0)
    condition = torch.tensor([[1.0, 0.3, 0.0], [0.0, -0.5, 1.0]])
    shift = editor.backbone.motion(torch.rand(2, 8, 2, 3), condition, condition).shift
    assert shift.abs().max() < 1e-6


def test_a_larger_clip_keeps_its_size_and_a_mask_confines_every_frame(editor, clip):
    large = clip.repeat(3, 1).repeat(3, 2)
    whole = edited(editor, large)
    assert np.array_equal(whole[:, ::3, ::3], edited(editor, clip))
    allowed = np.zeros((72, 72), bool)
    allowed[:, 36:] = True
    assert np.array_equal(edited(editor, large, mask=allowed), np.where(allowed[..., None], whole, large))


def test_what_the_model_never_saw_is_refused_with_the_reason(editor, clip):
    texture = np.random.default_rng(0).integers(0, 120, (24, 40, 3), np.uint8)
    panning = np.stack([texture[:, time : time + 24] for time in range(8)])
    for source, words in (panning, "camera"), (clip[0], "is one picture"), (clip[:, :12], "Crop"), (clip[1:], "7 fr"):
        with pytest.raises(InputError, match=words):
            editor.edit(source, set=FASTER)


def test_edit_takes_an_animation_a_folder_of_frames_and_a_folder_of_clips(cli, model, editor, clip, tmp_path):
    (tmp_path / "many").mkdir()
    animation(tmp_path / "many/a.gif", clip)
    video(tmp_path / "many/b.mkv", clip, codec="ffv1", pixels="bgr0")
    sources = animation(tmp_path / "c.png", clip), frames(tmp_path / "d", clip), tmp_path / "many"
    for source in sources:
        assert cli("edit", "--model", model, "--image", source, "--set", "speed=2.2").code == 0
    for name in "many/a.edited.png", "many/b.edited.mkv", "c.edited.png", "d.edited.png":
        assert np.array_equal(saved(tmp_path / name), edited(editor, clip))
    assert "8 frames, at 10 a second" in cli("describe", "--model", model).out
    assert json.loads(cli("describe", "--model", model, "--image", sources[1], "--json").out)["state"]["lamp"] == "off"


def test_a_video_keeps_its_sound_and_a_sweep_plays_in_step(cli, model, editor, clip, tmp_path):
    source = video(tmp_path / "a.mp4", clip, sound=True)
    words = "edit", "--model", model, "--image", source
    assert cli(*words, "--set", "speed=2.2").code == 0
    assert sound_of(tmp_path / "a.edited.mp4") == sound_of(source)
    assert score(clip, saved(tmp_path / "a.edited.mp4"), edited(editor, clip), 24).landed
    assert cli(*words, "--set", "speed=1:2:3", "--out", tmp_path / "sweep.mp4").code == 0
    assert saved(tmp_path / "sweep.mp4").shape[2] > 3 * 96
    assert "cannot hold a clip" in cli(*words, "--set", "speed=2", "--out", tmp_path / "a.jpg").err


def test_clips_choose_their_backbone_and_a_longer_run_learns_the_motion_again(cli, folder, tmp_path):
    def motion(out, steps):
        assert cli("train", "--data", folder, "--out", out, *BRIEF[2:], "reader.steps=0", "--steps", steps).code == 0
        return (out / "motion/diffusion_pytorch_model.safetensors").read_bytes()

    motion(tmp_path / "resumed", 2)
    assert motion(tmp_path / "resumed", 4) == motion(tmp_path / "whole", 4)
    assert saved(tmp_path / "whole/example.png").shape == (8, 24, 24, 3)


def test_a_large_gpu_does_not_send_clips_to_stable_diffusion(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(by_memory, "gpu_memory", lambda _: 79)
    assert by_memory.choose_preset(tmp_path, mvalign.load_config(None, [])) == "openjourney"
    assert by_memory.choose_preset(tmp_path, mvalign.load_config(None, [f"data={folder}"])) is None


def test_a_simulator_trains_and_a_moving_camera_does_not(tmp_path):
    def shaken(seed, do):
        clip, state = slides.render(seed, do)
        return clip ^ np.random.default_rng(seed).integers(0, 128, clip.shape, np.uint8), state

    config = mvalign.load_config(None, ["steps=2", "wandb=off"])
    with pytest.raises(InputError, match="the camera or the light"):
        mvalign.train(config, tmp_path / "shaken", mvalign.TrainingData.from_simulator(Simulator(shaken)))

    calls = []
    data = mvalign.TrainingData.from_simulator(Simulator(lambda *asked: calls.append(0) or slides.render(*asked)), 4)
    calls.clear()
    run = mvalign.train(config, tmp_path / "still", data)
    assert json.loads((run / "run.json").read_text())["steps"]["tracking"] == 8
    assert len(calls) <= 2 * 32  # The reader's two steps take 32 contrasts.


def test_eval_scores_clips_beside_a_picture_model_a_function_and_finished_edits(cli, model, editor, folder, tmp_path):
    assert cli("train", "--data", folder, "--out", tmp_path / "frames", "backbone=pocket", *BRIEF).code == 0
    pictures = mvalign.Editor.load(tmp_path / "frames")
    with pytest.raises(InputError, match=r"0\.png is an animation, .* edits pictures"):
        pictures.edit(folder / "images/000000_0.png", set=FASTER, given={"speed": 1, "lamp": "on"})

    Simulator(slides.render).generate(tmp_path / "unseen", 12, seed=1)
    shutil.copytree(tmp_path / "unseen/images", tmp_path / "truths")
    entries = {"ours": editor, "frames": pictures, "idle": lambda clip, *_: clip, "truths": tmp_path / "truths"}
    result = evaluate(entries, tmp_path / "unseen")
    scores, timed = result.scores, result.metrics["over_time"]
    assert scores["ours: twin"]["psnr"] > scores["copy"]["psnr"] + 3
    assert (scores["idle"]["psnr"], scores["truths"]["psnr"]) == (scores["copy"]["psnr"], 60)
    assert timed["truths"]["flicker"] == 0 < timed["ours: twin"]["flicker"] < timed["copy"]["flicker"]
    assert timed["copy"]["psnr_by_frame"][:2] == [60, 60]
    assert any("frame by frame" in warning for warning in result.metrics["warnings"])

    page = result.page().html()
    assert "Error against time" in page
    played = Image.open(io.BytesIO(base64.b64decode(re.search('"clip"><img src="[^,]*,([^"]*)', page)[1])))
    assert sum(open_clip(played).durations) == pytest.approx(0.8)


def test_the_judge_of_clips_sees_what_was_set(editor):
    found = evaluate(editor, "tests.support.slides:render", limit=12, judge_steps=60).scores
    assert found["twin"]["effectiveness"] > found["copy"]["effectiveness"] + 0.3


def test_flicker_tells_a_steady_error_from_one_that_comes_and_goes(clip):
    truth = clip.copy()
    truth[3:, :2] = 0
    steady, blinking = truth + 4, truth.copy()
    blinking[1::2] += 10
    assert over_time.score(clip, steady, truth) | {"errors": 0} == {
        "errors": 0,
        "flicker": 0,
        "flawless_frames": 1,
        "early": 0,
    }
    found = over_time.score(clip, blinking, truth)
    assert (found["flicker"], found["flawless_frames"], found["early"]) == pytest.approx((10, 0.4, 2 / 3))


def test_the_playground_keeps_edits_of_a_clip_and_plays_them_in_step(editor, clip, tmp_path):
    from mvalign.web.playground import build, launch

    session = Session(editor, "lamp")
    session.start(open_clip(clip))
    session.keep()
    session.choose("speed")
    session.pick(2.2)
    assert np.array_equal(session.after().frames, edited(editor, clip, FASTER | {"lamp": "on"}))

    blocks = build(editor)
    with visit(launch(blocks)) as page:
        with page.expect_file_chooser() as chooser:
            page.get_by_role("button", name="Upload a clip").click()
        chooser.value.set_files(video(tmp_path / "a.mp4", clip))
        source = page.get_attribute("#in-step img", "src", timeout=90_000)
        assert not page.problems
    blocks.close()
    assert sum(open_clip(Image.open(io.BytesIO(base64.b64decode(source.split(",")[1])))).durations) == pytest.approx(
        0.8
    )


def test_a_model_of_pictures_starts_one_of_clips_and_at_first_edits_as_it_did(tmp_path, monkeypatch):
    monkeypatch.setattr(GameClips, "timing", Timing(3, 50))
    monkeypatch.setattr("mvalign.game.film.Film.__len__", lambda _: 3)
    keys = ["backbone=clip", "clip.start=shipped", "steps=1", "batch=1", "reader.steps=0", "wandb=off"]
    config = mvalign.load_config(None, [*keys, "lr=1e-12", "optimizer.matrix_lr=1e-12"])
    clips = mvalign.Editor.load(mvalign.train(config, tmp_path, mvalign.TrainingData(GameClips(4), GameClips(1))))
    factual, truth = GameClips(1, do={"shield": 1})[0].worlds
    clip = factual.picture[:]
    by_frame = [mvalign.Editor.load().edit(frame, truth.state, factual.state).image for frame in clip]
    edit = edited(clips, clip, truth.state, given=factual.state)
    assert (edit != clip).any()
    assert (edit != by_frame).any(-1).sum() <= 3  # Its convolutions round in another order.


def test_a_turn_of_the_game_holds_its_impact_frame():
    pictures, clips = GameContrasts(1, seed=2), GameClips(1, seed=2)
    for take, still, turn in zip(pictures.takes(0), pictures[0].worlds, clips[0].worlds, strict=True):
        assert np.array_equal(turn.picture[take.impact], still.picture)
        assert np.array_equal(turn.picture, render_clip(turn.state, clips.scene_seed(0)))
