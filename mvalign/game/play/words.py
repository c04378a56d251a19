"""The battle in plain words."""

from collections.abc import Mapping

from mvalign.game.battle import Battle

ACTION_LABELS = {
    "idle": "Wait",
    "melee_attack": "Strike",
    "ranged_attack": "Shoot",
    "defend": "Raise the shield",
    "dodge": "Dodge",
    "spell_projectile": "Cast a projectile",
    "spell_cloud": "Ride a cloud",
    "spell_golem": "Become a golem",
    "spell_snail": "Cast the snail hex",
    "spell_levitate": "Cast levitation",
}
_SUBJECTS = {"player": ("You", "were"), "opponent": ("The opponent", "was")}


def describe(state: Mapping[str, str], side: str) -> str:
    """Such as "fire warrior, ice short sword, shield"."""
    parts = [
        f"{state[f'{side}_{element}']} {state[f'{side}_{thing}']}".removeprefix("none ").replace("_", " ")
        for element, thing in (("element", "class"), ("weapon_element", "weapon"))
    ]
    return ", ".join(parts + ["shield"] * (state[f"{side}_has_shield"] == "1"))


def outcome(state: Mapping[str, str]) -> str:
    """What a turn came to."""
    sentences = []
    for side, (subject, was) in _SUBJECTS.items():
        facts = {
            ("form", "snail"): "became a snail",
            ("stance", "levitating"): f"{was} lifted and disarmed",
            ("does_block", "1"): "blocked",
            ("does_dodge", "1"): "dodged",
            ("is_immune_to_attack", "1"): f"{was} immune",
            ("is_hurt", "1"): f"{was} hurt",
        }
        if found := [words for (name, value), words in facts.items() if state[f"{side}_{name}"] == value]:
            sentences.append(f"{subject} {' and '.join(found)}.")
    return " ".join(sentences) or "Nothing happened."


def verdict(battle: Battle) -> str:
    player, opponent = (health > 0 for health in battle.health)
    return "A draw." if player == opponent else "You win!" if player else "You lose."


def question(variable: str, value: str) -> str:
    """The what-if that sets a fighter's shield, element or weapon."""
    side, name = variable.split("_", 1)
    things = {
        "has_shield": "a shield" if value == "1" else "no shield",
        "element": "no element" if value == "none" else f"the {value} element",
        "weapon": f"a {value.replace('_', ' ')}",
    }
    return f"What if {_SUBJECTS[side][0].lower()} had had {things[name]}?"
