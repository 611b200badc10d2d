"""Envs as people really write them."""

import random

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete

from agents import Reinforce, SB3Agent, evaluate, load, train
from tests.helpers import Averager

NOISES = {
    "numpy": lambda env: np.random.random(),  # noqa: NPY002
    "random": lambda env: random.random(),
    "torch": lambda env: torch.rand(()).item(),
    "action_space": lambda env: env.action_space.sample(),
    "observation_space": lambda env: env.observation_space.sample(),
}


class Noisy(gym.Env):
    def __init__(self, source):
        self.observation_space, self.action_space, self.source = Discrete(9), Discrete(9), source

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, float(NOISES[self.source](self)), True, False, {}


@pytest.mark.parametrize("source", NOISES)
@pytest.mark.parametrize("agent", ["gradient-bandit", "a2c", Averager])
def test_a_run_repeats_whatever_its_env_draws_from(agent, source):
    random.seed(5)
    options = {"env_kwargs": {"source": source}, "runs": 2, "steps": 40, "workers": 1}
    first, second, other = (train(agent, Noisy, seed=seed, **options).per_run for seed in (1, 1, 2))
    np.testing.assert_equal(first, second)
    assert len({*first["evaluated_return"], *other["evaluated_return"]}) > 2
    assert random.random() == random.Random(5).random()


@pytest.mark.parametrize("source", NOISES)
def test_so_do_a_lone_agent_its_reload_and_its_evaluation(source, tmp_path):
    whole, halved = (Reinforce(Noisy(source), seed=0).learn(steps) for steps in (40, 20))
    halved.save(tmp_path / "agent.zip")
    resumed = load(tmp_path / "agent.zip", halved.env).learn(20)
    np.testing.assert_array_equal(whole.preferences, resumed.preferences)
    np.testing.assert_array_equal(*(evaluate(whole, Noisy(source), 9).returns for _ in range(2)))


class Signs(gym.Env):
    """Naming the sign pays 1. Episodes are cut after two steps."""

    observation_space, action_space = Dict(sign=Box(-1, 1, (1,))), Discrete(2)

    def __init__(self, reuses):
        self.reuses, self.shown = reuses, {"sign": np.zeros(1, np.float32)}

    def show(self):
        self.shown["sign"][0] = self.np_random.choice([-1, 1])
        return self.shown if self.reuses else {"sign": self.shown["sign"].copy()}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.show(), {}

    def step(self, action):
        reward = float(action == (self.shown["sign"][0] > 0))
        return self.show(), reward, False, False, {}


@pytest.mark.parametrize("build", [Reinforce, lambda env, seed: SB3Agent(env, "a2c", seed=seed)])
def test_an_env_may_write_each_observation_into_the_same_array(build):
    agents = [build(gym.wrappers.TimeLimit(Signs(reuses), 2), seed=0).learn(100) for reuses in (False, True)]
    np.testing.assert_array_equal(*(agent.action_probabilities({"sign": np.ones(1, np.float32)}) for agent in agents))


def test_an_agent_may_keep_the_observations_that_it_is_given():
    class Keeper(Averager):
        def update(self, observation, action, reward, next_observation, *ends):
            kept.extend([observation["sign"], next_observation["sign"]])

    kept = []
    for reuses in (False, True):
        Keeper(gym.wrappers.TimeLimit(Signs(reuses), 2), seed=0).learn(20)
    np.testing.assert_array_equal(kept[:40], kept[40:])
