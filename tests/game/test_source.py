import pickle
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mvalign import InputError
from mvalign.causal import Statement, probability
from mvalign.causal.statements import occurs
from mvalign.game import BATTLE, GameContrasts, render
from mvalign.game.referee import settle
from mvalign.game.source import MAX_COUNT, STREAMS


@given(st.integers(0, 2**32), st.lists(st.sampled_from(BATTLE.names), max_size=4))
def test_the_referee_agrees_with_the_causal_model(seed, names):
    do = {name: BATTLE[name].values[seed % len(BATTLE[name].values)] for name in names}
    noise = BATTLE.noise(20, seed)
    assert [settle(row, do) for row in noise] == [BATTLE.decode(codes) for codes in BATTLE.solve(noise, do)]


def test_a_contrast_depends_on_stream_seed_and_index_alone():
    huge, small = GameContrasts(10**12, 3), pickle.loads(pickle.dumps(GameContrasts(10, 3, size=512, worlds=4)))
    for ours, theirs in zip(huge[7].worlds, small[7].worlds, strict=False):
        assert ours.state == theirs.state
        assert (ours.picture.repeat(8, 0).repeat(8, 1) == theirs.picture).all()
        assert (ours.picture == render(ours.state, huge.scene_seed(7))).all()
    assert len(small[7].worlds) == 4
    assert huge[-1].id == "public-3-999999999999"
    assert len(list(small)) == 10


def test_streams_and_seeds_share_no_scene():
    sources = [GameContrasts(MAX_COUNT, seed, stream=stream) for seed in (0, 1, 2**64 - 1) for stream in STREAMS]
    seeds = [source.scene_seed(index) for source in sources for index in (0, 1, 2, 3, 4, -1)]
    assert len(set(seeds)) == len(seeds)


def test_default_contrasts_set_any_variable_and_effects_follow():
    source, sizes, names = GameContrasts(2000), Counter(), Counter()
    for (factual, nothing), (other, do) in map(source.settings, range(len(source))):
        changed = {name for name in factual if factual[name] != other[name]}
        assert not nothing
        assert set(do) <= changed <= set(do) | BATTLE.descendants(do)
        assert all(BATTLE.allows(name, other) for name in changed - set(do))
        sizes[len(do)] += 1
        names.update(do.keys())
    assert sizes.keys() == {1, 2}
    assert 240 < sizes[2] < 360
    assert len(names) == len(BATTLE.names)
    assert min(names.values()) > 40


def test_changes_sets_up_to_that_many():
    source = GameContrasts(100, changes=4)
    assert {len(source.settings(index)[1].do) for index in range(100)} == {1, 2, 3, 4}


@pytest.mark.parametrize("mechanic", BATTLE.mechanics)
def test_a_mechanics_contrasts_bear_its_statements_out(mechanic):
    source, drawn = GameContrasts(60, mechanic=mechanic), set()
    for index in range(len(source)):
        (factual, _), (other, do) = source.settings(index)
        statement = source.statement(index)
        drawn.add(statement.name)
        assert occurs(statement.given, factual)
        assert do == statement.do
        assert statement.claim == "possibly" or occurs(statement.then, other) == (statement.claim == "always")
    assert drawn == {statement.name for statement in BATTLE.statements if statement.mechanic == mechanic}


@pytest.mark.parametrize(("level", "do"), [(1, {}), (2, {"opponent_has_shield": "1"})])
def test_lone_worlds_follow_the_observational_and_interventional_laws(level, do):
    source = GameContrasts(4000, level=level, do=do)
    worlds = [only for (only,) in map(source.settings, range(len(source)))]
    assert all(world.do == do for world in worlds)
    for name, value in ("opponent_does_block", "1"), ("opponent_weapon_class", "heavy"):
        exact = probability(BATTLE, Statement("", "", "", {}, do, {name: (value,)}, "possibly"))
        assert np.mean([world.state[name] == value for world in worlds]) == pytest.approx(exact, abs=0.025)


def test_setting_a_variable_always_has_something_to_change():
    source = GameContrasts(50, do={"shield": True})
    assert {tuple(w.state["opponent_has_shield"] for w in source.settings(i)) for i in range(50)} == {("0", "1")}


def test_the_fingerprint_tells_sources_apart():
    options = [{}, {"seed": 1}, {"size": 128}, {"stream": "training"}, {"changes": 3}, {"impact": "constant"}]
    prints = [GameContrasts(2, **option).fingerprint for option in options]
    assert len(set(prints)) == len(options)
    assert prints[0] == GameContrasts(2).fingerprint


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seed": -1}, "seed"),
        ({"seed": 0.5}, "whole number"),
        ({"size": 10**6}, "size"),
        ({"level": 4}, "level"),
        ({"mechanic": "sheild"}, "shield"),
        ({"stream": "train"}, "training"),
        ({"impact": "pomo"}, "poma"),
        ({"do": {"shield": 1}, "level": 1}, "only observes"),
        ({"do": {"shield": 1}, "mechanic": "shield"}, "not both"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(InputError, match=message):
        GameContrasts(1, **options)
