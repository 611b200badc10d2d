"""What every registered env promises."""

import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import AutoresetMode
from scipy import stats
from stable_baselines3.common.env_checker import check_env as sb3_check_env

from gym_bandits import exact
from tests.helpers import BANDITS, IDS, arguments_for, assert_mean_is, make, python

every_env = pytest.mark.parametrize("env_id", IDS)


def rollout(env, steps=60):
    trace = []
    for action in np.random.default_rng(0).integers(env.action_space.n, size=steps):
        trace.append(env.step(action))
        if trace[-1][2] or trace[-1][3]:
            trace.append(env.reset())
    return trace


def seeded(env_id, seed):
    env = make(env_id)
    env.reset(seed=seed)
    return env


def test_all_the_ids_are_registered():
    assert len(IDS) == 12


@every_env
def test_both_checkers_pass(env_id):
    check_env(make(env_id).unwrapped)
    sb3_check_env(make(env_id))


@every_env
def test_a_seed_fixes_the_rollout_and_rewinds_the_env(env_id):
    env = seeded(env_id, 3)
    first = rollout(env)
    env.reset(seed=3)
    assert rollout(env) == first == rollout(seeded(env_id, 3))


@pytest.mark.parametrize("env_id", [*BANDITS, "RandomMDP-v0"])
def test_another_seed_gives_other_noise(env_id):
    assert rollout(seeded(env_id, 3)) != rollout(seeded(env_id, 4))


@every_env
def test_copies_go_on_alike_and_apart(env_id):
    env = seeded(env_id, 1)
    rollout(env, 7)
    copies = copy.deepcopy(env), pickle.loads(pickle.dumps(env))
    assert rollout(copies[0]) == rollout(copies[1]) == rollout(env)


@every_env
@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_the_native_vector_env_equals_single_envs(env_id, mode):
    arguments = arguments_for(env_id) | {"max_episode_steps": 4}
    native = gym.make_vec(env_id, 5, autoreset_mode=mode, **arguments)
    sync = gym.make_vec(env_id, 5, "sync", vector_kwargs={"autoreset_mode": mode}, **arguments)
    assert not isinstance(native, gym.vector.SyncVectorEnv)
    assert data_equivalence(native.reset(seed=9), sync.reset(seed=9), exact=True)
    native.action_space.seed(0)
    for step in range(40):
        actions = native.action_space.sample()
        assert data_equivalence(native.step(actions), sync.step(actions), exact=True)
        if step == 20:
            mask = np.arange(5) % 2 == 0
            assert data_equivalence(*(envs.reset(options={"reset_mask": mask}) for envs in (native, sync)), exact=True)


@pytest.mark.parametrize("env_id", [name for name in IDS if name != "KArmedDrifting-v0"])
def test_sampled_transitions_match_the_model(env_id):
    """The first three steps under a uniform policy: where the copies are, whether they end, and their pay."""
    extra = {"GridWorld-v0": {"slip": 0.3}, "WindyGridworld-v0": {"stochastic_wind": True}}.get(env_id, {})
    mdp, copies = exact.model(make(env_id, **extra)), 20_000
    envs = gym.make_vec(env_id, copies, autoreset_mode="NextStep", **arguments_for(env_id) | extra)
    envs.reset(seed=0)
    envs.action_space.seed(0)
    live, present = np.ones(copies, bool), mdp.start
    for _ in range(1 if env_id in BANDITS else 6):
        actions = envs.action_space.sample()
        seen, rewards, ended, _, _ = envs.step(actions)
        chance = present[mdp.state] * mdp.probability / mdp.action_count
        size = 2 * mdp.action_count * mdp.observation_count
        cell = (mdp.observations[mdp.next_state] * mdp.action_count + mdp.action) * 2 + mdp.terminated
        expected = np.bincount(cell, chance, size)
        counts = np.bincount(((seen * mdp.action_count + actions) * 2 + ended)[live], minlength=size)
        assert stats.binom.cdf(counts, copies, expected).min() > 1e-7
        assert stats.binom.sf(counts - 1, copies, expected).min() > 1e-7
        assert_mean_is(rewards * live, chance @ mdp.reward)
        assert_mean_is(rewards**2 * live, chance @ (mdp.reward**2 + mdp.reward_std**2))
        live &= ~ended
        present = np.bincount(mdp.next_state, chance * ~mdp.terminated, mdp.state_count)


@every_env
def test_rendering_shows_the_state_and_leaves_it_alone(env_id):
    text, image = (make(env_id, render_mode=mode) for mode in ("ansi", "rgb_array"))
    text.reset(seed=2), image.reset(seed=2)
    assert text.render().count("*" if env_id in BANDITS else "@") >= 1
    assert image.render().dtype == np.uint8
    assert image.render().shape[2] == 3
    assert rollout(image) == rollout(seeded(env_id, 2))
    envs = gym.make_vec(env_id, 2, render_mode="ansi", **arguments_for(env_id))
    envs.reset(seed=2)
    assert envs.render()[0] == text.render()


@every_env
@pytest.mark.parametrize("action", [-1, 99, 1.5, np.nan, "left", None, [0]])
def test_a_bad_action_is_named_and_changes_nothing(env_id, action):
    env = seeded(env_id, 0).unwrapped
    with pytest.raises(ValueError, match="action"):
        env.step(action)
    assert rollout(env) == rollout(seeded(env_id, 0).unwrapped)
    envs = gym.make_vec(env_id, 2, **arguments_for(env_id))
    envs.reset(seed=0)
    with pytest.raises(ValueError, match="actions"):
        envs.step([0, action])


@every_env
def test_every_kind_of_integer_is_the_same_action(env_id):
    steps = [seeded(env_id, 0).step(action) for action in (1, np.int64(1), np.array(1), np.uint8(1))]
    assert steps == steps[:1] * 4


@pytest.mark.parametrize("env_id", [name for name in IDS if gym.spec(name).reward_threshold is not None])
def test_a_threshold_can_be_reached_but_not_by_chance(env_id):
    mdp = exact.model(env_id)
    chance = exact.value(mdp, np.full((mdp.observation_count, mdp.action_count), 1 / mdp.action_count))
    assert chance < gym.spec(env_id).reward_threshold <= exact.best_value(mdp)


@pytest.mark.parametrize("env_id", sorted(set(IDS) - set(BANDITS)))
def test_only_the_wrapper_truncates(env_id):
    assert make(env_id).spec.max_episode_steps
    assert not any(step[3] for step in rollout(seeded(env_id, 0).unwrapped, 1100) if len(step) == 5)


@pytest.mark.end_to_end
def test_a_fresh_process_finds_the_ids_and_loads_nothing_heavy(tmp_path):
    script = tmp_path / "script.py"
    script.write_text("""
import sys
import gymnasium as gym

if __name__ == "__main__":
    import agents.cli, gym_bandits
    assert not {"numba", "torch", "scipy", "matplotlib"} & set(sys.modules)
    agents.GradientBandit(gym.make("gym_bandits:KArmed-v0")).learn(5)
    assert not {"torch", "stable_baselines3", "agents.experiments"} & set(sys.modules)

    from stable_baselines3.common.vec_env import SubprocVecEnv
    envs = SubprocVecEnv([lambda: gym.make("gym_bandits:KArmed-v0", means=[0, 5], noise=0)], "spawn")
    envs.reset()
    print(envs.step([1])[1])
    envs.close()
""")
    done = python("-W", "error", script)
    assert done.stdout.strip() == "[5.]", done.stderr
