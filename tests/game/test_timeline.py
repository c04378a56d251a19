from itertools import product

import numpy as np
import pytest

from mvalign.game import BATTLE, GameContrasts, Turn, render, timeline
from mvalign.game.referee import settle


def turn(seed=0, **do):
    return Turn(settle(BATTLE.noise(1, seed)[0], {"attacker": "player", **do}), seed)


def first_difference(one, other):
    pairs = enumerate(zip(one.frames(), other.frames(), strict=True))
    return next((tick for tick, (ours, theirs) in pairs if (ours != theirs).any()), None)


def test_poma_finds_the_contact_on_a_multiple_of_the_idle_period():
    for actions in product(BATTLE["player_action"].values, repeat=2):
        assert timeline.point_of_maximum_action(actions) == timeline.contact(actions)
        assert timeline.contact(actions) % timeline.IDLE_PERIOD == 0


def test_the_impact_frame_is_a_frame_of_the_turn_and_the_scenery_is_still():
    source = GameContrasts(12, changes=6)
    for index in range(len(source)):
        state, _, acted, impact = source.takes(index)[1]
        frames = np.stack(list(acted.frames()))
        assert frames.shape == (200, 64, 64, 3)
        assert (frames[impact] == render(state, source.scene_seed(index))).all()
        assert (frames[:, :7] == frames[0, :7]).all()


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("base", "change", "shows_at"),
    [
        ({"player_action": "melee_attack", "opponent_is_hurt": "0"}, {"opponent_is_hurt": "1"}, 100),
        ({"player_action": "ranged_attack", "opponent_does_block": "0"}, {"opponent_does_block": "1"}, 74),
        ({"player_action": "idle"}, {"player_action": "spell_golem"}, 36),
        ({"opponent_has_shield": "0"}, {"opponent_has_shield": "1"}, 0),
        ({"player_action": "idle", "player_weapon_range": "melee"}, {"player_weapon_range": "ranged"}, None),
    ],
)
def test_parallel_clips_are_identical_until_the_intervention_first_shows(seed, base, change, shows_at):
    base = {"opponent_action": "idle", **base}
    assert first_difference(turn(seed, **base), turn(seed, **base | change)) == shows_at


def test_a_bystander_is_in_step_although_the_impacts_come_at_different_times():
    still = {"opponent_action": "idle", "opponent_is_attacked": "0", "opponent_form": "normal"}
    early, late = turn(player_action="idle", **still), turn(player_action="spell_snail", **still)
    assert early.impact < late.impact
    assert (early.frame(early.impact) == late.frame(late.impact))[:, 45:].all()


def test_the_three_impact_rules():
    def takes(rule):
        source = GameContrasts(40, do={"player_action": "spell_golem"}, impact=rule)
        index = next(i for i in range(40) if source.settings(i)[0].state["player_action"] == "ranged_attack")
        for take, world in zip(source.takes(index), source[index].worlds, strict=True):
            assert (take.turn.frame(take.impact) == world.picture).all()
        return source.takes(index)

    assert [take.impact for take in takes("poma")] == [80, 120]
    assert [take.impact for take in takes("constant")] == [80, 80]
    for _, _, acted, settled in takes("equilibrium"):
        assert acted.impact < settled < timeline.TICKS
        assert all((acted.frame(tick) == acted.frame(tick + 20)).all() for tick in range(settled, timeline.TICKS))
        assert any((acted.frame(tick) != acted.frame(tick + 20)).any() for tick in range(settled - 20, settled))
    assert turn(player_action="idle", opponent_action="idle").equilibrium == 0
