import hashlib
from random import Random

import numpy as np
import pygame
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mvalign import InputError
from mvalign.game import BATTLE, GameContrasts, Turn, render, shows
from mvalign.game.art import gear
from mvalign.game.art.sprite import CLEAR, colour_table, dyed
from mvalign.game.entities import Layer
from mvalign.game.referee import settle
from mvalign.game.scene import SIZE, backdrop, scene_of

seeds = st.integers(0, 2**40)


def any_state(seed):
    """Every variable at random, whatever the rules say."""
    dice = Random(seed)
    return {name: v.values[int(dice.random() * len(v.values))] for name, v in BATTLE.variables.items()}


def world(seed, **do):
    return settle(BATTLE.noise(1, seed)[0], do)


def covered(drawables):
    """(64, 64): where these sprites paint."""
    mask = np.zeros((3 * SIZE, 3 * SIZE), bool)
    for drawable in drawables:
        art = drawable.art if drawable.facing > 0 else drawable.art.mirrored()
        rows, columns = np.nonzero(art.letters != CLEAR)
        mask[SIZE + drawable.y - art.y + rows, SIZE + drawable.x - art.x + columns] = True
    return mask[SIZE:-SIZE, SIZE:-SIZE]


def test_impact_frames_are_the_ones_that_the_shipped_model_learned():
    """If this fails, undo the change to the drawing, or retrain the shipped model and pin the new frames."""
    digest = hashlib.sha256()
    for seed in range(1500):
        digest.update(render(any_state(seed), seed).tobytes())
    assert digest.hexdigest()[:16] == "8d527e70c1f581e8"


@settings(max_examples=300)
@given(seeds, st.sampled_from([name for name in BATTLE.names if name != "background"]), st.integers(1, 9))
def test_parallel_frames_are_identical_outside_what_the_intervention_reaches(seed, name, shift):
    factual, values = world(seed), BATTLE[name].values
    other = world(seed, **{name: values[(values.index(factual[name]) + shift) % len(values)]})
    changed = {variable for variable in factual if factual[variable] != other[variable]}
    assert changed <= {name, *BATTLE.descendants([name])}
    reached = np.zeros((SIZE, SIZE), bool)
    for state in factual, other:
        turn = Turn(state, seed)
        for side, fighter in zip(("player", "opponent"), turn.fighters(turn.impact), strict=True):
            # A fighter is reached through his own variables, and through the action of the one whom he attacks.
            if any(v.startswith(side) or v.endswith("action") or v == "attacker" for v in changed):
                reached |= covered(fighter.drawables)
    assert (render(factual, seed) == render(other, seed))[~reached].all()


@given(seeds)
def test_a_shield_alone_changes_only_the_pixels_of_a_shield(seed):
    bare = world(seed, opponent_has_shield="0", opponent_action="idle")
    turn = Turn(bare | {"opponent_has_shield": "1"}, seed)
    shield = covered(d for d in turn.fighters(turn.impact)[1].drawables if d.layer == Layer.SHIELD)
    changed = (turn.frame(turn.impact) != render(bare, seed)).any(-1)
    assert changed.sum() > 40
    assert not changed[~shield].any()


@settings(max_examples=200)
@given(seeds)
def test_nothing_covers_the_opponents_shield(seed):
    turn = Turn(any_state(seed) | {"opponent_has_shield": "1"}, seed)
    top = turn.drawables(turn.impact)[-1]
    assert (top.art, top.facing) == (gear.SHIELD, -1)
    assert covered([top]).sum() > 0.6 * (gear.SHIELD.letters != CLEAR).sum()


@settings(max_examples=200)
@given(seeds)
def test_a_frame_keeps_what_an_edit_needs(seed):
    """Random props are never covered, and a fighter shows his cloth, trim and skin in any form."""
    turn = Turn(any_state(seed), seed)
    reach = covered(d for d in turn.drawables(turn.impact) if d.y != 61)
    assert not reach[:8].any()
    assert not reach[59:].any()
    turn = Turn(world(seed, **{"player_form": BATTLE["player_form"].values[seed % 3]}), seed)
    frame = turn.frame(turn.impact)
    for fighter in turn.fighters(turn.impact):
        own = frame[covered(fighter.drawables)]
        for ramp in "DCc", "Tt", "Ss":
            colours = colour_table(fighter.home.colours)[list(ramp.encode())]
            assert (own[:, None] == colours).all(-1).sum() >= 3, ramp


@given(seeds)
def test_landscapes_share_their_geometry(seed):
    def edges(land):
        frame = pygame.surfarray.array3d(backdrop(seed, land))[:, :31]  # Down to the trees, whose motifs differ.
        return (frame[1:] != frame[:-1]).any(-1)

    assert (edges("forest") == edges("desert")).all()
    assert (edges("forest") == edges("tundra")).all()


def test_a_state_does_not_fix_its_frame():
    state = world(0)
    assert len({render(state, seed).tobytes() for seed in range(100)}) == 100
    assert len({scene_of(seed).homes for seed in range(100)}) > 95


@pytest.mark.parametrize("index", range(6))
def test_every_variable_shows_but_the_range(index):
    source = GameContrasts(6)
    state = source.settings(index)[1].state
    hidden = [name for name in BATTLE.names if not shows(state, source.scene_seed(index), name)]
    assert hidden == ["player_weapon_range", "opponent_weapon_range"]


@given(seeds, st.sampled_from(["short_sword", "long_sword", "dagger"]))
def test_melee_is_fought_at_the_foe_and_a_ranged_attack_from_home(seed, weapon):
    """E.3's statements about stance and scene."""
    do = {"attacker": "player", "player_weapon": weapon, "opponent_action": "idle"}
    factual = world(seed, **do)
    if factual["player_action"] == "idle":
        return
    melee, ranged = Turn(factual, seed), Turn(world(seed, **do, player_weapon_range="ranged"), seed)
    home, foe = (home.x for home in melee.scene.homes)
    approach = [melee.fighters(tick)[0] for tick in range(melee.impact + 1)]
    assert [fighter.x for fighter in approach] == sorted(fighter.x for fighter in approach)
    assert (approach[0].x, approach[-1].arm) == (home, "thrust")
    assert approach[-1].x >= home + 10
    assert {fighter.x for fighter in approach if fighter.arm != "rest"} == {approach[-1].x}
    assert np.nonzero(covered(approach[-1].drawables).any(0))[0].max() >= foe - 6
    throw = [ranged.fighters(tick)[0] for tick in range(ranged.impact + 1)]
    flight = [d.x for fighter in throw for d in fighter.drawables if d.layer == Layer.MISSILE]
    assert {fighter.x for fighter in throw} == {home}
    assert flight == sorted(flight)
    assert flight[0] < flight[-1] == foe - 20


def test_a_mirrored_sprite_keeps_its_origin():
    (right, x, _), (left, mirrored_x, _) = (dyed(gear.UPRIGHT["bow"], (), facing) for facing in (1, -1))
    assert [right.get_at((x - step, 8)) for step in range(-1, 6)] == [
        left.get_at((mirrored_x + step, 8)) for step in range(-1, 6)
    ]


def test_render_reads_users_spellings_and_names_what_is_wrong():
    state = world(1, opponent_has_shield="1")
    typed = {name: value for name, value in state.items() if name != "opponent_has_shield"}
    assert (render(typed | {"shield": True}, 1) == render(state, 1)).all()
    with pytest.raises(InputError, match="opponent_has_shield"):
        render(typed, 1)
    with pytest.raises(InputError, match="forest"):
        render(state | {"background": "forrest"}, 1)
