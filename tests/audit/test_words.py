"""Every sentence is true of its figures, whatever the verdict."""

import itertools

from mvalign.diagnostics.audit import Case, Feature, audit, report, reports
from mvalign.reporting.page import Figures
from tests.support.quiz import Quiz, copycat, echo

QUICK = {"episodes": 20, "train_steps": 100, "rollouts": 2, "features": ["cause", "proxy"]}


def said(env, policy, seed=0, **settings):
    """The result, its verdict, and all else that the terminal says, with the page's figures."""
    result = audit(Case(env, policy, **QUICK | settings), seed=seed)
    page = report(result)
    figures = next(block for block in page.blocks if isinstance(block, Figures))
    return result, page.subtitle, " ".join([*reports.details(result.to_dict()), *result.warnings, str(figures)])


def test_a_confused_agent_fails_to_generalise():
    _, verdict, rest = said(echo(), copycat)
    assert verdict == "The agent leans on proxy, and fails to generalise in 2 of 2 critical states."
    assert "The fix holds over 20 held-out episodes. It earns 1 where the agent earns 1, and with proxy" in rest


def test_an_agent_that_does_nothing_is_not_said_to_fail_only_in_new_worlds():
    _, verdict, rest = said(echo(), lambda _: 0)
    assert verdict == (
        "The agent fails in 2 of 2 critical states, in 1 even with no intervention. "
        "No spurious feature was found to explain it."
    )
    assert "shuffled" not in rest and "none found" in rest


def test_where_nothing_is_found_no_fix_is_spoken_of():
    _, verdict, rest = said(echo(), lambda seen: seen[0])
    assert verdict == "No causal confusion found in 4 alternative worlds." and "fix" not in rest.lower()


def test_actions_that_tie_are_inconclusive():
    env = echo()
    env.answer = lambda question: None
    result, verdict, rest = said(env, copycat)
    assert result.verdict == "inconclusive" and "changes the return by no more than the margin" in verdict
    assert "unknown" in rest


def test_no_world_is_inconclusive_and_novelty_is_advised_only_where_it_would_help():
    env = Quiz(itertools.product((0, 1), repeat=2), lambda question: question[0], [2, 2])
    _, verdict, rest = said(env, env.answer, episodes=60)
    assert verdict == "Inconclusive. No alternative world was tried." and "novelty=0" in rest
    assert said(env, env.answer, novelty=0)[1] == "No causal confusion found in 8 alternative worlds."
    fixed = Quiz([(0, 0)], lambda question: 1, [1, 1])
    _, verdict, rest = said(fixed, fixed.answer, novelty=0)
    assert verdict.startswith("Inconclusive") and "novelty" not in rest


def test_rivals_that_are_worse_wherever_there_is_a_world_cannot_clear_the_agent():
    # The blind subset always answers 0. It is right in two states, whose neighbours are all familiar.
    env = Quiz([(0, 0), (0, 1), (1, 0), (0, 0), (0, 1)], lambda question: question[0], [2, 2])
    features = [Feature("cause", values=()), "proxy"]
    result, verdict, _ = said(env, env.answer, subsets=["00"], features=features, episodes=60)
    assert result.to_dict()["worlds"] == 1 and verdict.startswith("Inconclusive. No subset's policy does as well")


def test_a_fix_that_loses_return_over_too_few_episodes_is_not_said_to_hold():
    class Stakes(Quiz):
        """A right answer pays more where the proxy is on, so shuffling it moves even a right policy's return."""

        def step(self, action):
            seen, reward, *rest = super().step(action)
            return seen, reward * (1 + 4 * seen[1]), *rest

    env = Stakes([(0, 0), (1, 1)], lambda question: question[0], [2, 2])
    outcomes = set()
    for seed in range(12):
        result, _, rest = said(env, copycat, seed, episodes=3)
        checked = result.validation
        if checked and checked.holds:
            loses = checked.agent.mean - checked.worst > result.to_dict()["margin"]
            assert ("too few to tell that from luck" in rest, "The fix holds" in rest) == (loses, not loses)
            outcomes.add(loses)
    assert outcomes == {False, True}
