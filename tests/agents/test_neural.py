import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete
from scipy import stats

from agents import Reinforce, evaluate, train
from agents.neural import collection
from agents.neural.heads import Gaussian
from gym_bandits import FiniteMDP
from tests.helpers import Spaces


def test_defaults_learn_cartpole():
    assert evaluate(Reinforce("CartPole-v1", seed=0).learn(80_000), "CartPole-v1", 10).sampled.value > 400


def test_defaults_learn_acrobot():
    """A uniform policy hardly ever ends before the limit, and scores about −499."""
    assert evaluate(Reinforce("Acrobot-v1", seed=0).learn(60_000), "Acrobot-v1", 10).sampled.value > -200


@pytest.mark.parametrize("actions", [Box(-1, 1, (2,)), Box(-np.inf, np.inf, (1,)), Box(0.5, 3, (1, 2))], ids=str)
def test_the_gaussian_head_learns(actions):
    env = Spaces(Dict(place=Box(0, 1, (2,)), kind=Discrete(2)), actions)
    agent = Reinforce(env, seed=0).learn(4000)
    assert agent.predict(env.reset(seed=0)[0], deterministic=True)[0] == pytest.approx(0.5, abs=0.15)
    assert evaluate(agent, env, 100).sampled.value > -0.1


def test_a_clipped_action_has_the_probability_of_its_tail():
    means, log_deviation = torch.full((3, 1), 8 * 0.3, dtype=torch.float64), torch.zeros(1)
    logs = Gaussian(Box(-1, 1, (1,))).log_probability_and_entropy(
        means, log_deviation, np.array([[-1.0], [1.0], [0.5]])
    )[0]
    normal = stats.norm(0.3)
    assert logs.numpy() == pytest.approx(
        [normal.logcdf(-1), normal.logsf(1), normal.logpdf(0.5) + np.log(2 * np.pi) / 2]
    )


@pytest.mark.parametrize("baseline", ["none", "mean", "leave_one_out"])
@pytest.mark.parametrize("returns", ["to_go", "total"])
def test_a_network_with_no_hidden_layer_moves_as_the_table_does(baseline, returns):
    """Its weights for one-hot observations are a table, so the two must weigh steps alike."""
    shared = {
        "gamma": 0.8,
        "baseline": baseline,
        "returns": returns,
        "episodes_per_update": 3,
        "optimizer": "sgd",
        "entropy": 0.1,
    }
    table, network = (
        Reinforce("RandomMDP-v0", 1e-4, policy=policy, hidden=(), **shared) for policy in ("table", "mlp")
    )
    rng = np.random.default_rng(0)
    for length in rng.integers(1, 5, 6):
        for t in range(length):
            step = rng.integers(20), rng.integers(4), rng.normal(1), 0, t == length - 1, False
            table.update(*step), network.update(*step)
    weights = network.network.actor.split(network.network.actor.parameters)[0][:-1]
    np.testing.assert_allclose(weights, table.preferences, atol=1e-3 * np.abs(table.preferences).max())


def test_filler_steps_are_neither_learned_from_nor_scored():
    """Episodes last one step or several, and every real step pays 1."""
    mdp = FiniteMDP.from_table([[[(0.5, 0, 1, True), (0.5, 0, 1, False)]] * 2])
    assert collection.vector_form(gym.make("Tabular-v0", mdp=mdp), 4).num_envs == 4
    result = train("reinforce", "Tabular-v0", steps=301, env_kwargs={"mdp": mdp}, agent_kwargs={"policy": "mlp"})
    assert (result.per_run["mean_reward"][0], result.per_run["steps"][0]) == (1, 301)


def test_the_vector_form_is_used_only_for_an_untouched_env():
    changed = gym.make("CartPole-v1")
    changed.unwrapped.length = 2.0
    assert collection.vector_form(gym.make("CartPole-v1", max_episode_steps=7), 3).max_episode_steps == 7
    assert collection.vector_form(changed, 3) is None
    assert collection.vector_form(gym.wrappers.ClipReward(gym.make("CartPole-v1"), 0, 0.5), 3) is None


def test_a_table_learns_blackjack():
    """A uniform policy scores about −0.39, and always sticking −0.18."""
    assert evaluate(Reinforce("Blackjack-v1", 0.2, seed=0).learn(40_000), "Blackjack-v1", 4000).sampled.low > -0.18


def test_divergence_is_an_error_and_never_a_silent_nan():
    with pytest.raises(FloatingPointError, match="diverged"):
        Reinforce("CartPole-v1", 1e40, optimizer="sgd", seed=0).learn(3000)
