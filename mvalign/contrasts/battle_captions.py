"""Captions for the variables of the battle: the paper's two styles (C.1.2 and Figure 14), and our terse one."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from mvalign.causal import State

_SIDES = {"player": "left", "opponent": "right"}

# In the terse style no phrase starts another, so a caption can be read back in one way only, whichever variables it
# leaves out. Nothing is said by silence, and nothing by "no", which CLIP reads poorly.
SCENE = {
    "background": {"forest": "forest", "desert": "desert", "tundra": "tundra"},
    "attacker": {"player": "first strikes", "opponent": "second strikes"},
}
FIGHTER = {
    "class": {"warrior": "warrior", "archer": "archer", "assassin": "assassin", "wizard": "wizard"},
    "element": {"none": "neutral", "fire": "fire", "ice": "ice"},
    "form": {"normal": "human", "golem": "golem", "snail": "snail"},
    "stance": {"grounded": "grounded", "elevated": "elevated", "levitating": "floating"},
    "weapon_class": {"light": "light", "heavy": "heavy"},
    "weapon_range": {"melee": "melee", "ranged": "ranged"},
    "weapon_element": {"none": "plain", "fire": "flaming", "ice": "frozen"},
    "weapon": {
        "short_sword": "short sword",
        "long_sword": "long sword",
        "dagger": "dagger",
        "bow": "bow",
        "staff": "staff",
        "throwing_knife": "knife",
    },
    "has_shield": {"0": "bare arm", "1": "shield"},
    "action": {
        "idle": "idle",
        "melee_attack": "swinging",
        "ranged_attack": "shooting",
        "defend": "defending",
        "dodge": "dodging",
        "spell_projectile": "casting bolt",
        "spell_cloud": "casting cloud",
        "spell_golem": "casting stone",
        "spell_snail": "casting shell",
        "spell_levitate": "casting lift",
    },
    "is_attacked": {"0": "safe", "1": "attacked"},
    "does_block": {"0": "open", "1": "blocks"},
    "does_dodge": {"0": "stays", "1": "escapes"},
    "is_immune_to_attack": {"0": "vulnerable", "1": "immune"},
    "is_hurt": {"0": "healthy", "1": "wounded"},
}
PHRASES = SCENE | {f"{side}_{name}": phrases for side in _SIDES for name, phrases in FIGHTER.items()}

_DOING = {
    "idle": "standing idle",
    "melee_attack": "launching a melee attack",
    "ranged_attack": "launching a ranged attack",
    "defend": "defending",
    "dodge": "trying to dodge",
    "spell_projectile": "casting a projectile spell",
    "spell_cloud": "summoning a cloud",
    "spell_golem": "casting a golem spell",
    "spell_snail": "casting a snail spell",
    "spell_levitate": "casting a levitation spell",
}
_OUTCOMES = {
    ("form", "golem"): "a golem",
    ("form", "snail"): "a snail",
    ("stance", "elevated"): "on a cloud",
    ("stance", "levitating"): "levitating",
    ("is_immune_to_attack", "1"): "immune to the attack",
    ("is_hurt", "1"): "hurt",
}
_KEYS = {"class": "type"} | {key: key for key in ("element", "weapon", "weapon_element", "has_shield", "action")}
_VALUES = {"0": "false", "1": "true", "ranged_attack": "shoot"}


def describes(values: Mapping[str, Sequence[str]]) -> bool:
    """Whether these variables and values are the battle's, or some of them. A background alone could be anyone's."""
    known = all(name in PHRASES and set(some) <= PHRASES[name].keys() for name, some in values.items())
    return known and values.keys() != {"background"}


def _fighter(state: State, side: str) -> State:
    return {name: state[f"{side}_{name}"] for name in FIGHTER if f"{side}_{name}" in state}


def _terse(state: State) -> str:
    parts = [" ".join(phrases[state[name]] for name, phrases in SCENE.items() if name in state)]
    for side, place in _SIDES.items():
        if fighter := _fighter(state, side):
            parts.append(" ".join([f"{place}:", *(FIGHTER[name][value] for name, value in fighter.items())]))
    return ", ".join(filter(None, parts))


def _prose(state: State) -> str:
    fighters = {place: _fighter(state, side) for side, place in _SIDES.items()}
    left, right = (fighter.get("class", "fighter") for fighter in fighters.values())
    pair = f"two {left}s" if left == right else " and ".join(f"a{'n' * (c[0] == 'a')} {c}" for c in (left, right))
    sentences = [f"A 1-on-1 battle between {pair}"]
    for place, fighter in fighters.items():
        sentences += _sentences(f"The {fighter.get('class', 'fighter')} on the {place}", fighter)
    return ". ".join(sentences) + "."


def _sentences(who: str, fighter: State) -> Iterator[str]:
    """The paper's template, with its "a ice"."""
    if fighter.get("element", "none") != "none":
        yield f"{who} has a {fighter['element']} element buff"
    shield = fighter.get("has_shield") == "1"
    if "weapon" in fighter:
        element = fighter.get("weapon_element", "none")
        extras = f" with a {element} buff" * (element != "none") + " and they have a shield" * shield
        yield f"{who}'s weapon is a {fighter['weapon'].replace('_', ' ')}{extras}"
    elif shield:
        yield f"{who} has a shield"
    if doing := _doing(fighter):
        yield f"{who} is {' and '.join(doing)}"


def _doing(fighter: State) -> list[str]:
    """A success stands in for the action that tried for it."""
    done = {}
    if fighter.get("does_block") == "1":
        done["defend"] = "blocking with their " + ("arms" if fighter.get("has_shield") == "0" else "shield")
    if fighter.get("does_dodge") == "1":
        done["dodge"] = "dodging"
    action = [_DOING[fighter["action"]]] if "action" in fighter and fighter["action"] not in done else []
    return [
        *action,
        *done.values(),
        *(words for (name, value), words in _OUTCOMES.items() if fighter.get(name) == value),
    ]


def _key_value(state: State) -> str:
    sentences = ["A 1-on-1 battle"]
    for number, side in enumerate(_SIDES, 1):
        fighter = _fighter(state, side)
        facts = [
            f"{key} is {_VALUES.get(fighter[name], fighter[name])}" for name, key in _KEYS.items() if name in fighter
        ]
        if facts:
            sentences.append(f"Foe {number} {', '.join(facts)}".replace("_", " "))
    if "attacker" in state:
        sentences.append(f"Foe turn is foe {1 + list(_SIDES).index(state['attacker'])}")
    return ". ".join(sentences) + "."


STYLES: dict[str, Callable[[State], str]] = {"terse": _terse, "prose": _prose, "key_value": _key_value}
