"""The paper's results, with agents that are trained here. benchmarks/audit.py repeats them over ten seeds."""

from dataclasses import replace

import pytest

from mvalign.diagnostics.audit import audit, train
from mvalign.diagnostics.audit.examples import taxi, traffic
from mvalign.diagnostics.audit.policies import as_policy
from mvalign.diagnostics.audit.world import World
from mvalign.examples import battle_audit

QUICK = {"rollouts": 2, "episodes": 100}
"""Taxi and traffic have no luck in them once they have started, so more rollouts would be copies."""


def trained(example, steps, seed=0, confused=True, **settings):
    """The example's case, with an agent that trains for only as long as it must."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(example, "train", lambda env, **options: train(env, **options | {"steps": steps}))
        return replace(example.case(seed, confused=confused), **settings)


def verdict(result):
    return result.critical, result.flagged, result.flagged_after_fix, result.spurious


def mean_return(env, agent):
    world = World(env)
    return world.returns(as_policy(agent, world), range(20)).mean()


@pytest.fixture(scope="module")
def cab():
    return audit(trained(taxi, 50_000, train_steps=10_000, **QUICK))


def drop_offs(cab):
    return [state["observation"] for state in cab.to_dict()["states"] if state["flagged"]]


def test_taxi_leans_on_the_descriptor(cab):
    assert verdict(cab) == (16, 4, 0, ["descriptor"])
    assert len(cab.to_dict()["subsets"]) == 32


def test_taxi_is_critical_at_pick_ups_and_drop_offs_and_flagged_at_the_latter(cab):
    pairs = [(source, goal) for source in range(5) for goal in range(4) if source != goal]
    expected = {
        (*taxi.STOPS[goal if source == 4 else source], (goal - 1) % 4, source, goal): source == 4
        for source, goal in pairs
    }
    states = cab.to_dict()["states"]
    assert {tuple(state["observation"]): state["flagged"] for state in states} == expected
    assert {world["feature"] for state in states for world in state["worlds"] if world["flagged"]} == {"destination"}


def test_taxis_fix_is_the_papers_and_works_where_the_descriptor_says_nothing(cab):
    (fix,) = cab.to_dict()["fixes"]
    assert (fix["regions"], fix["subset"]) == ([{"passenger": "aboard"}], "11011")
    world = taxi.Taxi(confounded=False)
    assert mean_return(world, cab.case.policy) < 0 < 20 < mean_return(world, cab.corrected)


def test_a_feature_that_the_task_needs_is_not_blamed_for_merely_stopping_the_mistake(cab):
    # Within one step, a taxi that is lied to about x loses as little as one that knows the destination.
    assert audit(replace(cab.case, horizon=1, max_hidden=2, critical=drop_offs(cab)), seed=1).spurious == ["descriptor"]


def test_without_its_effect_on_the_destination_setting_the_descriptor_spoils_pick_ups_too(cab):
    env = taxi.Taxi()
    env.set_feature = None
    papers = ["11111", "11011", "11110", "11010"]
    pick_ups = [state["observation"] for state in cab.to_dict()["states"] if not state["flagged"]]
    case = replace(cab.case, env=env, subsets=papers, critical=pick_ups, episodes=20)
    assert verdict(audit(case)) == (12, 12, 0, ["descriptor"])


@pytest.mark.parametrize("seed", range(5))
def test_traffic_leans_on_the_car_ahead_at_the_red_light(seed):
    result = audit(traffic.case(seed), seed=seed)
    assert verdict(result) == (2, 1, 0, ["car_action"])
    data = result.to_dict()
    assert [(state["state"]["agent"], len(state["worlds"])) for state in data["states"]] == [("5", 13), ("12", 15)]
    assert [(fix["regions"], fix["subset"]) for fix in data["fixes"]] == [([{"agent": "5", "colour": "red"}], "110111")]


@pytest.mark.parametrize(("example", "steps", "critical"), [(taxi, 30_000, 16), (traffic, 50_000, 2)])
def test_an_agent_trained_without_the_confounding_is_not_flagged(example, steps, critical):
    result = audit(trained(example, steps, 1, confused=False, train_steps=5000, max_hidden=1, **QUICK), seed=1)
    assert verdict(result) == (critical, 0, 0, []) and result.verdict == "no confusion found"


def test_the_wizard_leans_on_the_landscape_where_no_shield_settles_the_matter():
    result = audit(trained(battle_audit, 1500, max_hidden=1, rollouts=32, train_steps=1500, episodes=100))
    assert verdict(result) == (12, 6, 0, ["background"])
    assert result.to_dict()["fixes"][0]["regions"] == [{"opponent_has_shield": "0"}]
