"""A stand-in is Gymnasium's env step for step, and gives way as soon as that env is changed."""

import gymnasium as gym
import numpy as np
import pytest
from scipy import stats

from agents import FastPPO, RandomAgent, Reinforce, train
from gym_bandits import inspection
from gym_bandits.envs import KernelEnv
from gym_bandits.envs.vector import KernelVectorEnv
from gym_bandits.stand_ins import AcrobotEnv, CartPoleEnv, ContinuousMountainCarEnv, MountainCarEnv, PendulumEnv
from tests.helpers import assert_mean_is


def test_cartpoles_kernel_is_gymnasiums_env_step_for_step():
    real, ours, rng = gym.make("CartPole-v1").unwrapped, CartPoleEnv(), np.random.default_rng(0)
    ours.reset(seed=0)
    falls = []
    for episode in range(60):
        real.reset(seed=episode)
        ours.kernel.state[0], ended = real.state, False
        while not ended:  # Some episodes balance while they run off the track, and so end in the other way.
            action = int(rng.integers(2) if episode % 4 else real.state[2] + real.state[3] > 0.02)
            theirs, mine = real.step(action), ours.step(action)
            np.testing.assert_allclose(mine[0], theirs[0], rtol=1e-6, atol=1e-9)
            assert (mine[1:], mine[0].dtype) == (theirs[1:], theirs[0].dtype)
            ended = theirs[2]
        falls.append(abs(real.state[0]) < 2.4)
    assert 0 < sum(falls) < 60
    starts = np.ravel([ours.reset()[0] for _ in range(1000)])
    assert stats.kstest(starts, stats.uniform(-0.05, 0.1).cdf).pvalue > 1e-4


def test_pendulums_kernel_is_gymnasiums_env_step_for_step():
    real, ours, rng = gym.make("Pendulum-v1").unwrapped, PendulumEnv(), np.random.default_rng(0)
    ours.reset(seed=0)
    spins = []
    for episode in range(20):
        real.reset(seed=episode)
        for _ in range(200):  # Some episodes push with the spin, and so reach its limit. Some torques are clipped.
            ours.kernel.state[0] = real.state
            action = np.float32([rng.normal(0, 2) if episode % 2 else 2 * np.sign(real.state[1])])
            theirs, mine = real.step(action), ours.step(action)
            np.testing.assert_allclose(ours.kernel.state[0], real.state, rtol=1e-14, atol=1e-14)
            np.testing.assert_allclose(mine[0], theirs[0], atol=1e-7)
            assert (mine[1:], mine[0].dtype) == ((pytest.approx(theirs[1], rel=1e-9), *theirs[2:]), theirs[0].dtype)
            spins.append(real.state[1])
    assert (min(spins), max(spins)) == (-8, 8)
    starts = np.array([(ours.reset(), ours.kernel.state[0] / [np.pi, 1])[1] for _ in range(1000)])
    assert all(stats.kstest(part, stats.uniform(-1, 2).cdf).pvalue > 1e-4 for part in starts.T)


def test_acrobots_kernel_is_gymnasiums_env_step_for_step():
    real, ours, rng = gym.make("Acrobot-v1").unwrapped, AcrobotEnv(), np.random.default_rng(0)
    ours.reset(seed=0)
    most, ends, spins = np.array([np.pi, np.pi, 4 * np.pi, 9 * np.pi]), [], []
    for _ in range(2000):
        real.state = ours.kernel.state[0] = most * rng.uniform(-1, 1, 4) * rng.choice([0.1, 1])
        action = int(rng.integers(3))
        theirs, mine = real.step(action), ours.step(action)
        np.testing.assert_allclose(ours.kernel.state[0], real.state, atol=1e-8)
        np.testing.assert_allclose(mine[0], theirs[0], atol=4e-6)
        assert (mine[1:], mine[0].dtype) == (theirs[1:], theirs[0].dtype)
        ends.append(theirs[2])
        spins.append(real.state[2:])
    assert 0 < sum(ends) < 1000
    assert np.abs(spins).max(0).tolist() == most[2:].tolist()
    starts = np.ravel([(ours.reset(), ours.kernel.state[0].copy())[1] for _ in range(1000)])
    assert stats.kstest(starts, stats.uniform(-0.1, 0.2).cdf).pvalue > 1e-4


@pytest.mark.parametrize(
    ("env_id", "cls"), [("MountainCar-v0", MountainCarEnv), ("MountainCarContinuous-v0", ContinuousMountainCarEnv)]
)
def test_a_mountain_cars_kernel_is_gymnasiums_env_for_whole_episodes(env_id, cls):
    real, ours, rng = gym.make(env_id).unwrapped, cls(), np.random.default_rng(0)
    starts = np.array([ours.reset(seed=seed)[0] for seed in range(500)])
    assert stats.kstest(starts[:, 0], stats.uniform(-0.6, 0.2).cdf).pvalue > 1e-4 and not starts[:, 1].any()
    positions = []
    for episode in range(10):
        ours.reset(seed=episode)
        real.state, ended = ours.kernel.state[0].copy(), False
        while not ended:  # It mostly pushes with its speed, and so reaches the wall and the goal.
            push = np.sign(real.state[1]) if rng.random() < 0.9 else rng.uniform(-1, 1)
            action = np.float32([push]) if cls is ContinuousMountainCarEnv else round(push) + 1
            theirs, mine = real.step(action), ours.step(action)
            np.testing.assert_equal(mine, theirs)
            assert mine[0].dtype == theirs[0].dtype
            ended = theirs[2]
            positions.append(theirs[0][0])
    assert min(positions) == np.float32(-1.2)


STAND_INS = {
    "CartPole-v1": CartPoleEnv,
    "Pendulum-v1": PendulumEnv,
    "Acrobot-v1": AcrobotEnv,
    "MountainCar-v0": MountainCarEnv,
    "MountainCarContinuous-v0": ContinuousMountainCarEnv,
}


@pytest.mark.filterwarnings("ignore:.*out of date")
@pytest.mark.parametrize(("env_id", "limit"), [("CartPole-v0", 200), ("Acrobot-v1", 500), ("MountainCar-v0", 200)])
def test_a_stand_in_keeps_the_time_limit_of_its_id_and_hands_the_env_back(env_id, limit):
    result = train("random", env_id, steps=1000, evaluation_episodes=1)
    assert result.job().is_compiled
    assert result.per_run["episodes"][0] >= 1000 // limit
    agent = RandomAgent(env_id, seed=0).learn(3)
    real = gym.make(env_id).unwrapped
    real.state = agent.env.unwrapped.state
    np.testing.assert_equal(agent.env.step(1)[:2], real.step(1)[:2])


def test_an_edited_function_of_gymnasiums_module_is_never_bypassed(monkeypatch):
    monkeypatch.setattr("gymnasium.envs.classic_control.acrobot.wrap", lambda angle, low, high: angle)
    assert inspection.kernel_env(gym.make("Acrobot-v1")) is None


@pytest.mark.parametrize(
    ("env_id", "name"),
    [
        (env_id, name)
        for env_id, cls in STAND_INS.items()
        for name in (*cls.SETTINGS, *cls.HELPERS, "step", "observation_space", "action_space")
    ],
)
def test_a_changed_env_is_never_bypassed(env_id, name):
    env = gym.make(env_id)
    assert inspection.kernel_env(env) is not None
    setattr(env.unwrapped, name, 7)
    assert inspection.kernel_env(env) is None


def test_a_lone_agent_leaves_cartpole_where_it_stopped():
    env = gym.make("CartPole-v1", max_episode_steps=7)
    agent = Reinforce(env, seed=0).learn(5)
    np.testing.assert_allclose(env.unwrapped.state, agent._observation, rtol=1e-6)
    assert [env.step(0)[3] for _ in range(2)] == [False, True]


def test_random_play_scores_alike_on_pendulum_and_on_its_stand_in():
    def watched():
        return gym.wrappers.RecordEpisodeStatistics(gym.make("Pendulum-v1"))

    options = {"runs": 100, "steps": 400, "evaluation_episodes": 1, "workers": 1}
    compiled, real = (train("random", env, **options) for env in ("Pendulum-v1", watched))
    assert (compiled.job().is_compiled, real.job().is_compiled) == (True, False)
    assert_mean_is(compiled.per_run["mean_reward"] - real.per_run["mean_reward"], 0)


@pytest.mark.parametrize("build", [Reinforce, lambda env, seed: FastPPO(env, n_steps=64, seed=seed)])
def test_box_actions_give_the_same_run_whether_the_kernel_is_fused_or_stepped_from_python(build):
    def limited():
        return gym.wrappers.TimeLimit(PendulumEnv(), 20)

    fused, stepped = (build(env, seed=0).learn(500) for env in (limited(), gym.Wrapper(limited())))
    assert fused.has_updated
    np.testing.assert_array_equal(fused.parameters, stepped.parameters)


def test_ppo_learns_to_swing_the_pendulum_up():
    settings = {"gamma": 0.9, "learning_rate": 0.001, "n_steps": 1024}
    result = train("fast-ppo", "Pendulum-v1", runs=4, steps=60_000, agent_kwargs=settings)
    assert np.median(result.per_run["evaluated_return"]) > -400  # Random play gets about −1,200.


def test_a_run_with_box_actions_that_diverges_is_counted_and_scored():
    result = train("fast-a2c", "Pendulum-v1", runs=2, steps=400, agent_kwargs={"learning_rate": 1e30})
    assert result.per_run["diverged"].all()
    assert np.isfinite(result.per_run["evaluated_return"]).all()


def test_a_vector_of_envs_with_box_actions_steps_as_each_does_alone():
    envs, singles = KernelVectorEnv(PendulumEnv(), 2), [PendulumEnv(), PendulumEnv()]
    envs.reset(seed=5)
    observations, rewards, *_ = envs.step([[0.5], [-9.0]])
    for copy, (env, torque) in enumerate(zip(singles, (0.5, -2.0), strict=True)):
        env.reset(seed=5 + copy)
        np.testing.assert_equal(env.step([torque])[:2], (observations[copy], rewards[copy]))
    for action in ([1, 2], [np.nan]):
        with pytest.raises(ValueError, match=r"action.* must"):
            singles[0].step(action)


def test_an_env_kernel_is_refused_a_box_of_whole_actions():
    class Orders(KernelEnv):
        def make_kernel(self, random):
            return None

    with pytest.raises(ValueError, match="float32 or float64"):
        Orders(1, gym.spaces.Box(0, 5, (1,), np.int64))
