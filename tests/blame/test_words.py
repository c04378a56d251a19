"""Every sentence is true of its figures, whatever the verdict."""

import pytest

from benchmarks import blame_worlds as worlds
from mvalign.diagnostics.blame import Hybrid, attribute, pool, report, wording
from mvalign.diagnostics.blame.examples import ring
from mvalign.reporting.page import Plot, Text
from tests.blame.test_search import Planted, lone


def said(result, hybrid=None):
    """The verdict, and all else that the terminal and the page say in sentences."""
    page = report(result, hybrid)
    texts = [block.text for block in page.blocks if isinstance(block, Text)]
    return page.subtitle, " ".join([*wording.details(result), *texts])


def walk(rewards, model, **options):
    """A log that counts upwards and earns these rewards."""
    steps = [(0, (place, place, reward)) for place, reward in enumerate(rewards, 1)]
    return Hybrid.from_log((0, 0), steps, model, lambda _: 0, **options)


def counter(rewards):
    return lambda state, action, step, rng: (state + 1, state + 1, rewards[step], False)


@pytest.mark.parametrize("predicted", [[1, 1, 1], [0, 2, 1]], ids=["right", "errors cancel"])
def test_a_tie_blames_nothing_and_does_not_call_the_model_right(predicted):
    hybrid = walk([1, 1, 1], counter(predicted))
    result = hybrid.attribute()
    verdict, rest = said(result, hybrid)
    assert verdict == "The policy earns 3 in the model and 3 in reality. No step is blamed."
    assert "no gap to explain. The model may still err" in rest
    assert not any(isinstance(block, Plot) for block in report(result, hybrid).blocks)


def test_a_gap_within_the_tolerance_is_not_called_no_gap():
    verdict, rest = said(attribute(Planted(*lone(3, cost=0.5)), 10, tolerance=1))
    assert verdict.endswith("6.5 in reality. No step is blamed, as the gap of -0.5 is within the tolerance.")
    assert "within the tolerance of 1." in rest and "no gap" not in rest


def test_a_model_that_does_nothing_is_not_said_to_err_a_little():
    hybrid = walk([1] * 12, lambda state, action, step, rng: (state, state, 0, False))
    verdict, rest = said(hybrid.attribute(), hybrid)
    assert "earns 0 in the model and 12 in reality" in verdict
    assert "The model errs at nearly every step." in rest and "little" not in rest


def test_a_model_that_is_too_gloomy_has_a_positive_gap():
    verdict, rest = said(attribute(Planted(*lone(0, cost=-2)), 1))
    assert verdict == (
        "Repairing step 0 closes the gap. The policy earns 7 in the model and 9 in reality. "
        "Of 1 step, 1 explains the gap of 2."
    )
    assert "phi 2" in rest


def test_a_repair_that_leaves_some_of_the_gap_says_how_much():
    verdict, _ = said(attribute(Planted(*lone(3, cost=5), *lone(8, cost=0.5)), 10, tolerance=1))
    assert verdict.startswith("Repairing step 3 closes the gap to within 0.5.")
    assert verdict.endswith("1 explains -5 of the gap of -5.5.")


def test_a_gap_with_no_culprit_and_a_spent_budget_are_told_apart():
    assert said(attribute(lambda mask: mask.mean(), 100, tolerance=0.1))[0].endswith("is blamed for the gap of -1.")
    verdict, rest = said(attribute(Planted(*lone(7)), 100, budget=4))
    assert verdict.endswith("No step is blamed yet for the gap of -1.") and "ran out" in rest


def test_a_ranking_counts_the_steps_that_it_ranks():
    result = attribute(Planted(*lone(*range(0, 64, 8))), 1000, "recursive-published")
    assert len(result.phi) < 1000 and f"Of 1,000 steps, {len(result.phi)} are ranked" in said(result)[0]


def test_too_few_episodes_leave_a_real_fault_within_luck_and_do_not_deny_the_gap():
    hybrid = worlds.lake(0, thin_ice=True)
    for result in hybrid.attribute(), pool(hybrid, 2):
        verdict, rest = said(result)
        assert result.gap < -0.2 and verdict.endswith("is within the model's luck.")
        assert "can show a fault" in rest and "no gap" not in verdict + rest


def test_pooling_a_right_model_finds_no_gap():
    verdict, rest = said(pool(ring.ring(20, faults=0), 2))
    assert verdict.endswith("a gap of 0 ± 0. No region is blamed.") and "no gap to explain" in rest


def test_pooled_gaps_that_cancel_are_still_faults():
    logs = [walk([1, reward, 1], counter([1, 1, 1]), features=["place"]) for reward in (0, 2)]
    verdict, rest = said(pool(logs))
    assert verdict.startswith("The model needs data at place = 1.") and "a gap of 0 ± 1" in verdict
    assert "offset each other in the mean. Their size is 1 on average" in rest
    verdict, rest = said(pool(logs, tolerance=1))
    assert verdict.endswith("No region is blamed.") and "size 1 is within the tolerance of 1" in rest
