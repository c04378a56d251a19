"""Editors whose faults are known get the scores that they deserve."""

import math
from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

from mvalign import Editor
from mvalign.editing.methods import Drawn
from mvalign.evaluation import evaluate
from mvalign.evaluation.mechanics import FULL, PARTIAL, smoothed_kl
from mvalign.reading.reader import Reading
from tests.support import duel

PLANTED = [duel.copies, duel.perfect, duel.noisy, duel.wrong_variable, duel.ignores_effects]


@pytest.fixture(scope="module")
def testbed(testbed):
    return replace(testbed, trials=[duel.Duels([n for n in range(3000, 3600) if n % 5 in (1, 2)])])


@pytest.fixture(scope="module")
def metrics(testbed):
    return evaluate(PLANTED, testbed, sample=0).metrics


def changes(testbed):
    """For each contrast in which something shows, the number of squares that change."""
    pairs = (contrast.worlds for contrast in testbed.source)
    counts = (sum(first.state[name] != second.state[name] for name in duel.SQUARES) for first, second in pairs)
    return np.array([count for count in counts if count])


def test_the_truth_gets_full_marks(metrics):
    full = {"psnr": 60, "landed": 1, "clean": 1, "kept": 1, "flawless": 1, "ssim": 1}
    full |= {"detail": 1, "effectiveness": 1}
    assert metrics["scores"]["perfect"] == full | {"composition": 0, "reversibility": 0, "unedited": 0.2}
    assert full.items() <= metrics["references"]["truth"].items()


def test_copying_keeps_everything_and_achieves_nothing(metrics, testbed):
    copy = metrics["scores"]["copy"]
    square = 16 * np.mean(np.square(np.subtract(*duel.COLOURS.values()))) / duel.SIDE**2
    assert copy["psnr"] == approx(np.mean(10 * np.log10(255**2 / (square * changes(testbed)))))
    assert [copy[key] for key in ("landed", "clean", "effectiveness", "composition", "reversibility")] == [0] * 5
    assert copy["kept"] == 1
    assert metrics["scores"]["copies"] == copy


def test_noise_lands_and_keeps_nothing(metrics):
    noisy = metrics["scores"]["noisy"]
    assert noisy["psnr"] == approx(20 * math.log10(255 / 5))
    assert [noisy[key] for key in ("landed", "clean", "kept", "effectiveness", "composition")] == [1, 1, 0, 1, 5]
    assert metrics["scores"]["copy"]["ssim"] < noisy["ssim"] < 1


def test_the_wrong_variable_is_worse_than_copying(metrics):
    wrong = metrics["scores"]["wrong_variable"]
    assert wrong["landed"] == wrong["clean"] == wrong["effectiveness"] == 0
    assert wrong["psnr"] < metrics["scores"]["copy"]["psnr"]
    assert 0.9 < wrong["kept"] < 0.95


def test_ignoring_effects_is_effective_and_lands_only_where_there_are_none(metrics, testbed):
    ignoring, counts = metrics["scores"]["ignores_effects"], changes(testbed)
    assert ignoring["effectiveness"] == ignoring["kept"] == 1
    assert ignoring["landed"] == approx(np.mean(counts == 1))
    assert ignoring["clean"] == approx(np.mean(1 / counts))
    landed = {name: found["landed"] for name, found in metrics["by_variable"]["ignores_effects"].items()}
    assert landed.pop("shield") < 1
    assert landed == {"flag": 1, "hurt": 1, "blocks": 0}


def test_contrasts_with_no_visible_change_count_for_kept_alone(metrics):
    assert (metrics["data"]["edits"], metrics["data"]["invisible"]) == (40, 8)
    assert sum(found["edits"] for found in metrics["by_variable"]["copy"].values()) == 32


def test_the_judge_reads_what_shows_and_only_that(metrics):
    accuracy = dict(metrics["judge"]["by_variable"])
    assert accuracy.pop("mood") < 0.8
    assert set(accuracy.values()) == {1}


def test_only_editors_that_draw_the_effects_have_learned_the_mechanic(metrics):
    statements = metrics["mechanics"]["statements"]
    found = {name: tasks[FULL] for name, tasks in metrics["mechanics"]["editors"].items()}
    chances = {name: about["probability"] for name, about in statements.items()}
    assert chances == approx({"may": duel.BLOCK_CHANCE, "bare": 0, "saves": 1})
    for name in "truth", "perfect", "noisy":
        assert found[name]["obeyed"] == 1
        assert found[name]["kl"] < 0.01
        assert found[name]["statements"]["may"]["shown"] == approx(duel.BLOCK_CHANCE, abs=0.15)
    for name in "copy", "wrong_variable", "ignores_effects":
        assert found[name]["obeyed"] == found[name]["statements"]["may"]["shown"] == 0
        assert found[name]["intervals"]["kl"][0] > 2


def test_smoothed_kl_is_the_divergence_of_the_counts_and_stays_finite():
    assert smoothed_kl(np.array([9.5, 29.5]), np.array([19.5, 19.5])) == approx(
        0.25 * math.log(0.5) + 0.75 * math.log(1.5)
    )
    assert smoothed_kl(np.array([7.0, 0]), np.array([7.0, 0])) == 0
    assert smoothed_kl(np.array([7.0, 0]), np.array([0, 7.0])) == approx(7 / 8 * math.log(15))


def test_a_function_that_needs_the_effects_spelt_out_gets_no_mechanics(testbed):
    def literal(picture, factual, target):
        return duel.paint(picture, {name: target[name] for name in duel.SQUARES})

    metrics = evaluate(literal, replace(testbed, trials=()), limit=10, sample=0).metrics
    assert metrics["scores"]["literal"]["landed"] == 1
    assert "literal" not in metrics["mechanics"]["editors"]
    assert "KeyError" in metrics["not_computed"]["Mechanics of literal"]


class Painter(Editor):
    """A model that draws without fault. Its reader sees the squares, but for those that it takes for 1."""

    def __init__(self, model, blind=()):
        super().__init__(model, "painter")
        self.blind, self.targets = blind, []

    def read(self, image, given=None):
        state = {name: str(int(image[place][0] > 128 or name in self.blind)) for name, place in duel.SQUARES.items()}
        return Reading(state | {"mood": "0"}, {})

    def draw(self, pictures, factual, target, settings):
        """It paints only what it believes has changed."""
        self.targets += [prompt.state for prompt in target]
        changed = [dict(new.state.items() - old.state.items()) for old, new in zip(factual, target, strict=True)]
        edits = np.stack(list(map(duel.paint, pictures, changed)))
        return Drawn(edits, (edits != pictures).any(-1))


def test_end_to_end_a_faultless_model_equals_the_oracle_and_chance_caps_both(editor, testbed):
    source = duel.Duels(range(4001, 4100, 5))
    grounds = {contrast.id: contrast.worlds[0].picture for contrast in source}
    drawn = replace(testbed, source=source, render=lambda name, state: duel.paint(grounds[name], state))
    metrics = evaluate(Painter(editor.model), drawn, sample=0, judge_steps=0).metrics
    unlucky = [c for c in source if (c.worlds[1].state["shield"], c.worlds[1].state["blocks"]) == ("1", "0")]
    end = metrics["modes"]["end_to_end"]
    assert metrics["scores"]["twin"]["flawless"] == metrics["modes"]["read"]["scores"]["twin"]["flawless"] == 1
    assert end["scores"]["twin"] == end["scores"]["oracle"]
    assert end["scores"]["oracle"]["flawless"] == end["likeliest_is_true"] == approx(1 - len(unlucky) / len(source))
    assert unlucky

    without = evaluate(Painter(editor.model), replace(drawn, render=None), sample=0, judge_steps=0).metrics
    assert "The oracle" in without["not_computed"]
    assert "oracle" not in without["modes"]["end_to_end"]["scores"]


def test_a_misreading_costs_only_where_the_state_is_read_and_effects_are_never_told(editor, testbed):
    painter = Painter(editor.model, blind=["shield"])
    metrics = evaluate(painter, replace(testbed, trials=()), sample=0).metrics
    shielded = np.mean([contrast.worlds[0].state["shield"] == "1" for contrast in testbed.source])
    assert metrics["readers"]["painter"]["by_variable"]["shield"] == approx(shielded)
    assert metrics["scores"]["twin"]["landed"] == 1 > metrics["modes"]["read"]["scores"]["twin"]["landed"]
    withheld = {frozenset(duel.DUEL.names) - set(target) for target in painter.targets}
    assert withheld == {frozenset(), frozenset({"hurt"}), frozenset({"blocks", "hurt"})}
    tasks = metrics["mechanics"]["editors"]["twin"]
    assert tasks[FULL]["obeyed"] == tasks[PARTIAL]["obeyed"] == 0
