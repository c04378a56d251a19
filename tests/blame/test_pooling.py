"""Blame over episodes, by region."""

import json
import math

import numpy as np
import pytest

from benchmarks import blame_worlds as worlds
from mvalign import InputError
from mvalign.diagnostics.blame import Hybrid, pool, regions, report
from mvalign.diagnostics.blame.examples import ring, rover
from mvalign.reporting.page import shown
from tests.blame.test_hybrid import drifting


def test_thin_ice_that_no_single_episode_shows_is_found_over_many():
    hybrid = worlds.lake(0, thin_ice=True)
    result = pool(hybrid, 12)
    assert result.p_value < 0.01 and result.regions[0].where == {"cell": (worlds.THIN_ICE,) * 2}
    assert result.blame.sum() / 12 == pytest.approx(result.gap, abs=0.2)


@pytest.mark.parametrize("seed", range(3))
def test_a_wide_fault_among_luck_keeps_its_width(seed):
    rng = np.random.default_rng(seed)
    values = rng.uniform(size=(2000, 2))
    blame = rng.normal(size=2000) - (abs(values[:, 0] - 0.45) < 0.15)
    worst = regions.find(["x", "y"], values, blame, np.arange(2000) // 100, is_random=True)[0]
    assert worst.where["x"] == pytest.approx((0.3, 0.6), abs=0.04)


def test_a_margin_with_no_more_blame_than_luck_is_trimmed():
    cells = np.repeat([0.0, 1.0, 2.0], [160, 20, 20])
    blame = np.concatenate([np.zeros(160), np.resize([-3.0, 1.8], 20), np.full(20, -1.0)])
    found = regions.find(["cell"], cells[:, None], blame, np.arange(200) % 20, is_random=True)
    assert [region.where for region in found] == [{"cell": (2, 2)}]
    assert set(cells[regions._core(cells, blame)]) == {2}


def test_a_right_random_model_has_no_regions():
    result = pool(worlds.lake(0), 5)
    assert not result.significant and not result.regions and "within its luck" in result.notes[0]


def test_another_seed_is_the_episode_that_a_new_hybrid_would_play():
    first = drifting([3, 4, 11], seed=0)
    others = {seed: first.with_seed(seed) for seed in (1, 2)}
    for mask in np.random.default_rng(0).random((6, first.horizon)) < 0.7:
        for seed, hybrid in {0: first, **others}.items():
            assert hybrid(mask) == drifting([3, 4, 11], seed=seed)(mask)


@pytest.mark.parametrize("budget", [2, 256])
def test_blame_falls_on_the_planted_steps_and_adds_up(budget):
    hybrids = [ring.ring(60, seed, faults=3) for seed in range(2)]
    result = pool(hybrids, budget=budget)
    by_episode = result.blame.reshape(2, -1)
    for seed, blame in enumerate(by_episode):
        assert blame[ring.planted(60, 3, seed)] == pytest.approx([-0.1] * 3) and np.count_nonzero(blame) == 3


def test_the_rovers_network_needs_data_on_the_dune_that_it_crosses(cli, tmp_path):
    run = cli("blame", "--example", "rover", "--episodes", 5, "--json", "--wandb", "off", "--out", tmp_path)
    answer = json.loads(run.out)
    worst = answer["regions"][0]
    centre = [np.mean(worst["bounds"][name]) for name in rover.FEATURES]
    assert math.dist(centre, rover.DUNES[0]) < rover.RADIUS / 2 and worst["blame"] < answer["gap"] / 2 < 0
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert page.index("A rover drives") < page.index("The gap is the real return") < page.index("Where the model needs")
    assert " to ".join(map(shown, worst["bounds"]["y"])) in page


def fined(features):
    return Hybrid(ring.Ring(30, [4]), ring.Ring(30), ring.walk, 30, clock="time", features=features)


def test_names_stay_text_and_pictures_get_no_regions():
    page = report(pool(fined(["<script>", "$^$", "<b>", "&"]), 2)).html()
    assert "Where the model needs data" in page and "<script>" not in page and "<b>" not in page
    result = pool(fined(lambda transition: {"x": math.nan}), 2)
    assert result.significant and not result.regions and "Regions were not computed" in result.notes[-1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pool(fined(None), 1), "from 2 to 10,000"),
        (lambda: pool(ring.ring(300), 10_000), "2,000,000 steps at most"),
        (lambda: pool([fined(None)]), "a list of 2"),
        (lambda: pool([fined(None)] * 2, 5), "or a list of them without"),
        (lambda: pool(fined(["x"]), 2), "4 numbers"),
        (lambda: pool(fined(lambda transition: 3), 2), "a mapping"),
        (lambda: pool(Hybrid.from_log((0, 0), [(0, (0, 0))], lambda *_: (0, 0, 0, False), int)), "A log is one"),
    ],
)
def test_what_cannot_be_pooled_is_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()
