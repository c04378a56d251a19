import gzip
import importlib.util
import itertools
import json
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers

from mvalign import InputError
from mvalign.causal import CausalModel, Variable
from mvalign.contrasts.captions import STYLES, caption
from mvalign.contrasts.folder import ContrastFolder
from mvalign.game.rules import BATTLE
from mvalign.game.wording import FIGHTER, SCENE

LIMIT, MARKERS = 77, 2
WARRIOR = {"class": "warrior", "weapon": "short_sword", "weapon_class": "light", "weapon_range": "melee"}
PLAYER = WARRIOR | {"element": "ice", "weapon_element": "ice", "has_shield": "0", "action": "melee_attack"}
OPPONENT = WARRIOR | {"element": "none", "weapon_element": "fire", "has_shield": "1", "action": "defend"}

PHRASES = SCENE | {f"{side}_{name}": words for side in ("player", "opponent") for name, words in FIGHTER.items()}


def battle(player, opponent):
    sides = {"player": player, "opponent": opponent}
    named = {f"{side}_{name}": value for side, fighter in sides.items() for name, value in fighter.items()}
    return {"background": "forest", "attacker": "player"} | named


BLOCKING = battle(PLAYER, OPPONENT | {"does_block": "1", "is_hurt": "0"})
HURT = battle(PLAYER, OPPONENT | {"does_block": "0", "is_hurt": "1"})
states = st.fixed_dictionaries({}, optional={name: st.sampled_from(BATTLE[name].values) for name in BATTLE.names})


@pytest.fixture(scope="module")
def tokens():
    """CLIP's tokenizer for ASCII text, from the merges that open_clip ships. Importing open_clip takes many seconds."""
    folder = Path(importlib.util.find_spec("open_clip").origin).parent
    lines = gzip.decompress((folder / "bpe_simple_vocab_16e6.txt.gz").read_bytes()).decode().split("\n")
    merges = [tuple(line.split()) for line in lines[1:48895]]
    letters = sorted(pre_tokenizers.ByteLevel.alphabet())
    pieces = [*letters, *(f"{letter}</w>" for letter in letters), *map("".join, merges)]
    assert len(pieces) + MARKERS == 49_408
    tokenizer = Tokenizer(models.BPE(dict(zip(pieces, itertools.count())), merges, end_of_word_suffix="</w>"))
    tokenizer.normalizer = normalizers.Lowercase()
    words = Regex(r"'s|'t|'re|'ve|'m|'ll|'d|\p{L}+|\p{N}|[^\s\p{L}\p{N}]+")
    tokenizer.pre_tokenizer = pre_tokenizers.Split(words, "removed", invert=True)
    return lambda text: tuple(tokenizer.encode(text).tokens)


def test_the_phrases_cover_the_battle_exactly():
    assert {name: set(phrases) for name, phrases in PHRASES.items()} == {n: set(BATTLE[n].values) for n in BATTLE.names}


def test_the_longest_terse_caption_fits(tokens):
    """Words are tokenized one by one, so the longest phrase of each variable makes the longest caption."""
    longest = {name: max(phrases, key=lambda v: len(tokens(phrases[v]))) for name, phrases in PHRASES.items()}
    assert len(longest) == 32
    assert len(tokens(caption(longest))) + MARKERS == 51 <= LIMIT


def test_no_terse_phrase_starts_another(tokens):
    """So the tokens can be read back in one way only: distinct states, whole or partial, have distinct captions."""
    phrases = [phrase for part in (SCENE, FIGHTER) for values in part.values() for phrase in values.values()]
    for one, other in itertools.permutations(map(tokens, [*phrases, "left:", "right:", ","]), 2):
        assert other[: len(one)] != one


@given(states)
def test_a_terse_caption_can_be_read_back(state):
    found = {}
    for part in caption(state, "terse", BATTLE).split(", "):
        place, _, text = part.rpartition(": ")
        prefix = {"": "", "left": "player_", "right": "opponent_"}[place]
        for name, phrases in (FIGHTER if place else SCENE).items():
            for value, phrase in phrases.items():
                if re.match(rf"{phrase}\b", text):
                    found[prefix + name], text = value, text.removeprefix(phrase).lstrip()
        assert not text
    assert found == state


def test_the_papers_prose_is_cut_before_the_outcome(tokens):
    assert caption(BLOCKING, "prose") == (
        "A 1-on-1 battle between two warriors. The warrior on the left has a ice element buff. The warrior on the "
        "left's weapon is a short sword with a ice buff. The warrior on the left is launching a melee attack. The "
        "warrior on the right's weapon is a short sword with a fire buff and they have a shield. The warrior on the "
        "right is blocking with their shield."
    )
    blocking, hurt = (tokens(caption(state, "prose")) for state in (BLOCKING, HURT))
    assert len(blocking) + MARKERS == 83
    assert blocking != hurt
    assert blocking[: LIMIT - MARKERS] == hurt[: LIMIT - MARKERS]


def test_the_papers_key_values_fit_and_leave_the_outcome_out(tokens):
    common = {"element": "fire", "weapon_element": "none", "has_shield": "0"}
    archer = common | {"class": "archer", "weapon": "bow", "action": "ranged_attack"}
    text = caption(battle(archer, common | {"class": "warrior", "weapon": "long_sword", "action": "idle"}), "key_value")
    assert text == (
        "A 1-on-1 battle. Foe 1 type is archer, element is fire, weapon is bow, weapon element is none, has shield is "
        "false, action is shoot. Foe 2 type is warrior, element is fire, weapon is long sword, weapon element is none, "
        "has shield is false, action is idle. Foe turn is foe 1."
    )
    assert len(tokens(text)) + MARKERS == 73
    assert caption(BLOCKING, "key_value") == caption(HURT, "key_value")


@given(states, st.sampled_from(STYLES))
def test_a_withheld_variable_goes_unmentioned_and_order_does_not_count(state, style):
    state = {name: value for name, value in state.items() if not name.endswith("is_hurt")}
    text = caption(state, style, BATTLE)
    assert not re.search("hurt|wounded|healthy|_", text)
    assert text == caption(dict(reversed(state.items())), style, BATTLE)


def test_other_variables_have_a_generic_form():
    values = {"helmet": ("none", "gold_plate"), "has_cape": ("0", "1"), "shield": ("0", "1"), "rank": ("0", "1", "2")}
    model = CausalModel(Variable(name, some, (), np.full(len(some), 1 / len(some))) for name, some in values.items())
    state = {"helmet": "gold_plate", "has_cape": "0", "shield": "1", "rank": "1"}
    assert [caption(state, style, model) for style in STYLES] == [
        "has no cape, helmet gold plate, rank 1, shield",
        "A picture. It has no cape. The helmet is gold plate. The rank is 1. It shows shield.",
        "Has cape is false, helmet is gold plate, rank is 1, shield is true.",
    ]
    every = [dict(zip(values, chosen, strict=True)) for chosen in itertools.product(*values.values())]
    for style in STYLES:
        assert len({caption(state, style, model) for state in every}) == len(every)
    assert caption({"background": "forest"}) == "background forest"


def test_a_misspelt_style_names_the_nearest():
    with pytest.raises(InputError, match="key_value"):
        caption({}, "keyvalue")


RAIN = {"name": "weather", "values": ["sun", "rain"], "table": [[0.7, 0.3]]}
WET = {"name": "is_wet", "values": [0, 1], "table": [[0.5, 0.5]]}


def worded(path, wording):
    (path / "causal.json").write_text(json.dumps({"variables": [RAIN, WET], "wording": wording}))
    return CausalModel.load(path / "causal.json")


def test_a_users_wording_is_text_and_travels_with_the_model(tmp_path):
    weather = {"variable": "weather", "words": {"sun": "", "rain": "{weather} %s"}, "before": "in ", "else": "anywhere"}
    wet = {"variable": "is_wet", "words": {"1": "soaked"}}
    worded(tmp_path, {"terse": {"parts": [wet, weather], "join": ", ", "after": "!", "else": "fine"}}).save(
        tmp_path / "again.json"
    )
    model = CausalModel.load(tmp_path / "again.json").do({"weather": "rain"})
    assert caption({"weather": "rain", "is_wet": "1"}, "terse", model) == "soaked, in {weather} %s!"
    assert caption({"is_wet": "0"}, "terse", model) == "anywhere!"
    assert caption({"weather": "sun"}, "terse", model) == "fine"
    assert caption({"weather": "sun"}, "prose", model) == "A picture. The weather is sun."
    assert caption({"weather": "sun", "hat": "red"}, "terse", model) == "hat red, weather sun"


@pytest.mark.parametrize(
    ("wording", "hint"),
    [
        ({"trese": "x"}, "Did you mean terse"),
        ({"terse": {"parts": [{"variable": "wether", "words": {}}]}}, "Did you mean weather"),
        ({"terse": {"parts": [], "else": {"variable": "weather", "words": {"rian": "x"}}}}, "Did you mean rain"),
        ({"terse": {"parts": ["x"], "jion": " "}}, "wording.terse.jion"),
        ({"terse": {"parts": [{"variable": "weather"}]}}, 'wording.terse.parts.0.*"words"'),
        ({"terse": {"variable": "weather", "words": {"sun": None}}}, "words.sun.*text in quotation marks"),
        ({"terse": ["x"]}, "text in quotation marks"),
    ],
)
def test_a_wrong_wording_is_refused_by_name(tmp_path, wording, hint):
    with pytest.raises(InputError, match=rf"causal\.json.*{hint}"):
        worded(tmp_path, wording)


def test_a_folders_wording_is_used_and_is_part_of_its_fingerprint(toy):
    plain = ContrastFolder.open(toy.path)
    wording = {"terse": {"variable": "shield", "words": {"0": "unarmed", "1": "armed"}}}
    CausalModel(plain.causal.variables.values(), wording=wording).save(toy.path / "causal.json")
    folder = ContrastFolder.open(toy.path)
    assert caption(folder.states(0)[0], causal=folder.causal) == "unarmed"
    assert folder.fingerprint != plain.fingerprint
    wider = ContrastFolder.open(toy.add("mood", lambda *_: "calm").path)
    assert caption(wider.states(0)[0], causal=wider.causal) == "hat none, mood calm, no shield"


def test_the_longest_key_values_lose_only_their_full_stop(tokens):
    def length(state):
        return len(tokens(caption(state, "key_value")))

    longest = dict(BLOCKING)
    for name in BLOCKING:
        longest = max((longest | {name: value} for value in BATTLE[name].values), key=length)
    assert length(longest) + MARKERS == LIMIT + 1
    assert tokens(caption(longest, "key_value"))[-1:] == tokens(".")
