"""SB3's algorithms and their twins under short budgets, and in many short calls."""

import re
from functools import partial

import numpy as np
import pytest
import torch

from agents import FastDQN, FastPPO, SB3Agent, compare, load, train

SMALL = {"policy_kwargs": {"net_arch": [4]}}


def weights(agent):
    return torch.nn.utils.parameters_to_vector(agent.model.policy.parameters()).detach().numpy()


def test_more_budget_never_gives_default_ppo_fewer_updates():
    budgets = [*range(16, 40), 1000, 2000, 2047, 2048, 2049, 4000, 8191, 8192, 8194, 10_000, 10_240, 10_242]
    updates = [FastPPO("KArmed-v0", n_epochs=1, seed=0, **SMALL).learn(steps).update_count for steps in budgets]
    assert updates == sorted(updates)
    assert (updates[0], updates[-3:]) == (4, [5, 5, 6])


def test_more_budget_gives_default_ppo_no_worse_a_policy():
    budgets = 1000, 2000, 2048, 4000
    scores = [train("fast-ppo", "CartPole-v1", runs=40, steps=n).per_run["evaluated_return"].mean() for n in budgets]
    assert (np.diff(np.log(scores)) > np.log(0.9)).all()


@pytest.mark.parametrize("budget", [{"steps": 17}, {"steps": 64}, {"steps": 1001}, {"episodes": 41}], ids=str)
@pytest.mark.parametrize("name", ["ppo", "dqn"])
def test_the_twin_and_the_real_one_follow_one_rule(name, budget):
    real, twin = compare([name, f"fast-{name}"], "KArmed-v0", workers=1, **budget).values()
    assert real.origin.settings.fitted == twin.origin.settings.fitted
    assert real.per_run["updates"] == twin.per_run["updates"] > 0


@pytest.mark.parametrize("build", [FastPPO, SB3Agent])
def test_a_budget_in_episodes_is_learned_from_in_quarters_too(build):
    assert build("CartPole-v1", n_epochs=1, seed=0).learn(episodes=40).update_count == 4


@pytest.mark.parametrize("name", ["ppo", "fast-ppo"])
def test_an_experiment_learns_from_its_last_steps(name):
    values = train(name, "KArmed-v0", steps=102, exact_points=102).curve("exact/value")
    assert values.x[1:][np.diff(values.mean) != 0].tolist() == [26, 52, 78, 102]


def test_from_10000_steps_on_the_defaults_are_sb3s_own():
    for name in ("fast-ppo", "fast-a2c", "fast-dqn"):
        result = train(name, "KArmed-v0", steps=10_000, agent_kwargs=SMALL)
        assert not result.origin.settings.fitted
    agent = SB3Agent("KArmed-v0", "ppo", n_epochs=1, seed=0, **SMALL)
    rollouts = []
    agent.learn(10_000, on_step=lambda *_: rollouts.append(agent.update_count))
    assert (np.flatnonzero(np.diff(rollouts)) + 2).tolist() == [*range(2048, 10_000, 2048), 10_000]


def test_the_table_says_who_made_few_updates_and_points_to_tuning():
    text = str(compare(["fast-ppo", "fast-a2c"], "KArmed-v0", runs=2, steps=400))
    assert re.search(r"fast-ppo made only 4 updates a run.*--tuned", text)
    assert "fast-a2c made" not in text


@pytest.mark.parametrize(("algorithm", "settings"), [("ppo", {"n_steps": 16, "n_epochs": 2}), ("a2c", {})])
def test_calls_of_one_step_learn_what_one_long_call_does(algorithm, settings):
    whole, stepped = (SB3Agent("CartPole-v1", algorithm, seed=0, **settings, **SMALL) for _ in range(2))
    for _ in range(50):
        stepped.learn(1)
    assert whole.learn(50).update_count == stepped.update_count > 2
    np.testing.assert_array_equal(weights(whole), weights(stepped))


@pytest.mark.parametrize("build", [FastDQN, partial(SB3Agent, algorithm="dqn")])
def test_default_dqn_learns_in_calls_of_one_step(build):
    agent = build("KArmed-v0", seed=0)
    for _ in range(120):
        agent.learn(1)
    assert agent.update_count == 5  # At every fourth step after the first 100, as in SB3.


def test_checkpoints_within_a_rollout_lose_no_steps(tmp_path):
    agent = SB3Agent("CartPole-v1", "ppo", n_steps=32, n_epochs=1, seed=0, **SMALL)
    for _ in range(10):
        agent.learn(10).save(tmp_path / "agent.zip")
        agent = load(tmp_path / "agent.zip", "CartPole-v1")
    assert (agent.num_timesteps, agent.model._n_updates) == (100, 3)
