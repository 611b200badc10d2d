"""Behind normalising wrappers, monitors and masks, a score still says what the policy is worth."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.wrappers import NormalizeObservation, NormalizeReward, RecordEpisodeStatistics, TransformReward
from sb3_contrib.common.wrappers import ActionMasker
from stable_baselines3 import PPO
from stable_baselines3.common.monitor import Monitor

from agents import FastPPO, RandomAgent, SB3Agent, compare, evaluate, load, load_result, train
from agents.cli import main
from tests.helpers import SIGMAS

SETTINGS = {"gamma": 0, "learning_rate": 0.003, "n_steps": 128}


def doubled(env):
    return TransformReward(env, lambda reward: 2 * reward)


@pytest.mark.parametrize(
    ("wrappers", "reward"),
    [
        ([NormalizeReward], 3),
        ([doubled], 6),
        ([doubled, NormalizeReward], 6),
        ([NormalizeReward, doubled, NormalizeReward], 3),
        ([Monitor, doubled], 3),
        ([RecordEpisodeStatistics, doubled, NormalizeReward], 3),
        ([doubled, Monitor, doubled], 6),
        ([NormalizeReward, RecordEpisodeStatistics], 3),
    ],
)
@pytest.mark.parametrize("agent", ["ucb", "a2c"])
def test_the_reward_that_counts_is_a_monitors_or_else_the_one_beneath_the_normalisation(agent, wrappers, reward):
    def make():
        env = gym.make("KArmed-v0", means=[3, 3], noise=0)
        for wrapper in wrappers:
            env = wrapper(env)
        return env

    result = train(agent, make, steps=20, evaluation_episodes=2, workers=1)
    figures = [result.per_run[name][0] for name in ("mean_reward", "final_return", "evaluated_return")]
    figures += [result.curve("rollout/ep_rew_mean").mean[-1], evaluate(result.agent(0), make(), 2).sampled.value]
    assert figures == [reward] * 5


def test_a_learner_beats_random_play_behind_normalised_rewards():
    def costs():
        return NormalizeReward(gym.make("KArmed-v0", means=[-10, -12], noise=0))

    result = compare(["epsilon-greedy", "random"], costs, runs=5, steps=1000, workers=1, evaluation_episodes=100)
    assert result["random"].per_run["evaluated_return"].mean() == pytest.approx(-11, abs=SIGMAS / np.sqrt(500))
    assert result["epsilon-greedy"].per_run["evaluated_return"].tolist() == [-10] * 5


class Day(gym.Env):
    """Pays 1 an hour for action 0 before hour 30, and for action 1 from then on. The best return is 40."""

    observation_space, action_space = gym.spaces.Box(0, 40, (1,)), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.hour = 0
        return np.float32([0]), {}

    def step(self, action):
        reward = float(action == (self.hour >= 30))
        self.hour += 1
        return np.float32([self.hour]), reward, self.hour == 40, False, {}


def day():
    return NormalizeObservation(Day())


def greedy_return(agent):
    return evaluate(agent, day(), 1, deterministic=True).returns[0]


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    return train("fast-ppo", day, agent_kwargs=SETTINGS, steps=4096, workers=1, logdir=tmp_path_factory.mktemp("runs"))


def test_observation_statistics_go_wherever_the_policy_goes(result, tmp_path):
    agent = result.agent(0)
    agent.save(tmp_path / "agent.zip")
    others = [load(tmp_path / "agent.zip", day()), load_result(result.folder)["fast-ppo"].agent(0), agent.to_sb3()]
    others.append(FastPPO.from_sb3(others[-1], day()))
    assert greedy_return(agent) > 37
    assert [greedy_return(other) for other in others] == [greedy_return(agent)] * 4


def test_the_command_scores_with_them_too(result, tmp_path, capsys):
    assert main(["evaluate", str(result.folder), "--episodes", "1", "--deterministic", "--logdir", str(tmp_path)]) == 0
    assert f"| {greedy_return(result.agent(0)):g} " in capsys.readouterr().out


def test_the_policy_is_lost_with_other_statistics(result):
    agent = result.agent(0)
    agent.env.obs_rms.mean[:], agent.env.obs_rms.var[:] = 0, 1
    assert greedy_return(agent) < 20


@pytest.mark.parametrize("build", [FastPPO, SB3Agent])
def test_scoring_moves_no_statistics(build):
    agent, other = build(day(), n_steps=16, seed=0).learn(50), day()
    before = agent.env.obs_rms.count, other.obs_rms.count
    evaluate(agent, agent.env, 2), evaluate(agent, other, 2)
    assert (agent.env.obs_rms.count, other.obs_rms.count) == before
    assert agent.learn(5).env.obs_rms.count > before[0]


def test_an_agent_keeps_its_statistics_when_another_takes_over_its_env(result):
    agent = result.agent(0)
    score = greedy_return(agent)
    agent.env.unwrapped.step = lambda _: (np.float32([0]), 0.0, True, False, {})
    RandomAgent(agent.env).learn(20_000)
    assert (agent.env.obs_rms.mean[0] < 5, greedy_return(agent)) == (True, score)


def test_an_env_without_the_normaliser_is_refused(result, tmp_path):
    bare = Day()
    bare.observation_space = day().observation_space
    result.agent(0).save(tmp_path / "agent.zip")
    for attempt in (lambda: evaluate(result.agent(0), bare), lambda: load(tmp_path / "agent.zip", bare)):
        with pytest.raises(ValueError, match="NormalizeObservation"):
            attempt()


def test_a_plain_sb3_file_which_lacks_the_statistics_is_refused(result, tmp_path):
    result.agent(0).to_sb3().save(tmp_path / "model.zip")
    for use in (evaluate, FastPPO.from_sb3):
        (env := day()).reset()
        with pytest.raises(ValueError, match="obs_rms"):
            use(PPO.load(tmp_path / "model.zip", device="cpu"), env)


def test_maskable_ppo_is_scored_under_its_masks():
    """An allowed move costs 1 at most, and an episode has 200 steps. Only forbidden moves cost 10."""

    def taxi():
        return ActionMasker(gym.make("Taxi-v4"), lambda env: env.unwrapped.action_mask(env.unwrapped.s) == 1)

    options = {"agent_kwargs": {"n_steps": 64}, "steps": 64, "evaluation_episodes": 2, "workers": 1}
    result = train("sb3_contrib:MaskablePPO", taxi, **options)
    agent = result.agent(0)
    scores = [evaluate(one, taxi(), 2).returns.min() for one in (agent, agent.model)]
    assert min(result.per_run["evaluated_return"][0], *scores) >= -200
    with pytest.raises(ValueError, match="action_masks"):
        evaluate(agent, "Taxi-v4")
