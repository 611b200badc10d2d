import gymnasium as gym
import numpy as np
import pytest
from scipy import stats

from tests.helpers import assert_mean_is


def means_of(env_id, count, **arguments):
    return gym.make_vec(env_id, count, problem=np.arange(count), **arguments).means


def test_problems_are_the_same_in_every_release():
    np.testing.assert_allclose(
        gym.make("KArmed-v0").unwrapped.means[:3], [1.6897165626, 1.8547270221, 0.13955258772], rtol=1e-9
    )
    np.testing.assert_allclose(
        gym.make("KArmed-v0", problem=10**6).unwrapped.means[:3],
        [-0.14185129155, 1.3726400521, -0.33364476233],
        rtol=1e-9,
    )
    np.testing.assert_allclose(
        gym.make("KArmedBernoulli-v0", problem=7).unwrapped.means[:3],
        [0.61140228684, 0.96041586584, 0.2782005909],
        rtol=1e-9,
    )
    assert gym.make("RandomMDP-v0").unwrapped.mdp.mean_reward[0, :3] == pytest.approx(
        [0.4166811141, 0.82764582094, 0.70640774969]
    )


def test_the_testbed_has_the_books_distribution():
    means = means_of("KArmed-v0", 20_000, mean=4, spread=2)
    assert stats.kstest(means.ravel(), stats.norm(4, 2).cdf).pvalue > 1e-4
    assert_mean_is((means.max(1) - 4) / 2, 1.539)
    np.testing.assert_array_equal(means[17], gym.make("KArmed-v0", mean=4, spread=2, problem=17).unwrapped.means)
    assert stats.kstest(means_of("KArmedBernoulli-v0", 2000).ravel(), "uniform").pvalue > 1e-4


def test_no_reset_redraws_the_problem():
    env = gym.make("KArmed-v0", problem=3)
    before = env.unwrapped.means
    for seed in (1, None, 2):
        env.reset(seed=seed)
        np.testing.assert_array_equal(env.unwrapped.means, before)
    with pytest.raises(ValueError, match="read-only"):
        env.unwrapped.means[0] = 9


@pytest.mark.parametrize("seed", range(3))
def test_a_pull_is_an_episode_and_its_regret_has_no_noise(seed):
    env, steps = gym.make("KArmed-v0", means=[0.2, 0.8]), []
    env.reset(seed=seed)
    for arm in (0, 1, 0):
        steps.append(env.step(arm))
        env.reset()
    assert all(step[2] and not step[3] for step in steps)
    assert np.cumsum([step[4]["regret"] for step in steps]) == pytest.approx([0.6, 0.6, 1.2])
    assert [step[4]["is_success"] for step in steps] == [False, True, False]


def test_a_vector_bandit_has_no_filler_steps_by_default():
    envs = gym.make_vec("KArmed-v0", 3, means=[1, 1], noise=0)
    envs.reset(seed=0)
    assert np.mean([envs.step([0, 1, 0])[1] for _ in range(10)]) == 1


def test_drifting_means_take_a_random_walk():
    envs = gym.make_vec("KArmedDrifting-v0", 1000, drift=0.1)
    envs.reset(seed=0)
    assert not envs.means.any()
    for _ in range(25):
        before = envs.means
        regret = envs.step(np.zeros(1000, int))[4]["final_info"]["regret"]
    np.testing.assert_array_equal(regret, before.max(1) - before[:, 0])
    assert stats.kstest(envs.means.ravel(), stats.norm(0, 0.5).cdf).pvalue > 1e-4


def test_the_observation_says_which_bandit_is_up():
    env = gym.make("KArmedContextual-v0", means=[[1, 2], [3, 4], [5, 6]], noise=0)
    contexts = [env.reset(seed=seed)[0] for seed in range(30)]
    assert set(contexts) == {0, 1, 2}
    assert env.step(1)[1] == 2 * contexts[-1] + 2


@pytest.mark.parametrize(
    ("env_id", "arguments", "cause"),
    [
        ("KArmed-v0", {"k": 0}, "k must"),
        ("KArmed-v0", {"k": 3, "means": [1, 2]}, "means has shape"),
        ("KArmed-v0", {"means": [1, np.nan]}, r"means\[1\]"),
        ("KArmed-v0", {"means": [1, 2], "mean": 4}, "cannot be given"),
        ("KArmed-v0", {"problem": [1, 2]}, "problem must be one number"),
        ("KArmed-v0", {"nois": 2}, "'nois': the nearest is 'noise'"),
        ("KArmedBernoulli-v0", {"means": [0.5, 1.5]}, r"means\[1\]"),
        ("KArmedContextual-v0", {"contexts": 10**6, "k": 10**6}, "above the limit"),
        ("RandomMDP-v0", {"states": 10**7}, "above the limit"),
        ("Tabular-v0", {}, "needs mdp="),
    ],
)
def test_bad_arguments_are_named(env_id, arguments, cause):
    with pytest.raises(ValueError, match=cause):
        gym.make(env_id, **arguments)
