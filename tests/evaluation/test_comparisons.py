"""Seeds, paired differences, and a verdict whose every sentence is true of planted figures."""

import json
import random
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageOps
from pytest import approx

from mvalign import Editor
from mvalign.evaluation import Testbed, estimates, evaluate, figures, report
from mvalign.evaluation.verdict import NO_TRUTH, verdicts
from mvalign.reporting.page import Figures, Table
from tests.support import duel

pytestmark = pytest.mark.usefixtures("no_plots", "two_cycles")
QUICK = {"sample": 0, "judge_steps": 0}


def rows(values):
    return [{"contrast": str(number), "x": value} for number, value in enumerate(values)]


def test_the_interval_is_as_wide_as_theory_says_and_edits_of_one_contrast_count_once():
    values = np.random.default_rng(1).normal(size=400)
    found = estimates.summary({"once": rows(values), "thrice": rows(values) * 3}, ["x"])["intervals"]
    assert np.ptp(found["once"]["x"]) == approx(2 * 1.96 * values.std() / 20, rel=0.1)
    assert found["thrice"]["x"] == approx(found["once"]["x"])


def test_pairing_finds_a_small_lead_that_unpaired_intervals_hide():
    difficulty, luck = np.random.default_rng(0).normal(size=(2, 100))
    ours, theirs = rows(10 * difficulty + luck + 1), rows(10 * difficulty)
    apart = estimates.summary({"ours": ours, "theirs": theirs}, ["x"])["intervals"]
    assert apart["ours"]["x"][0] < apart["theirs"]["x"][1]
    found, mirrored = estimates.difference(ours, theirs, "x"), estimates.difference(theirs, ours, "x")
    assert (found["finding"], mirrored["finding"]) == ("ahead", "behind")
    assert found["difference"] == approx(1 + luck.mean()) == -mirrored["difference"]
    assert np.ptp(found["interval"]) == approx(2 * 1.96 * luck.std() / 10, rel=0.1)


def test_equal_editors_are_told_apart_about_once_in_twenty_times():
    trials = np.random.default_rng(0).normal(size=(100, 2, 30))
    findings = [estimates.difference(rows(ours), rows(theirs), "x")["finding"] for ours, theirs in trials]
    assert 0.9 <= findings.count("no clear difference") / 100 < 1


def test_more_seeds_of_the_same_edits_are_no_lead_and_no_more_evidence():
    assert estimates.difference(rows([0.1] * 20) * 3, rows([0.1] * 20), "x")["interval"] == [0, 0]
    assert estimates.difference(rows([1] * 9) * 5, rows([0] * 9), "x")["finding"] == "too few contrasts"


def inverted(picture, factual, target):
    return ImageOps.invert(picture)


def erratic(picture, factual, target):
    """Perfect on one picture, and a little worse than copying on the rest."""
    if np.array_equal(picture, duel.contrast(0).worlds[0].picture):
        return duel.perfect(picture, factual, target)
    return duel.wrong_variable(picture, factual, target)


@pytest.fixture(scope="module")
def planted():
    editors = [duel.perfect, duel.copies, inverted, erratic, {"twin": duel.perfect}]
    testbed = Testbed(duel.Duels(range(20)), training_pairs=duel.Duels(range(100, 120)))
    return evaluate(editors, testbed, **QUICK).metrics


@pytest.mark.parametrize(
    ("place", "said", "unsaid"),
    [
        (0, "Told both states, on 16 edits, perfect draws the change in 100.0% and is flawless in 100.0%.", "unseen"),
        (0, "perfect is ahead of doing nothing: +", "behind"),
        (0, "ahead of copies and inverted and erratic; not clearly different from twin.", "lands less often"),
        (1, "copies returns all 20 pictures unchanged, so it is no better than doing nothing.", "ahead"),
        (2, "inverted is behind doing nothing: -", "ahead"),
        (2, "it is behind mean change and mean ratio and nearest pair", "every baseline"),
        (3, "erratic is not clearly different from doing nothing", "every baseline"),
    ],
)
def test_the_verdict_on_editors_that_win_tie_do_nothing_and_do_harm(planted, place, said, unsaid):
    verdict = verdicts(planted)[place]
    assert said in verdict
    assert unsaid not in verdict


def test_ahead_is_said_exactly_where_the_interval_excludes_zero(planted):
    compared = [one for others in planted["comparisons"]["told"].values() for one in others.values()]
    for found in (score for one in compared for score in one.values()):
        low, high = found["interval"]
        assert (found["finding"] == "ahead", found["finding"] == "behind") == (low > 0, high < 0)
    tables = {block.title: block.rows for block in report.against_truth(planted) if isinstance(block, Table)}
    assert len(tables["Differences between the editors"]) == 10
    assert ["perfect", "told", "twin", "no clear difference", *["0 (0 to 0)"] * 4] in tables[
        "Differences between the editors"
    ]


def test_doing_nothing_is_never_ahead_even_of_baselines_that_do_harm():
    misleading = duel.Duels(range(100, 120))
    for index, contrast in enumerate(misleading):
        first, second = contrast.worlds
        black = np.zeros_like(first.picture)
        worlds = replace(first, picture=black), replace(second, picture=black + 255)
        misleading[index] = replace(contrast, worlds=worlds)
    testbed = Testbed(duel.Duels(range(15)), training_pairs=misleading)
    metrics = evaluate([duel.copies, duel.wrong_variable, duel.perfect], testbed, **QUICK).metrics
    assert metrics["comparisons"]["told"]["copies"]["nearest pair"]["psnr"]["finding"] == "ahead"
    idle, harmful, good = verdicts(metrics)
    assert "ahead" not in idle + harmful
    assert "It is ahead of every baseline." in good


def test_too_few_contrasts_get_no_comparison_and_no_interval_however_many_seeds():
    metrics = evaluate(duel.perfect, duel.Duels(range(11)), seeds=3, **QUICK).metrics
    (verdict,) = verdicts(metrics)
    assert "on 9 edits" in verdict and "too few to compare" in verdict and "ahead" not in verdict
    assert next(report.summary(metrics)).values["PSNR, dB"] == (60, "")


def test_data_in_which_nothing_shows_gets_no_verdict():
    result = evaluate(duel.noisy, duel.Duels(range(4, 60, 5)), **QUICK)
    assert verdicts(result.metrics) == [NO_TRUTH]
    assert not any(isinstance(block, Figures) for block in result.page().blocks)


def test_the_weakest_variable_is_named_only_if_some_do_better():
    verdict, tied = verdicts(evaluate([duel.ignores_effects, inverted], duel.Duels(range(25)), **QUICK).metrics)
    assert "lands less often" not in tied
    assert "lands less often than blocks: 0.0% of 5." in verdict


@pytest.mark.parametrize(("share", "text"), [(0, "0.0%"), (1e-5, "0.1%"), (1 - 1e-5, "99.9%"), (1, "100.0%")])
def test_a_share_is_none_or_all_only_if_it_is_so_exactly(share, text):
    assert figures.percent(share) == text


def test_a_function_that_throws_dice_repeats_with_its_seed_and_differs_with_another():
    def dithered(picture, factual, target):
        return duel.perfect(picture, factual, target) + np.uint8(np.random.randint(5) + random.randrange(5))

    def seeds(**options):
        metrics = evaluate(dithered, duel.Duels(range(4)), **options, **QUICK).metrics
        assert metrics["scores"]["dithered"]["psnr"] == approx(
            np.mean([s["psnr"] for s in metrics["seeds"]["told"]["dithered"]])
        )
        return metrics["seeds"]["told"]["dithered"]

    first, second = seeds(seeds=2)
    assert first != second
    assert seeds(seed=1, batch=1) == [second]


def test_runs_of_one_name_are_seeds_of_one_model_in_every_section(editor, testbed):
    other = Editor(editor.model, "other")
    options = {"limit": 3, "sample": 1, "methods": "twin", "raw": True}
    one, two = (evaluate({"ours": runs}, testbed, **options).metrics for runs in ([editor], [editor, other]))
    for section in "scores", "by_variable", "realism", "mechanics", "composition":
        assert two[section] == one[section] != {}
    assert two["seeds"]["end_to_end"]["ours: twin"] == 2 * one["seeds"]["end_to_end"]["ours: twin"]
    assert [seed["source"] for seed in two["provenance"]["editors"]["ours: twin"]] == [editor.name, "other"]
    assert verdicts(two)[0].startswith("End to end, on 3 unseen edits, ours: twin draws the change in")
    cards = next(report.summary(two)).values
    assert cards["Unseen edits"] == (3, "ours: twin, end to end")
    assert float(cards["PSNR, dB"][0]) == round(two["modes"]["end_to_end"]["scores"]["ours: twin"]["psnr"], 2)
    assert "Flawless, %" in cards


def test_the_command_takes_named_folders_as_seeds_and_a_path_with_an_equals_sign_as_a_path(
    cli, folder, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    for name, world in ("good", 1), ("lr=0", 0):
        (tmp_path / name).mkdir()
        for number in range(2):
            Image.fromarray(duel.contrast(number).worlds[world].picture).save(f"{name}/c{number}.png")
    words = "--edits theirs=good --edits theirs=lr=0 --edits lr=0 --limit 2 --sample 0 --judge-steps 0 --wandb off"
    run = cli("eval", "--data", folder, *words.split())
    metrics = json.loads((tmp_path / "runs/eval/metrics.json").read_text())
    assert {name: one["landed"] for name, one in metrics["scores"].items()} == {"theirs": 0.5, "lr=0": 0, "copy": 0}
    assert "means over 2 seeds" in " ".join(run.out.split())
    (good, idle), (same,) = metrics["provenance"]["editors"].values()
    assert good["digest"] != idle["digest"] == same["digest"]
