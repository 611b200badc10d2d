"""A twin with several envs: how they are made, seeded, counted and recorded."""

import random
import threading

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Discrete
from gymnasium.wrappers import NormalizeObservation, RecordEpisodeStatistics, TransformReward

from agents import FastA2C, FastDQN, FastPPO, compare, load, train
from gym_bandits.streams import run_seeds
from tests.helpers import assert_same_results

TWINS = [FastPPO, FastA2C, FastDQN]


class Numbered(gym.Env):
    """With a seed of i, modulo 3, it pays i + 1 at each step, and its episodes last 2 + i steps."""

    observation_space, action_space = Discrete(1), Discrete(2)
    seeds = []  # noqa: RUF012

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if seed is not None:
            self.number = seed % 3
            self.seeds.append(seed)
        self.age = 0
        return 0, {}

    def step(self, action):
        self.age += 1
        return 0, self.number + 1.0, self.age == 2 + self.number, False, {}


@pytest.fixture(autouse=True)
def _no_seeds_yet():
    Numbered.seeds.clear()


@pytest.mark.parametrize("env", [Numbered(), Numbered], ids=["object", "class"])
def test_copy_i_has_seed_plus_i_and_steps_count_over_all(env):
    steps = []
    agent = FastA2C(env, n_envs=3, seed=6).learn(10, on_step=lambda *step: steps.append(step[:2]))
    assert (Numbered.seeds, agent.num_timesteps, agent.num_episodes) == ([6, 7, 8], 12, 4)
    assert [reward for reward, _ in steps] == [1, 2, 3] * 4
    assert [place for place, (_, ended) in enumerate(steps) if ended] == [3, 7, 9, 11]


@pytest.mark.parametrize("budget", [{"steps": 35}, {"episodes": 12}], ids=str)
def test_each_copys_episodes_are_recorded_apart_and_only_up_to_the_budget(budget):
    seed = next(seed for seed in range(99) if run_seeds(seed, range(1))[0] % 3 == 0)
    result = train("fast-a2c", Numbered, agent_kwargs={"n_envs": 3}, workers=1, seed=seed, **budget)
    returns, lengths = [2] * 6 + [6] * 4 + [12] * 2, [2] * 6 + [3] * 4 + [4] * 2
    assert (result.per_run["steps"][0], result.per_run["episodes"][0]) == (35, 12)
    assert result.per_run["mean_reward"][0] == pytest.approx((12 * 6 - 3) / 35)
    assert result.per_run["mean_return"][0] == pytest.approx(np.mean(returns))
    assert result.curve("rollout/ep_len_mean").mean[-1] == pytest.approx(np.mean(lengths))
    if "episodes" in budget:
        assert sorted(result.curve("online/return").mean) == returns


@pytest.mark.parametrize("cls", TWINS)
def test_compiled_copies_play_as_those_in_python_do_in_one_call_or_several(cls):
    arguments = {"exploration_initial_eps": 0.05} if cls is FastDQN else {"n_steps": 8}
    compiled, watched, whole = (
        cls(env, n_envs=4, seed=1, **arguments)
        for env in ("RandomMDP-v0", RecordEpisodeStatistics(gym.make("RandomMDP-v0")), "RandomMDP-v0")
    )
    whole.learn(1000)
    for agent in (compiled, watched):
        agent.learn(500).learn(4).learn(496)
        assert (agent.num_timesteps, agent.num_episodes) == (1000, whole.num_episodes)
        np.testing.assert_array_equal(agent.parameters, whole.parameters)
    assert whole.update_count > 20


@pytest.mark.parametrize(
    ("name", "env"), [("fast-ppo", "CartPole-v1"), ("fast-a2c", "KArmed-v0"), ("fast-dqn", "CartPole-v1")]
)
def test_a_run_of_a_block_is_a_lone_agents_on_its_own_problem(name, env):
    many = train(name, env, runs=5, steps=601, agent_kwargs={"n_envs": 4})
    one = train(name, env, first_run=3, steps=601, agent_kwargs={"n_envs": 4})
    assert many.job().is_compiled
    np.testing.assert_equal(one.per_run, {key: values[3:4] for key, values in many.per_run.items()})
    np.testing.assert_array_equal(many.agent(3).parameters, one.agent(0).parameters)
    if env == "KArmed-v0":
        single = train(name, env, runs=5, steps=601)
        np.testing.assert_array_equal(many.per_run["best_value"], single.per_run["best_value"])
        np.testing.assert_allclose(
            many.per_run["mean_reward"] + many.per_run["regret"] / 601, many.per_run["best_value"], atol=4.5 / 601**0.5
        )


def test_an_experiment_in_python_records_what_a_compiled_one_does():
    def watched():
        return RecordEpisodeStatistics(gym.make("RandomMDP-v0"))

    options = {"runs": 2, "steps": 500, "agent_kwargs": {"n_envs": 3}, "workers": 1, "points": 10}
    compiled, in_python = (train("fast-a2c", env, **options) for env in ("RandomMDP-v0", watched))
    assert compiled.job().is_compiled and not in_python.job().is_compiled
    np.testing.assert_equal(compiled.per_run, in_python.per_run)
    assert_same_results(in_python, train("fast-a2c", watched, **options | {"workers": 2}))


def test_ppo_learns_cartpole_from_eight_envs():
    arguments = {"n_envs": 8, "n_steps": 32, "batch_size": 256, "gae_lambda": 0.8, "gamma": 0.98, "n_epochs": 20}
    result = train("fast-ppo", "CartPole-v1", runs=3, steps=40_000, agent_kwargs=arguments | {"learning_rate": 0.001})
    assert np.median(result.per_run["evaluated_return"]) > 300  # Random play has 22.


@pytest.mark.parametrize("cls", TWINS)
def test_a_saved_one_keeps_its_steps_and_goes_on(cls, tmp_path):
    agent = cls("CartPole-v1", n_envs=3, seed=0).learn(9).learn(12)
    agent.save(tmp_path / "agent.zip")
    loaded = load(tmp_path / "agent.zip", "CartPole-v1")
    np.testing.assert_equal(loaded.get_state()["kernel"], agent.get_state()["kernel"])
    assert (loaded.n_envs, loaded.learn(30).num_timesteps) == (3, 51)


def test_copies_share_the_statistics_of_a_normalising_wrapper():
    agent = FastA2C(NormalizeObservation(gym.make("CartPole-v1")), n_envs=4, seed=0).learn(200)
    assert agent.env.obs_rms.count == pytest.approx(200 + 4 + agent.num_episodes, abs=0.01)


def test_a_loop_of_ones_own_takes_a_vector_envs_batches():
    agent = FastPPO("Pendulum-v1", n_envs=2, n_steps=4, policy_kwargs={"log_std_init": 3.0}, seed=0)
    seen = np.zeros((2, 3))
    actions = agent.act(seen)
    agent.update(seen, actions, [0, 0], seen, [False, False], [False, False])
    drawn = agent.get_state()["kernel"]["trajectory.action"]
    assert np.abs(drawn).max() > 2
    np.testing.assert_allclose(actions, drawn.clip(-2, 2), rtol=1e-6)
    with pytest.raises(ValueError, match="reward must have an entry for each of 2 envs"):
        agent.update(seen, actions, 0.0, seen, [False, False], [False, False])


def test_a_twin_with_more_envs_does_not_stand_for_the_real_one():
    result = compare([("fast-a2c", {"n_envs": 2}), "a2c"], "KArmed-v0", steps=20, workers=1)
    assert "its twin" not in str(result)


def locked():
    env = Numbered()
    env.lock = threading.Lock()
    return env


def reading_itself():
    env = Numbered()
    return TransformReward(env, lambda reward: reward + env.age)


class Watchful(FastA2C):
    def update(self, *step):
        super().update(*step)


ONE = Numbered()


@pytest.mark.parametrize(
    ("work", "message"),
    [
        (lambda: FastA2C("KArmed-v0", n_envs=0), "n_envs must be"),
        (lambda: FastA2C("KArmedDrifting-v0", n_envs=2), "would drift apart"),
        (lambda: FastPPO("KArmed-v0", n_envs=4096, n_steps=10**6), "n_steps × n_envs"),
        (lambda: FastA2C(locked(), n_envs=2).learn(4), "cannot be copied.*give a function"),
        (lambda: FastA2C(reading_itself(), n_envs=2).learn(4), "TransformReward.func would go on reading the first"),
        (lambda: FastA2C(lambda: ONE, n_envs=2).learn(4), "a new env at each call"),
        (lambda: Watchful("KArmed-v0", n_envs=2).learn(4), "overrides update"),
        (lambda: train("fast-a2c", "KArmed-v0", steps=15, agent_kwargs={"n_envs": 8}), "at least 16 steps"),
    ],
)
def test_what_cannot_have_copies_is_refused(work, message):
    with pytest.raises(ValueError, match=message):
        work()


@pytest.mark.parametrize("make", [locked, reading_itself])
def test_a_function_makes_what_cannot_be_copied(make, tmp_path):
    agent = FastA2C(make, n_envs=2).learn(4)
    agent.save(tmp_path / "agent.zip")
    assert load(tmp_path / "agent.zip", make).learn(4).num_timesteps == 8
    assert FastA2C.from_sb3(agent.to_sb3(), make).learn(4).num_timesteps == 8
    assert train("fast-a2c", make, steps=4, agent_kwargs={"n_envs": 2}, workers=1).agent(0).learn(4).num_timesteps == 8


class Noisy(gym.Env):
    """It pays `level`, which it draws at its first reset, and noise from a generator of its own."""

    observation_space, action_space = Discrete(1), Discrete(2)

    level = None

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.level = self.np_random.normal() if self.level is None else self.level
        return 0, {}

    def step(self, action):
        return 0, self.level + self.noise(), True, False, {}

    def noise(self):
        return 0.0


def rewards_of(agent):
    rewards = []
    agent.learn(agent.n_envs, on_step=lambda reward, *_: rewards.append(reward))
    return rewards


@pytest.mark.parametrize("generator", [np.random.default_rng, np.random.RandomState, random.Random])
def test_copies_do_not_repeat_the_noise_of_an_envs_own_generator(generator):
    class Own(Noisy):
        def noise(self):
            return self.parts["generator"].random()

    env = Own()
    env.parts = {"generator": generator(0)}
    assert len(set(rewards_of(FastA2C(env, n_envs=4, seed=0)))) == 4


def test_copies_share_a_problem_that_is_drawn_at_the_first_reset():
    many, one = (train("fast-a2c", Noisy, steps=8, runs=2, workers=1, agent_kwargs={"n_envs": n}) for n in (4, 1))
    np.testing.assert_allclose(many.per_run["mean_reward"], one.per_run["mean_reward"])


def test_a_change_to_the_env_reaches_every_copy():
    agent = FastA2C(Noisy(), n_envs=3, seed=0).learn(3)
    agent.env.level = 7.0
    assert rewards_of(agent) == [7, 7, 7]

    agent = FastDQN("FrozenLake-v1", n_envs=3, seed=0).learn(3)
    agent.env.unwrapped.P = {state: {action: [(1.0, 0, 5.0, True)] for action in range(4)} for state in range(16)}
    assert agent.learn(3).get_state()["kernel"]["replay.reward"].tolist() == [0, 0, 0, 5, 5, 5]
