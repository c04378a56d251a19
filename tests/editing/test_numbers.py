"""Numbers through the whole product: a table of measurements becomes an editor with sweeps and sliders."""

import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageSequence

from mvalign import Editor, InputError, Prompt
from mvalign.causal import CausalModel, Number
from mvalign.editing.correction import corrected, retried
from mvalign.editing.methods import Drawn
from mvalign.evaluation import evaluate
from mvalign.training.config_file import load_config
from mvalign.training.run import train
from tests.editing.test_own_pictures import SMALL
from tests.support.browser import visit
from tests.support.stoves import paint, read, state_of, write_stoves

STOVE = {"power": 2.0, "heat": 24.0, "paint": "red", "brand": "0"}
"""It is 3 warmer than its power explains."""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stoves")
    data, steps = write_stoves(folder / "data", 210, paired=True), {"steps": 200, "reader.steps": 200}
    train(load_config(None, [*SMALL, "pocket.palette=0"], {"data.folder": str(data), **steps}), folder / "model")
    Image.fromarray(paint(STOVE)).save(folder / "x.png")
    return folder


@pytest.fixture(scope="module")
def stoves(folder):
    return Editor.load(folder / "model")


@pytest.fixture
def run(cli, folder):
    return lambda command, *words: cli(command, "--model", folder / "model", *words)


def test_an_effect_follows_and_keeps_its_own_noise_and_a_cause_stays(stoves):
    edit = stoves.edit(paint(STOVE), set={"power": 8})
    assert edit.counterfactual["power"] == 8.0
    assert edit.counterfactual["heat"] == pytest.approx(42, abs=2.5)
    assert [change.reason for change in edit.changes] == ["set", "follows from power"]
    assert read(edit.image) == {"power": pytest.approx(8, abs=1), "heat": pytest.approx(42, abs=5), "paint": "red"}

    edit = stoves.edit(paint(STOVE), set={"heat": "40,0"})
    assert read(edit.image) == {"power": pytest.approx(2, abs=0.1), "heat": pytest.approx(40, abs=5), "paint": "red"}
    assert not stoves.edit(paint(STOVE), set={}).mask.any()


def test_intervals_hold_the_truth_and_what_no_picture_shows_is_inferred(stoves):
    states, held = [state_of(number) for number in range(500, 540)], []
    for state in states:
        reading = stoves.read(paint(state))
        held += [low <= state[name] <= high for name, (low, high) in reading.intervals.items()]
        assert np.ptp(reading.intervals["power"]) < 3
        assert "brand" in reading.inferred
    assert len(held) == 80
    assert np.mean(held) >= 0.75
    assert stoves.model.record.unshown == ["brand"]
    doubtful, told = (stoves.edit(paint(STOVE), {"power": 5}, given) for given in ({}, {"brand": 0, "paint": "red"}))
    assert doubtful.probability < 0.9 < told.probability == 1


def test_outside_the_trained_range_is_a_note_and_far_outside_a_refusal(stoves):
    assert stoves.edit(paint(STOVE), set={"power": 9}).notes == ()
    assert "power=11 is outside the trained range" in stoves.edit(paint(STOVE), set={"power": 11}).notes[0]
    with pytest.raises(InputError, match="power=30 is far outside"):
        stoves.edit(paint(STOVE), set={"power": 30})


def test_the_commands_speak_of_numbers(run, folder, cli, tmp_path):
    assert "a number from 0" in run("describe").out
    assert " to " in run("describe", "--image", folder / "x.png").out
    told = run("edit", "--image", folder / "x.png", "--set", "power=7.123456", "--out", tmp_path / "y.png").out
    assert "-> 7.123 " in told
    drawn = json.loads(
        run("sample", "--given", "power=3", "--set", "power=6", "--out", tmp_path / "s.png", "--json").out
    )
    first, second = drawn["samples"][0]["worlds"]
    assert (first["power"], second["power"]) == (3, 6)
    assert second["heat"] - first["heat"] == pytest.approx(9, abs=1)
    assert run("sample", "--count", 3, "--out", tmp_path / "worlds").code == 0
    assert cli("graphs", "--causal", folder / "model", "--set", "power=2.5", "--out", tmp_path / "g").code == 0
    assert "heat_{power=2.5}" in (tmp_path / "g" / "counterfactual.json").read_text()
    checked = json.loads(cli("check", folder / "data", "--json", "--sheet", tmp_path / "c.png").out)
    kinds = {problem["kind"] for problem in checked["problems"]}
    assert kinds == {"duplicate contrast", "duplicate picture"}  # Brands look alike, and so do numbers that are close.


def test_a_sweep_is_a_strip_or_a_gif_of_the_single_edits(run, stoves, folder, tmp_path):
    words = "--image", folder / "x.png", "--set", "Power=1:9:5", "--set", "paint=blue", "--out"
    steps = json.loads(run("edit", *words, tmp_path / "strip.png", "--json").out)["sweep"]
    assert [step["counterfactual"]["power"] for step in steps] == [1, 3, 5, 7, 9]
    assert Image.open(tmp_path / "strip.png").width > 5 * 100

    assert "power: 1, 3, 5, 7, 9" in run("edit", *words, tmp_path / "sweep.gif").out
    frames = [np.asarray(frame.convert("RGB")) for frame in ImageSequence.Iterator(Image.open(tmp_path / "sweep.gif"))]
    assert len(frames) == 8
    alone = np.asarray(stoves.edit(folder / "x.png", set={"power": 7, "paint": "blue"}).image)
    assert np.abs(frames[3].astype(int) - alone).mean() < 2
    assert np.array_equal(frames[3], frames[5])


@pytest.mark.parametrize(
    ("sets", "message"),
    [
        (["power=1:9"], "FROM:TO:STEPS"),
        (["power=1:9:1"], "2 to 200 steps"),
        (["power=1:9:99999999999"], "2 to 200 steps"),
        (["power=low:9:3"], "power is a number"),
        (["power=1:900:3"], "far outside"),
        (["power=1:9:3", "heat=20:30:4"], "same number of steps"),
        (["paint=1:9:3"], "value of paint"),
    ],
)
def test_a_bad_sweep_is_refused(run, folder, tmp_path, sets, message):
    flags = [word for one in sets for word in ("--set", one)]
    done = run("edit", "--image", folder / "x.png", *flags, "--out", tmp_path / "y.png")
    assert (done.code, message in done.err, list(tmp_path.iterdir())) == (2, True, [])


def test_corrections_make_up_for_a_painter_that_falls_short_and_drags_the_cause_along(stoves):
    def timid(prompts):
        (asked,) = (prompt.state for prompt in prompts)
        more = asked["heat"] - STOVE["heat"]
        picture = paint(STOVE | {"heat": STOVE["heat"] + 0.7 * more, "power": asked["power"] + 0.08 * more})
        return Drawn(picture[None], np.ones((1, 12, 12), bool))

    asked = paint(STOVE)[None], [Prompt(STOVE)], [Prompt(STOVE | {"heat": 38.0})]
    plain, mended = (read(corrected(timid, stoves.model.reader, *asked, rounds).pictures[0]) for rounds in (0, 3))
    assert abs(mended["heat"] - 38) < abs(plain["heat"] - 38) / 2
    assert abs(mended["power"] - 2) < abs(plain["power"] - 2) / 2


def test_only_an_edit_that_lost_a_category_is_tried_again_and_the_best_try_stays(stoves):
    hot = STOVE | {"heat": 38.0}
    right, repainted, cold = paint(hot), paint(hot | {"paint": "blue"}), paint(STOVE)
    asked = []

    def redraw(place, attempt):
        asked.append(place.start)
        return Drawn([cold, right, repainted][attempt][None], np.full((1, 12, 12), attempt == 1))

    first = Drawn(np.stack([cold, repainted]), np.zeros((2, 12, 12), bool))
    question = np.stack([cold, cold]), [Prompt(STOVE)] * 2, [Prompt(hot)] * 2
    drawn = retried(redraw, stoves.model.reader, first, *question, attempts=3)
    assert asked == [1, 1, 1]
    assert np.array_equal(drawn.pictures, [cold, right])
    assert drawn.masks.all((1, 2)).tolist() == [False, True]


def test_retries_are_by_replay_with_other_seeds_and_spare_an_empty_edit(stoves, monkeypatch):
    calls = []

    def unchanged(_backbone, pictures, _factual, _target, settings):
        calls.append((settings.method, settings.seed))
        return Drawn(pictures.copy(), np.zeros((1, 12, 12), bool))

    monkeypatch.setattr("mvalign.editing.methods.draw", unchanged)
    settings = replace(stoves.settings("offset", seed=5), retries=2)
    for target in STOVE, STOVE | {"paint": "blue"}:
        stoves.draw(paint(STOVE)[None], [Prompt(STOVE)], [Prompt(target)], settings)
    assert calls == [("offset", 5), ("offset", 5), ("replay", 6), ("replay", 7)]


def test_eval_scores_it_in_every_mode(stoves, folder):
    metrics = evaluate(stoves, folder / "data", judge=read, sample=2, clip="off", dino="off").metrics
    for scores in metrics["scores"], *(mode["scores"] for mode in metrics["modes"].values()):
        assert scores["twin"]["psnr"] > metrics["scores"]["copy"]["psnr"] + 6
    assert metrics["readers"][stoves.name]["mae"]["power"] < 0.5
    assert 0 < metrics["composition"]["scores"]["twin"]["once"] < metrics["composition"]["scores"]["twin"]["ten_times"]


def test_the_playground_has_a_slider(stoves, folder):
    from mvalign.web.playground import build, launch

    site = build(stoves, lambda: paint(STOVE))
    with visit(launch(site)) as page:
        page.set_default_timeout(90_000)
        page.wait_for_selector("#story:has-text('follows from power')")
        slider = page.locator("input[type=range]:visible")
        box = page.locator("input[type=number]:visible")
        page.get_by_role("button", name="Undo").click()
        page.wait_for_selector("#history li", state="detached")
        assert box.input_value() == slider.input_value()
        for _ in range(6):
            slider.press("ArrowRight")
            assert box.input_value() == slider.input_value()
        page.wait_for_selector(f"#history:has-text('power: {box.input_value()} ')")
        slider.fill("4.25")
        page.wait_for_selector("#story:has-text('→ 4.25')")
        page.get_by_role("button", name="Go on from this edit").click()
        page.wait_for_selector("#history li:not(.faint):has-text('power: 4.25')")
        assert (box.input_value(), slider.input_value()) == ("4.25", "4.25")
        assert not page.problems
    site.close()


def test_a_text_encoder_gets_a_blend_of_round_numbers():
    from mvalign.backbones.stable.anchors import blend

    causal, random = CausalModel([Number("tilt", (-60, 60)), Number("dose", (0.1, 0.9))]), np.random.default_rng(0)
    for tilt, dose in zip(random.uniform(-70, 70, 50), random.uniform(0, 1, 50), strict=True):
        corners, weights = zip(*blend(causal, Prompt({"tilt": tilt, "dose": dose})), strict=True)
        points = np.array([[corner.state["tilt"], corner.state["dose"]] for corner in corners])
        assert len(corners) == 3
        assert (np.array(weights) @ points).tolist() == pytest.approx([tilt, dose])
        assert (points / [20, 0.1]).ravel() == pytest.approx((points / [20, 0.1]).round().ravel())
    assert blend(causal, Prompt({"dose": 0.3})) == [(Prompt({"dose": 0.3}), 1)]
