"""The rules of a turn, as a causal model. They know nothing of pixels.

A fighter's rule names its parents by its arguments: the fighter's own variables, `foe_` for the other fighter's, and
`on_turn` for whether the fighter is the attacker. The order of a variable's values couples parallel worlds (see
`Variable`), so rows that should answer alike keep their intervals aligned.
"""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from mvalign.causal import CausalModel, Variable
from mvalign.causal.mechanisms import BOOLEAN, Rule, tabulate
from mvalign.game.statements import statements
from mvalign.game.wording import WORDING

Chances = Mapping[str, float]

FIGHTERS = ("player", "opponent")
BACKGROUNDS = ("forest", "desert", "tundra")
ELEMENTS = ("none", "fire", "ice")
SPELLS = ("spell_projectile", "spell_cloud", "spell_golem", "spell_snail", "spell_levitate")
WEAPON_ATTACKS = ("melee_attack", "ranged_attack", "spell_projectile")

_RULES: dict[str, tuple[Rule, tuple[str, ...], Mapping[str, str]]] = {}


def mechanism(*values: str, **aliases: str) -> Callable[[Rule], Rule]:
    """Give both fighters a variable with these values (Boolean without any), and with other names for them."""

    def register(rule: Rule) -> Rule:
        _RULES[rule.__name__.rstrip("_")] = rule, values or BOOLEAN, aliases
        return rule

    return register


@mechanism("warrior", "archer", "assassin", "wizard")
def class_() -> Chances:
    return {"warrior": 0.3, "archer": 0.2, "assassin": 0.2, "wizard": 0.3}


@mechanism(*ELEMENTS)
def element() -> Chances:
    return {"none": 0.4, "fire": 0.3, "ice": 0.3}


@mechanism(
    *("short_sword", "long_sword", "dagger", "bow", "staff", "throwing_knife"),
    light_sword="short_sword",
    heavy_sword="long_sword",
)
def weapon(class_: str) -> Chances:
    return {
        "warrior": {"short_sword": 0.6, "long_sword": 0.4},
        "archer": {"dagger": 0.2, "bow": 0.8},
        "assassin": {"short_sword": 0.15, "dagger": 0.4, "throwing_knife": 0.45},
        "wizard": {"dagger": 0.1, "staff": 0.9},
    }[class_]


@mechanism("light", "heavy", small="light", large="heavy", one_handed="light", two_handed="heavy")
def weapon_class(weapon: str) -> str:
    return "heavy" if weapon in ("long_sword", "bow", "staff") else "light"


@mechanism("melee", "ranged")
def weapon_range(weapon: str) -> str:
    return "ranged" if weapon in ("bow", "staff", "throwing_knife") else "melee"


@mechanism(*ELEMENTS)
def weapon_element(element: str) -> Chances:
    # E.2.4: the noise behind a fire fighter's fire weapon must be able to give every other permitted weapon.
    return {
        "none": {"none": 0.6, "fire": 0.2, "ice": 0.2},
        "fire": {"none": 0.3, "fire": 0.7},
        "ice": {"none": 0.4, "ice": 0.6},
    }[element]


@mechanism()
def has_shield(weapon_class: str) -> float:
    return 0.65 if weapon_class == "light" else 0.0


@mechanism(
    *("idle", "melee_attack", "ranged_attack", "defend", "dodge", *SPELLS),
    block="defend",
    shoot="ranged_attack",
    projectile_spell="spell_projectile",
    magic_projectile_attack="spell_projectile",
    cloud_platform="spell_cloud",
    self_transform="spell_golem",
    opponent_transform="spell_snail",
    levitation="spell_levitate",
)
def action(on_turn: bool, weapon: str, weapon_range: str, has_shield: bool) -> Chances:
    if on_turn:
        attack = f"{weapon_range}_attack"
        spells = {"spell_projectile": 0.27, "spell_golem": 0.18, "spell_snail": 0.18, "spell_levitate": 0.17}
        return {"idle": 0.1, attack: 0.1, **spells} if weapon == "staff" else {"idle": 0.1, attack: 0.9}
    if weapon == "staff":
        return {"dodge": 0.15, "spell_cloud": 0.35} | ({"idle": 0.15, "defend": 0.35} if has_shield else {"idle": 0.5})
    return {"dodge": 0.2} | ({"idle": 0.25, "defend": 0.55} if has_shield else {"idle": 0.8})


@mechanism("normal", "golem", "snail", transformed="snail")
def form(action: str, foe_action: str) -> str:
    return "snail" if foe_action == "spell_snail" else "golem" if action == "spell_golem" else "normal"


@mechanism("grounded", "elevated", "levitating")
def stance(action: str, foe_action: str) -> str:
    return "levitating" if foe_action == "spell_levitate" else "elevated" if action == "spell_cloud" else "grounded"


@mechanism()
def is_attacked(foe_action: str) -> bool:
    return foe_action in (*WEAPON_ATTACKS, "spell_golem", "spell_snail")


@mechanism()
def does_block(action: str, has_shield: bool, form: str, stance: str, foe_form: str, is_attacked: bool) -> bool:
    disarmed = form == "snail" or stance == "levitating"
    return is_attacked and action == "defend" and has_shield and not disarmed and foe_form != "golem"


@mechanism()
def does_dodge(action: str, stance: str, is_attacked: bool) -> float:
    if not is_attacked:
        return 0.0
    return 1.0 if stance == "elevated" else 0.75 if action == "dodge" and stance == "grounded" else 0.0


@mechanism()
def is_immune_to_attack(element: str, foe_weapon_element: str, foe_action: str, foe_form: str) -> bool:
    return element == foe_weapon_element != "none" and foe_action in WEAPON_ATTACKS and foe_form != "golem"


@mechanism()
def is_hurt(is_attacked: bool, does_block: bool, does_dodge: bool, is_immune_to_attack: bool) -> bool:
    return is_attacked and not (does_block or does_dodge or is_immune_to_attack)


def _variable(fighter: str, foe: str, name: str) -> Variable:
    rule, values, aliases = _RULES[name]
    parents: dict[str, tuple[str, ...]] = {}
    for argument in inspect.signature(rule).parameters:
        if argument == "on_turn":
            parents["attacker"] = BOOLEAN
        else:
            parent = argument.removeprefix("foe_").rstrip("_")
            parents[f"{foe if argument.startswith('foe_') else fighter}_{parent}"] = _RULES[parent][1]
    variable = tabulate(f"{fighter}_{name}", values, parents, rule, aliases)
    if "attacker" in parents and fighter == FIGHTERS[0]:  # The attacker's first value is this fighter: true, not false.
        return replace(variable, table=np.flip(variable.table, list(parents).index("attacker")))
    return variable


def _aliases() -> dict[str, str]:
    synonyms = {"character": "class", "type": "class", "shield": "has_shield", "incoming_attack": "is_attacked"}
    synonyms |= {"blocks": "does_block", "dodges": "does_dodge", "is_immune": "is_immune_to_attack"}
    aliases = {
        f"{fighter}_{synonym}": f"{fighter}_{name}" for fighter in FIGHTERS for synonym, name in synonyms.items()
    }
    return {"shield": "opponent_has_shield", "turn": "attacker", **aliases}


BATTLE = CausalModel(
    [
        Variable("background", BACKGROUNDS, (), np.full(len(BACKGROUNDS), 1 / len(BACKGROUNDS))),
        Variable("attacker", FIGHTERS, (), np.array([0.75, 0.25])),
        *(_variable(fighter, foe, name) for fighter, foe in (FIGHTERS, FIGHTERS[::-1]) for name in _RULES),
    ],
    _aliases(),
    statements(*FIGHTERS),
    WORDING,
)
