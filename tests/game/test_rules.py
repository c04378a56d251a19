import numpy as np
import pytest

from mvalign.causal import counterfactuals, distribution, probability
from mvalign.game.rules import BATTLE, FIGHTERS, SPELLS
from mvalign.game.statements import statements

BOTH_WAYS = [*statements(*FIGHTERS), *statements(*FIGHTERS[::-1])]
NOISE = BATTLE.noise(150_000, 1)
WORLDS = BATTLE.solve(NOISE)


def chance(name, values, **do):
    joint = distribution(BATTLE, [name], do)
    return sum(joint[BATTLE[name].codes[value]] for value in values.split("|"))


@pytest.mark.parametrize("statement", BOTH_WAYS, ids=lambda s: f"{s.name}-{next(iter(s.do))}")
def test_a_statement_holds_exactly_and_on_sampled_worlds(statement):
    exact, met = probability(BATTLE, statement), BATTLE.occurs(statement.given, WORLDS)
    outcomes = BATTLE.occurs(statement.then, BATTLE.solve(NOISE[met][:3000], statement.do))
    assert len(outcomes) > 200
    assert statement.allows(exact)
    assert statement.allows(outcomes.mean())
    assert outcomes.mean() == pytest.approx(exact, abs=1e-9 + 5 * np.sqrt(abs(exact * (1 - exact)) / len(outcomes)))


ATTACK = {"attacker": "player", "player_action": "spell_projectile"}
GUARD = {"opponent_has_shield": 1, "opponent_action": "defend"}
OPEN = {"opponent_does_block": 0, "opponent_does_dodge": 0}
MAY = "may"

# The level-2 definitions of E.1.1, E.2.1, E.3.1, E.4.1, E.5.1 and E.5.5 to E.5.8, in that order.
LEVEL_2 = [
    ({"player_weapon_class": "light"}, "player_has_shield", "1", MAY),
    ({"player_weapon_class": "heavy"}, "player_has_shield", "1", 0),
    ({"shield": 1}, "opponent_does_block", "1", MAY),
    ({"shield": 0}, "opponent_does_block", "1", 0),
    ({"opponent_does_block": 1}, "opponent_is_hurt", "1", 0),
    ({"opponent_does_block": 0}, "opponent_is_hurt", "1", MAY),
    ({"player_element": "fire"}, "player_weapon_element", "fire", MAY),
    ({"player_element": "fire"}, "player_weapon_element", "ice", 0),
    ({"player_element": "ice"}, "player_weapon_element", "ice", MAY),
    ({"player_element": "ice"}, "player_weapon_element", "fire", 0),
    *[({"player_element": "none"}, "player_weapon_element", kind, MAY) for kind in ("none", "fire", "ice")],
    ({**ATTACK, "player_weapon_element": "ice", "opponent_element": "ice"}, "opponent_is_hurt", "1", 0),
    ({**ATTACK, "player_weapon_element": "ice", "opponent_element": "fire"}, "opponent_is_hurt", "1", MAY),
    *[({"player_weapon": kind}, "player_weapon_range", "melee", 1) for kind in ("short_sword", "long_sword", "dagger")],
    *[({"player_weapon": kind}, "player_weapon_range", "ranged", 1) for kind in ("bow", "staff", "throwing_knife")],
    ({"player_weapon_range": "melee"}, "player_action", "ranged_attack", 0),
    ({"player_weapon_range": "ranged"}, "player_action", "melee_attack", 0),
    ({"player_class": "wizard"}, "player_weapon", "staff", MAY),
    *[({"player_class": kind}, "player_weapon", "staff", 0) for kind in ("warrior", "archer", "assassin")],
    *[({"player_weapon": "staff"}, "player_action", spell, MAY) for spell in SPELLS],
    ({"player_weapon": "bow"}, "player_action", "|".join(SPELLS), 0),
    (ATTACK, "opponent_is_attacked", "1", 1),
    ({"player_action": "idle"}, "opponent_is_attacked", "1", 0),
    ({**ATTACK, **OPEN, "opponent_element": "none"}, "opponent_is_hurt", "1", 1),
    ({**ATTACK, "opponent_action": "spell_cloud"}, "opponent_stance", "elevated", 1),
    ({**ATTACK, "opponent_action": "idle"}, "opponent_stance", "grounded", 1),
    ({**ATTACK, "opponent_stance": "elevated"}, "opponent_is_hurt", "1", 0),
    ({**ATTACK, "opponent_stance": "grounded"}, "opponent_is_hurt", "1", MAY),
    ({"attacker": "player", "player_action": "spell_golem"}, "player_form", "golem", 1),
    (ATTACK, "player_form", "normal", 1),
    ({**GUARD, "player_action": "spell_golem"}, "opponent_is_hurt", "1", 1),
    ({**GUARD, **ATTACK}, "opponent_does_block", "1", 1),
    ({"player_action": "spell_snail"}, "opponent_form", "snail", 1),
    (ATTACK, "opponent_form", "normal", 1),
    ({**GUARD, **ATTACK, "opponent_form": "snail"}, "opponent_does_block", "1", 0),
    ({"player_action": "spell_levitate"}, "opponent_stance", "levitating", 1),
    ({**GUARD, **ATTACK, "opponent_stance": "levitating"}, "opponent_does_block", "1", 0),
]


@pytest.mark.parametrize(("do", "name", "values", "expected"), LEVEL_2)
def test_a_level_2_definition_holds_exactly_and_on_sampled_worlds(do, name, values, expected):
    sampled = BATTLE.occurs({name: values.split("|")}, BATTLE.solve(NOISE[:1000], do)).mean()
    for found in chance(name, values, **do), sampled:
        assert 0 < found < 1 if expected == MAY else found == pytest.approx(expected, abs=1e-12)


def test_only_the_attacker_attacks():
    for attacker, defender in FIGHTERS, FIGHTERS[::-1]:
        assert chance(f"{attacker}_is_attacked", "1", attacker=attacker) == 0
        assert chance(f"{defender}_is_attacked", "1", attacker=attacker) > 0.8


def test_a_shield_brings_a_block_that_takes_the_wound_away():
    given = {"opponent_weapon": ("dagger",), "opponent_has_shield": ("0",), "opponent_action": ("idle",)}
    given |= {"player_action": ("melee_attack",), "opponent_is_hurt": ("1",)}
    factual = BATTLE.decode(BATTLE.solve(BATTLE.noise(1, 0, given))[0])
    best = next(counterfactuals(BATTLE, factual, {"shield": True}))
    assert (best.state["opponent_does_block"], best.state["opponent_is_hurt"]) == ("1", "0")
    assert best.probability == pytest.approx(0.55 / 0.8)


@pytest.mark.parametrize("do", [{"opponent_has_shield": "1"}, {"player_class": "wizard", "opponent_element": "ice"}])
def test_pgmpy_agrees_on_interventional_queries(do):
    from pgmpy.factors.discrete import TabularCPD
    from pgmpy.inference import VariableElimination
    from pgmpy.models import DiscreteBayesianNetwork

    network = DiscreteBayesianNetwork([(p, v.name) for v in BATTLE.variables.values() for p in v.parents])
    network.add_nodes_from(BATTLE.names)
    for v in BATTLE.variables.values():
        states = {name: list(BATTLE[name].values) for name in (v.name, *v.parents)}
        table = v.table.reshape(-1, len(v.values)).T
        network.add_cpds(TabularCPD(v.name, len(v.values), table, list(v.parents), v.table.shape[:-1], states))
    oracle = VariableElimination(network.do(list(do)))
    for name in "opponent_is_hurt", "opponent_does_block", "player_action", "opponent_form":
        expected = oracle.query([name], evidence=do, show_progress=False).values
        assert distribution(BATTLE, [name], do) == pytest.approx(expected, abs=1e-9)
