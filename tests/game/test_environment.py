import pickle
import subprocess
import sys
import warnings

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence

from mvalign import InputError
from mvalign.game import BATTLE
from mvalign.game.battle import ACTIONS, MAX_TURNS, Battle

DUEL = {"player_weapon": "long_sword", "opponent_weapon": "dagger", "opponent_element": "none"}


def make(**options):
    return gymnasium.make("mvalign/Battle-v0", **options)


def run(env, actions):
    steps = []
    for action in actions:
        steps.append(env.step(action))
        if steps[-1][2] or steps[-1][3]:
            steps.append(env.reset())
    return steps


def test_importing_the_game_registers_it_and_prints_nothing():
    code = "import gymnasium, mvalign.game; gymnasium.make('mvalign/Battle-v0').reset()"
    assert subprocess.check_output([sys.executable, "-c", code]) == b""


@pytest.mark.parametrize("obs_type", ["state", "pixels"])
def test_check_env_passes(obs_type):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(make(obs_type=obs_type, render_mode="rgb_array").unwrapped)


@pytest.mark.parametrize("obs_type", ["state", "pixels"])
def test_a_restored_snapshot_replays_exactly_even_across_resets(obs_type):
    env, other = make(obs_type=obs_type), make(obs_type=obs_type)
    env.reset(seed=1), other.reset(seed=2)
    env.unwrapped.intervene({"shield": 1})
    observation, *_, info = env.step(1)
    snapshot, actions = pickle.dumps(env.unwrapped.snapshot()), np.random.default_rng(0).integers(10, size=80)
    first = run(env, actions)
    assert len(first) > len(actions)
    for again in env, other:
        assert data_equivalence(again.unwrapped.restore(pickle.loads(snapshot)), (observation, info), exact=True)
        assert data_equivalence(tuple(run(again, actions)), tuple(first), exact=True)


def test_an_intervention_shares_its_luck_and_its_effects_follow():
    env, saved = make(do=DUEL).unwrapped, 0
    for seed in range(40):
        env.reset(seed=seed, options={"do": {"shield": 0}})
        snapshot = env.snapshot()
        _, reward, *_, bare = env.step(ACTIONS.index("melee_attack"))
        env.restore(snapshot)
        observation, _ = env.intervene(DUEL | {"shield": 1})
        assert observation[env.features.index("opponent_has_shield")] == 1
        _, shielded_reward, *_, shielded = env.step(ACTIONS.index("melee_attack"))
        changed = {name for name, value in bare["variables"].items() if shielded["variables"][name] != value}
        assert changed <= {"opponent_has_shield", *BATTLE.descendants(["opponent_has_shield"])}
        assert shielded_reward <= reward
        saved += shielded_reward < reward
    assert saved > 10


def test_battles_keep_the_rules_and_end():
    env, endings = make(), set()
    env.action_space.seed(0)
    for seed in range(60):
        (observation, info), total, turns, ended = env.reset(seed=seed), 0, 0, (False, False)
        while not any(ended):
            action, dazed = env.action_space.sample(info["action_mask"]), observation[-2:].any()
            observation, reward, *ended, info = env.step(action)
            state, total, turns = info["variables"], total + reward, turns + 1
            assert observation in env.observation_space
            assert BATTLE.decode(observation[:-4]) == state
            assert (state["player_action"], state["attacker"]) == (ACTIONS[action], ("opponent", "player")[turns % 2])
            assert dazed or all(BATTLE.allows(name, state) for name in BATTLE.names)
        assert total == observation[-4] - observation[-3]
        assert ended == [0 in observation[-4:-2], turns == MAX_TURNS and 0 not in observation[-4:-2]]
        assert env.step(1)[1] == 0
        endings.add((np.sign(total), ended[0]))
    assert {(1, True), (-1, True)} <= endings


def test_forbidden_actions_idle_and_levitation_costs_two_turns():
    archer = Battle.begin(0, {"player_weapon": "bow"})
    assert [archer.after(action).state["player_action"] for action in ("spell_golem", "melee_attack")] == [
        "idle",
        "ranged_attack",
    ]
    for seed in range(10):
        lifted = Battle.begin(seed, {"player_weapon": "staff"}).after("spell_levitate").after("idle")
        struck = lifted.after("spell_golem")
        assert lifted.state["opponent_action"] == struck.state["opponent_action"] == "idle"
        assert (struck.health, struck.dazed) == ((3, 2), (0, 0))


def test_pixels_show_health():
    env = make(obs_type="pixels", do={"opponent_is_hurt": 1})
    before, _ = env.reset(seed=0)
    changed = (env.step(0)[0] != before)[:8].any((0, 2))
    assert changed[32:].any()
    assert not changed[:32].any()


def test_misuse_is_named():
    with pytest.raises(InputError, match="pixels"):
        make(obs_type="pixel")
    env = make().unwrapped
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.snapshot()
    with pytest.raises(InputError, match="do"):
        env.reset(options={"shield": 1})
    env.reset()
    with pytest.raises(InputError, match="0 to 9"):
        env.step(-1)
