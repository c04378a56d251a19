"""The examples, each checked against its own world played plainly."""

import numpy as np
import pytest

from mvalign.diagnostics.blame.examples import platformer, pong, ring
from mvalign.examples import battle_blame


def repaired(hybrid, steps):
    return hybrid(np.isin(range(hybrid.horizon), list(steps)))


@pytest.mark.parametrize("steps", range(100, 112))
def test_the_walker_reaches_the_goal_and_exactly_the_fines_are_blamed(steps):
    result = ring.ring(steps, seed=steps).attribute()
    assert result.model == 1
    assert result.phi == pytest.approx(dict.fromkeys(ring.planted(steps, 5, steps), -0.1))


def test_mud_and_washing_harm_only_together():
    *fines, first, second = ring.planted(2000, 5, 0)
    hybrid = ring.ring_joint(2000)
    result = hybrid.attribute()
    assert result.phi == pytest.approx(dict.fromkeys(fines, -0.1) | {first: -0.05, second: -0.05})
    assert repaired(hybrid, [*fines, first]) == repaired(hybrid, [*fines, second]) == 1


def test_pong_blames_no_harmless_blackout_and_the_repair_restores_the_score():
    pytest.importorskip("ale_py")
    game = pong.Pong()
    game.reset(seed=1)

    def score(blackouts):
        game.blackouts, total = set(blackouts), 0
        frames, _ = game.reset()
        for _ in range(1000):
            frames, reward, *_ = game.step(pong.play(frames))
            total += reward
        return total

    hybrid = pong.pong(seed=1)
    result, blackouts = hybrid.attribute(), set(pong.blackouts(1000, 14, 1))
    harmless = blackouts - set(pong.HARMFUL)
    assert len(harmless) == 12 and set(hybrid.disagreements) == blackouts
    assert set(result.phi) == set(pong.HARMFUL)
    assert score(blackouts) == result.real == 0
    assert score(blackouts - set(result.phi)) == score([]) == result.model == 2
    # Some of the harmless blackouts do make the policy miss a move.
    assert any(pong.play(hybrid.fork(step, np.zeros(1000, bool)).model.observation) != pong.STAY for step in harmless)


def test_each_poisonous_coin_costs_twenty():
    result = platformer.poison().attribute()
    assert list(result.phi.values()) == [-20] * 5


@pytest.mark.parametrize("seed", range(3))
def test_only_gusts_in_a_level_with_a_wide_pit_are_blamed(seed):
    hybrid = platformer.wind(280, seed)
    result = hybrid.attribute()
    assert 0 < len(result.phi) < len(hybrid.disagreements)
    for step in result.phi:
        assert "000" in "".join(str(int(cell)) for cell in platformer.ground(seed, step // platformer.LEVEL_STEPS))
    assert repaired(hybrid, result.phi) == result.model == 70


def test_the_battles_model_is_blamed_where_immunity_saved_the_opponent():
    hybrid = battle_blame.battle()
    result = hybrid.attribute()
    turns = {step: hybrid.fork(step, np.zeros(200, bool)) for step in hybrid.disagreements.tolist()}
    assert all(fork.real.state.state["opponent_is_immune_to_attack"] == "1" for fork in turns.values())
    wounds = [step for step, fork in turns.items() if fork.model.state.state["opponent_is_hurt"] == "1"]
    assert result.phi == dict.fromkeys(wounds, -1) and 0 < len(wounds) < len(turns)


def test_the_battles_model_is_right_when_it_has_seen_everything():
    real, model = battle_blame.Tournament(), battle_blame.Tournament(battle_blame.learn(0, {}))
    hybrid = battle_blame.Hybrid(real, model, battle_blame.fight, 200, state="_battle", clock="time")
    assert not len(hybrid.disagreements)
