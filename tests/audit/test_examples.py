"""The paper's results, with agents that are trained here. benchmarks/audit.py repeats them over ten seeds."""

from dataclasses import replace

import pytest

from mvalign.diagnostics.audit import audit
from mvalign.diagnostics.audit.critical import Experience
from mvalign.diagnostics.audit.examples import taxi, traffic
from mvalign.diagnostics.audit.policies import as_policy
from mvalign.diagnostics.audit.world import World
from mvalign.examples import battle_audit


def verdict(result):
    return result.critical, result.flagged, result.flagged_after_fix, result.spurious


def mean_return(env, agent):
    world = World(env)
    return Experience(world, as_policy(agent, world), range(50)).returns.mean()


@pytest.fixture(scope="module")
def cab():
    return audit(taxi.case(0))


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
    assert audit(replace(cab.case, horizon=1, max_hidden=2, rollouts=2), seed=1).spurious == ["descriptor"]


def test_without_its_effect_on_the_destination_setting_the_descriptor_spoils_pick_ups_too(cab):
    env = taxi.Taxi()
    env.set_feature = None
    papers = ["11111", "11011", "11110", "11010"]
    assert verdict(audit(replace(cab.case, env=env, subsets=papers, rollouts=2))) == (16, 16, 0, ["descriptor"])


@pytest.mark.parametrize("seed", range(5))
def test_traffic_leans_on_the_car_ahead_at_the_red_light(seed):
    result = audit(traffic.case(seed), seed=seed)
    assert verdict(result) == (2, 1, 0, ["car_action"])
    data = result.to_dict()
    assert [(state["state"]["agent"], len(state["worlds"])) for state in data["states"]] == [("5", 13), ("12", 15)]
    assert [(fix["regions"], fix["subset"]) for fix in data["fixes"]] == [([{"agent": "5", "colour": "red"}], "110111")]


@pytest.mark.parametrize(("example", "critical"), [(taxi, 16), (traffic, 2)])
def test_an_agent_trained_without_the_confounding_is_not_flagged(example, critical):
    assert verdict(audit(example.case(1, confused=False), seed=1)) == (critical, 0, 0, [])


def test_the_wizard_leans_on_the_landscape_where_no_shield_settles_the_matter():
    result = audit(replace(battle_audit.case(0), max_hidden=1, rollouts=32))
    assert verdict(result) == (12, 6, 0, ["background"])
    assert result.to_dict()["fixes"][0]["regions"] == [{"opponent_has_shield": "0"}]
