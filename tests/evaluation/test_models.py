"""Real networks of both backbones: what is scored, and that the figures hold still."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from pytest import approx

from mvalign import Editor, InputError
from mvalign.contrasts.contrast import Contrast
from mvalign.contrasts.pictures.digests import contrast_digest
from mvalign.contrasts.prompt import Prompt
from mvalign.evaluation import Testbed, evaluate, truth
from mvalign.evaluation.judge import judge_for
from mvalign.evaluation.table4 import METRICS, PAPERS_METHOD
from mvalign.examples import battle_eval
from mvalign.game import BATTLE, GameContrasts
from mvalign.game.generate import generate
from tests.support import duel
from tests.support.miniature import miniature_checkpoint, miniature_clip

pytestmark = pytest.mark.usefixtures("no_plots", "two_cycles")
QUICK = {"sample": 0, "judge_steps": 0}


def figures(data, path=""):
    """Every number in the metrics, by its path."""
    if not isinstance(data, dict | list):
        return {path: data} if isinstance(data, int | float) else {}
    parts = data.items() if isinstance(data, dict) else enumerate(data)
    return {name: leaf for key, part in parts for name, leaf in figures(part, f"{path}/{key}").items()}


def test_no_figure_depends_on_the_batch_or_is_not_finite_and_a_second_run_repeats_them(editor, testbed):
    testbed = replace(testbed, source=duel.Duels(range(1006, 1009)), trials=[duel.Duels([1001, 1002])])

    def run(batch):
        options = {"methods": "all", "raw": True, "steps": 2, "sample": 2, "clip": str(miniature_clip())}
        return evaluate(editor, testbed, batch=batch, **options).metrics

    first = run(None)
    torch.manual_seed(1)
    assert json.dumps(run(None), allow_nan=False) == json.dumps(first)
    for batch in 1, 2:
        assert figures(run(batch)) == approx(figures(first), rel=1e-4, abs=1e-6)
    assert first["mechanics"] and first["realism"]
    assert list(first["scores"]) == ["twin", "replay", "ddim", "offset", "copy"]
    assert len({scores["psnr"] for scores in first["scores"].values()}) == len(first["scores"]) == 5
    missing = [key for key in METRICS if first["table4"]["scores"][PAPERS_METHOD][key] is None]
    assert missing == ["dino_image_image"]


def test_the_three_modes_score_what_the_editor_gives_its_users(editor, testbed):
    metrics = evaluate(editor, testbed, limit=4, methods="ddim", raw=True, **QUICK).metrics
    assert editor.model.record.unread  # Evaluation scores the guesses that an edit would refuse.
    editor = Editor(replace(editor.model, record=replace(editor.model.record, unread=[])))
    found = {"told": metrics["scores"]} | {mode: section["scores"] for mode, section in metrics["modes"].items()}
    for mode, scores in found.items():
        expected = []
        for first, second in (contrast.worlds for contrast in testbed.source[:4]):
            do = {name: second.state[name] for name in second.intervened} if mode == "end_to_end" else second.state
            edit = editor.edit(first.picture, do, first.state if mode == "told" else None, "ddim", raw=True)
            expected.append(truth.score(first.picture, np.asarray(edit.image), second.picture))
        assert {key: scores["ddim"][key] for key in truth.SCORES} == approx(truth.summary(expected), abs=1e-3)
    assert len({scores["ddim"]["psnr"] for scores in found.values()}) == 3


def test_exogenous_distance_and_power_are_those_of_the_inverted_seeds(editor):
    source = duel.Duels([1002])
    found = evaluate(editor, source).metrics["table4"]["scores"][PAPERS_METHOD]
    first, second = (editor.seeds(world.picture[None], [Prompt(world.state)], 3) for world in source[0].worlds)
    assert found["exogenous_distance"] == approx((first - second).square().mean().item(), rel=1e-4)
    assert found["seed_power"] == approx(first.square().mean().item(), rel=1e-4)


def test_stable_diffusion_is_scored_beside_a_pocket_model_and_its_vae(editor, testbed):
    stock, testbed = Editor.load(miniature_checkpoint()), replace(testbed, source=duel.Duels([1001, 1002]))
    one, two = (
        evaluate(
            {"stock": stock, "pocket": editor}, testbed, methods="ddim", steps=2, batch=batch, sample=sample
        ).metrics
        for batch, sample in ((1, 1), (2, 0))
    )
    assert list(one["scores"]) == ["stock: ddim", "pocket: ddim", "copy"]
    assert 0 < one["references"]["vae"]["psnr"] < one["references"]["truth"]["psnr"]
    assert one["table4"]["scores"][f"{stock.name}: {PAPERS_METHOD}"]["exogenous_distance"] > 0
    assert "no reader" in one["not_computed"][f"Read and end to end, for {stock.name}"]
    assert figures(one["scores"]) == approx(figures(two["scores"]), abs=2e-3)


def test_a_model_is_scored_on_what_it_did_not_train_on(editor, folder):
    metrics = evaluate(editor, folder, **QUICK).metrics
    assert (metrics["data"]["contrasts"], metrics["data"]["trained_on"]) == (4, {editor.name: 0})
    assert metrics["warnings"] == ["36 contrasts left out: a model trained on them. Scored on 4 unseen contrasts."]


@pytest.mark.parametrize("as_folder", [True, False])
def test_training_contrasts_are_left_out_under_any_name_and_size(editor, tmp_path, as_folder):
    source = duel.Duels([*range(40), 500, 501])
    if as_folder:
        large = [[replace(w, picture=w.picture.repeat(2, 0).repeat(2, 1)) for w in c.worlds] for c in source]
        source = duel.write(tmp_path, (Contrast(f"new{n}", tuple(w)) for n, w in enumerate(large)), lambda _: "test")
    result = evaluate(editor, source, **QUICK)
    assert (result.metrics["data"]["contrasts"], result.metrics["data"]["left_out_as_seen"]) == (6, 36)
    assert "Scored on 6 unseen contrasts" in result.page().html()


@pytest.mark.parametrize("as_folder", [True, False])
def test_data_with_nothing_unseen_is_refused(editor, tmp_path, as_folder):
    seen = editor.model.trained_on()
    source = duel.Duels([seed for seed in range(8) if contrast_digest(duel.Duels([seed])[0]) in seen])
    with pytest.raises(InputError, match="all were trained on"):
        evaluate(editor, duel.write(tmp_path, source) if as_folder else source, **QUICK)


def test_a_value_that_a_model_never_saw_is_left_out_and_counted(editor, testbed):
    record = replace(editor.model.record, values={"flag": ["0"]})
    metrics = evaluate(Editor(replace(editor.model, record=record), "narrow"), testbed, **QUICK).metrics
    known = sum(all(world.state["flag"] == "0" for world in contrast.worlds) for contrast in testbed.source)
    assert metrics["data"]["edits"] == known
    assert metrics["warnings"] == [f"{40 - known} edits left out: narrow never trained on one of the values."]


def test_lone_pictures_get_the_figures_that_need_no_truth(editor, testbed, tmp_path):
    source = duel.Duels(range(100, 104))
    source[:] = [Contrast(contrast.id, contrast.worlds[:1]) for contrast in source]
    result = evaluate([editor, duel.perfect], replace(testbed, source=source), sample=1)
    assert (result.scores["perfect"]["psnr"], result.scores["perfect"]["effectiveness"]) == (None, 1)
    assert "no pairs" in result.metrics["not_computed"]["Scores against the truth"]
    assert result.metrics["table4"]["scores"][PAPERS_METHOD]["reconstruction_psnr"] > 0
    assert "First 1: perfect" in result.write(tmp_path).read_text(encoding="utf-8")


def test_one_variable_is_scored_where_it_shows(testbed):
    metrics = evaluate(duel.perfect, testbed, variable="armed", limit=20, **QUICK).metrics
    assert {name: found["edits"] for name, found in metrics["by_variable"]["perfect"].items()} == {"shield": 8}
    assert "Only 8 contrasts" in metrics["warnings"][0]
    with pytest.raises(InputError, match="sets mood alone and visibly"):
        evaluate(duel.perfect, testbed, variable="mood", **QUICK)


def test_the_judge_trains_once_and_the_same_way_each_time(monkeypatch, tmp_path, caplog):
    def weights(cache):
        monkeypatch.setenv("MVALIGN_CACHE", str(tmp_path / cache))
        caplog.clear()
        judge = judge_for(duel.Duels(range(8)), 2, torch.device("cpu"))
        return judge.reader.network.head.weight.tolist(), "Training the judge" in caplog.text

    caplog.set_level("INFO", "mvalign")
    first, trained = weights("one")
    assert trained
    assert (weights("one"), weights("two")) == ((first, False), (first, True))


def test_the_games_testbed_draws_the_truth_and_keeps_its_judges_data_and_trials_apart(tmp_path):
    generate(GameContrasts(3, 5, size=128), tmp_path / "game")
    for testbed in battle_eval.battle(3), battle_eval.recognised(Testbed.of_folder(tmp_path / "game")):
        contrast, step = testbed.source[2], testbed.source.size[0] // 64
        world = contrast.worlds[1]
        assert np.array_equal(testbed.render(contrast.id, world.state), world.picture[::step, ::step])
        tried = {source.statement(index).name for source in testbed.trials for index in range(len(source))}
        assert tried == {statement.name for statement in BATTLE.statements}
        assert len({"public", testbed.judge_data.stream, *(source.stream for source in testbed.trials)}) == 3
