"""The battle's captions, as templates: the paper's two styles (C.1.2 and Figure 14), and our terse one."""

from collections.abc import Mapping

from mvalign.causal.wording import Template, Wording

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
    "form": {"golem": "a golem", "snail": "a snail"},
    "stance": {"elevated": "on a cloud", "levitating": "levitating"},
    "is_immune_to_attack": {"1": "immune to the attack"},
    "is_hurt": {"1": "hurt"},
}
_KEYS = ("class", "element", "weapon", "weapon_element", "has_shield", "action")
_PAPERS_SPELLING = {"class": "type", "0": "false", "1": "true", "ranged_attack": "shoot"}


def _words(variable: str, words: Mapping[str, Template], otherwise: Template = "", **rest: Template) -> Template:
    template = {"variable": variable, "words": dict(words), **rest, "else": otherwise}
    return {key: value for key, value in template.items() if value}


def _parts(*parts: Template, **rest: Template) -> Template:
    return {"parts": list(parts), **rest}


def _terse() -> Template:
    scene = [_words(name, phrases) for name, phrases in SCENE.items()]
    parts = [_parts(*scene, join=" ")]
    for side, place in _SIDES.items():
        fighter = [_words(f"{side}_{name}", phrases) for name, phrases in FIGHTER.items()]
        parts.append(_parts(*fighter, join=" ", before=f"{place}: "))
    return _parts(*parts, join=", ")


def _prose() -> Template:
    pairs = {left: _pair(left) for left in FIGHTER["class"]}
    opening = _parts("A 1-on-1 battle between ", _words("player_class", pairs, _pair("fighter")))
    return _parts(opening, *_sentences("player"), *_sentences("opponent"), join=". ", after=".")


def _pair(left: str) -> Template:
    """Both classes, once the left fighter's is known."""
    pairs = {}
    for right in *FIGHTER["class"], "fighter":
        pairs[right] = f"{_with_article(left)} and {_with_article(right)}"
    pairs[left] = f"two {left}s"
    unknown_class = pairs.pop("fighter")
    return _words("opponent_class", pairs, unknown_class)


def _with_article(noun: str) -> str:
    return f"an {noun}" if noun.startswith("a") else f"a {noun}"


def _sentences(side: str) -> list[Template]:
    """The paper's template, with its "a ice"."""
    who = _parts("The ", _words(f"{side}_class", FIGHTER["class"], "fighter"), f" on the {_SIDES[side]}")
    buff = _words(f"{side}_element", {"fire": " has a fire element buff", "ice": " has a ice element buff"}, before=who)
    weapon = _words(
        f"{side}_weapon",
        {name: name.replace("_", " ") for name in FIGHTER["weapon"]},
        before=_parts(who, "'s weapon is a "),
        after=_parts(
            _words(f"{side}_weapon_element", {"fire": " with a fire buff", "ice": " with a ice buff"}),
            _words(f"{side}_has_shield", {"1": " and they have a shield"}),
        ),
        otherwise=_words(f"{side}_has_shield", {"1": " has a shield"}, before=who),
    )
    return [buff, weapon, _parts(*_doing(side), join=" and ", before=_parts(who, " is "))]


def _doing(side: str) -> list[Template]:
    """A success stands in for the action that tried for it."""
    blocks, dodges = f"{side}_does_block", f"{side}_does_dodge"
    attempts = {
        "defend": _words(blocks, {"1": ""}, _DOING["defend"]),
        "dodge": _words(dodges, {"1": ""}, _DOING["dodge"]),
    }
    blocking = _words(f"{side}_has_shield", {"0": "blocking with their arms"}, "blocking with their shield")
    return [
        _words(f"{side}_action", {**_DOING, **attempts}),
        _words(blocks, {"1": blocking}),
        _words(dodges, {"1": "dodging"}),
        *(_words(f"{side}_{name}", words) for name, words in _OUTCOMES.items()),
    ]


def _key_value() -> Template:
    sentences: list[Template] = ["A 1-on-1 battle"]
    for number, side in enumerate(_SIDES, 1):
        facts = []
        for name in _KEYS:
            values = {value: _as_in_the_paper(value) for value in FIGHTER[name]}
            facts.append(_words(f"{side}_{name}", values, before=f"{_as_in_the_paper(name)} is "))
        sentences.append(_parts(*facts, join=", ", before=f"Foe {number} "))
    turn = _words("attacker", {"player": "Foe turn is foe 1", "opponent": "Foe turn is foe 2"})
    return _parts(*sentences, turn, join=". ", after=".")


def _as_in_the_paper(word: str) -> str:
    return _PAPERS_SPELLING.get(word, word).replace("_", " ")


WORDING: Wording = {"terse": _terse(), "prose": _prose(), "key_value": _key_value()}
