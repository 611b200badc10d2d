"""An env in Python is stepped from the compiled loop, and nobody can tell but by the speed."""

import traceback

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from hypothesis import given
from hypothesis import strategies as st

from agents import ActorCritic, FastA2C, FastDQN, GradientBandit, Reinforce, Sarsa, load, train
from agents.core import spaces
from agents.core.observations import Flattened, Indexed
from tests.helpers import Spaces, assert_mean_is


def wrapped(env_id, **arguments):
    return gym.wrappers.TransformReward(gym.make(env_id, **arguments), float)


@pytest.mark.parametrize(
    ("cls", "make"),
    [
        (GradientBandit, lambda: wrapped("KArmedContextual-v0")),
        (Sarsa, lambda: gym.make("Blackjack-v1")),
        (ActorCritic, lambda: wrapped("CartPole-v1", max_episode_steps=15)),
        (Reinforce, lambda: wrapped("Pendulum-v1", max_episode_steps=9)),
        (Reinforce, lambda: Spaces(Dict(a=Box(0, 1, (2,)), b=Discrete(3)), Box(-1, 1, (2,), np.float64))),
        (FastA2C, lambda: wrapped("Pendulum-v1", max_episode_steps=9)),
        (FastDQN, lambda: wrapped("CartPole-v1")),
    ],
)
def test_the_loop_learns_what_calls_of_act_and_update_do(cls, make):
    class Stepped(cls):
        def update(self, *step):
            super().update(*step)

    looped, stepped = (one(make(), seed=0).learn(300).learn(episodes=3) for one in (cls, Stepped))
    assert (looped.takes_the_loop, stepped.takes_the_loop) == (True, False)
    assert (looped.num_timesteps, looped.num_episodes) == (stepped.num_timesteps, stepped.num_episodes)
    np.testing.assert_equal(looped.get_state()["kernel"], stepped.get_state()["kernel"])


@pytest.mark.parametrize("error", [KeyError("out of stock"), KeyboardInterrupt()], ids=repr)
def test_what_an_env_raises_comes_through_with_its_traceback_and_the_agent_goes_on(error):
    def restock(reward):
        if agent.num_timesteps == 7 and not raised:
            raised.append(error)
            raise error
        return reward

    raised, agent = [], Reinforce(gym.wrappers.TransformReward(gym.make("Chain-v0"), restock))
    with pytest.raises(type(error)) as caught:
        agent.learn(100)
    assert (caught.value, traceback.extract_tb(error.__traceback__)[-1].name) == (error, "restock")
    assert agent.learn(5).num_timesteps == 12


@pytest.mark.parametrize("cls", [Reinforce, ActorCritic])
def test_an_env_may_ask_the_agent_for_its_opinion(cls):
    def consulting(reward):
        asked.predict(np.ones(4, np.float32))
        return reward

    asked = cls(gym.wrappers.TransformReward(gym.make("CartPole-v1"), consulting), seed=0)
    alone = cls(wrapped("CartPole-v1"), seed=0)
    np.testing.assert_array_equal(asked.learn(600).parameters, alone.learn(600).parameters)


def test_on_step_may_write_to_the_parameters_and_save(tmp_path):
    def on_step(reward, *_):
        rewards.append(reward)
        agent.preferences[:] = 100 * np.eye(2)[agent.num_timesteps % 2]
        agent.save(tmp_path / "agent.zip")

    rewards, agent = [], GradientBandit(gym.make("KArmed-v0", means=[0, 1], noise=0), seed=0)
    agent.learn(5, on_step=on_step)
    assert (rewards[1:], load(tmp_path / "agent.zip", agent.env).num_timesteps) == ([1, 0, 1, 0], 5)


@pytest.mark.parametrize("env_id", ["Chain-v0", "CartPole-v1"])
def test_scoring_leaves_the_agent_as_the_training_left_it(env_id):
    result = train("reinforce", lambda: wrapped(env_id), steps=500, workers=1)
    scored = result.agent(0)
    alone = Reinforce(wrapped(env_id), seed=scored.seed).learn(500)
    np.testing.assert_equal(scored.get_state()["kernel"], alone.get_state()["kernel"])


def test_the_score_on_a_python_env_averages_the_exact_value():
    def watched():
        return gym.wrappers.RecordEpisodeStatistics(gym.make("RandomMDP-v0"))

    per_run = train("reinforce", watched, runs=60, steps=500, evaluation_episodes=5, workers=1).per_run
    assert_mean_is(per_run["evaluated_return"] - per_run["final_value"], 0)


SPACES = [
    Discrete(3),
    Discrete(3, start=-1),
    MultiDiscrete([2, 3]),
    MultiDiscrete([2, 3], start=[1, 0]),
    Tuple([Discrete(2), Discrete(3)]),
    Tuple([Discrete(2), Tuple([Discrete(3, start=4)])]),
    Box(-1, 1, (3,)),
    Box(-1, 1, (50,)),
    Box(0, 9, (2, 2), np.uint8),
    MultiBinary(3),
    Dict(z=Box(-1, 1, (2, 1), np.float64), a=Discrete(3), m=MultiBinary(2)),
    Tuple([Box(0, 1, (1,)), Dict(a=Discrete(2))]),
]


@pytest.mark.parametrize("space", SPACES, ids=str)
@given(seed=st.integers(0, 999))
def test_the_quick_readers_give_what_the_checked_ones_do(space, seed):
    space.seed(seed)
    rows = Flattened(space, "")
    for observation in (space.sample(), space.sample()):
        np.testing.assert_array_equal(rows.encode(observation), gym.spaces.flatten(space, observation).astype("f"))
        if spaces.count(space):
            assert Indexed(space, "").encode(observation) == spaces.index(space, observation)


@pytest.mark.parametrize(
    ("space", "observation"),
    [
        (Box(-1, 1, (2,)), np.float32([0, np.nan])),
        (Box(-1, 1, (50,)), np.full(50, np.inf, np.float32)),
        (Dict(a=Box(-1, 1, (1,)), b=Discrete(2)), {"a": np.float32([np.inf]), "b": 0}),
        (Dict(a=Box(-1, 1, (1,)), b=Discrete(2)), {"a": np.float32([0]), "b": 2}),
        (Dict(a=Box(-1, 1, (1,)), b=Discrete(2)), {"a": np.float32([0]), "c": 0}),
        (Tuple([Discrete(2), Discrete(3)]), (0, 3)),
        (Tuple([Discrete(2), Discrete(3)]), (0, -1)),
        (Tuple([Discrete(2), Discrete(3)]), (0, 1, 2)),
    ],
    ids=str,
)
def test_an_observation_outside_its_space_is_the_envs_fault(space, observation):
    env = Spaces(space, Discrete(2))
    env.step = lambda _: (observation, 0.0, False, False, {})
    with pytest.raises(ValueError, match=r"Spaces\.step returned, observation"):
        Reinforce(env).learn(3)


def test_a_policy_that_diverges_does_not_use_up_the_budget():
    agent = Reinforce(wrapped("Pendulum-v1"), step_size=1e40, seed=0)
    with pytest.raises(FloatingPointError, match="diverged"):
        agent.learn(10**7)
    assert agent.num_timesteps < 10**6
