"""What every agent promises, SB3's included."""

import copy
import pickle
import random

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete, MultiBinary, MultiDiscrete, Sequence, Tuple
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor

import agents
from agents.core import loading
from agents.core.names import AGENTS
from gym_bandits import exact, inspection
from tests.helpers import BANDITS, IDS, Averager, Spaces, assert_mean_is, make

SB3 = {
    "ppo": {"n_steps": 32, "n_epochs": 3, "learning_rate": 0.01},
    "a2c": {"n_steps": 8, "learning_rate": 0.003},
    "dqn": {"learning_starts": 16, "learning_rate": 0.01, "buffer_size": 1000},
}
STEADY = {"fast-dqn": {"exploration_initial_eps": 0.2, "exploration_final_eps": 0.2}}  # A schedule follows each budget.
OURS = [name for name in AGENTS if name not in SB3] + ["neural"]
ALL = [*OURS, *SB3]
FOR_BANDITS = ("gradient-bandit", "epsilon-greedy", "ucb", "thompson")


def build(name, env, seed=0):
    if name in SB3:
        return agents.SB3Agent(env, name, seed=seed, **SB3[name])
    if name.startswith("fast-"):
        return loading.agent_class(name)(env, seed=seed, **SB3[name.removeprefix("fast-")] | STEADY.get(name, {}))
    if name == "neural":
        return agents.Reinforce(env, policy="mlp", seed=seed)
    return Averager(env, seed=seed) if name == "plain" else loading.agent_class(name)(env, seed=seed)


def tiny():
    return gym.make("KArmedContextual-v0", means=[[0, 1, 0], [1, 0, 0]], noise=0.1)


def trace(agent, steps):
    rewards = []
    agent.learn(steps, on_step=lambda reward, *_: rewards.append(reward))
    return rewards


def global_states():
    _, key, position, *_ = np.random.get_state()  # noqa: NPY002
    return random.getstate(), key.tolist(), position, torch.get_rng_state().tolist()


@pytest.mark.parametrize("name", ALL)
def test_it_learns_a_tiny_task_and_predicts_by_its_probabilities(name):
    agent = build(name, tiny())
    assert agent.learn(600) is agent
    table = agent.action_probabilities(np.array([0, 1]))
    assert table.sum(1) == pytest.approx([1, 1])
    assert agent.action_probabilities(1) == pytest.approx(table[1], abs=1e-6)
    assert exact.value(exact.model(tiny()), table) == (
        pytest.approx(1 / 3) if name == "random" else pytest.approx(1, abs=0.25)
    )
    actions, state = agent.predict(np.zeros(4000, int))
    assert state is None
    assert np.eye(3)[actions].mean(0) == pytest.approx(table[0], abs=4.5 * 0.5 / np.sqrt(4000))
    assert agent.predict(1, deterministic=True)[0] == table[1].argmax()


@pytest.mark.parametrize("name", [*ALL, "plain"])
def test_sb3s_evaluate_policy_accepts_it(name):
    agent = build(name, gym.make("KArmed-v0", means=[0, 1], noise=0)).learn(300)
    mean, _ = evaluate_policy(agent, Monitor(gym.make("KArmed-v0", means=[0, 1], noise=0)), 21)
    assert mean == 0 if name == "random" else mean > 0.7


@pytest.mark.parametrize("name", [*ALL, "plain"])
def test_the_seed_alone_fixes_the_run_and_predict_changes_nothing(name, tmp_path):
    before = global_states()
    first, second = build(name, tiny()), build(name, tiny())
    assert trace(first, 70) == trace(second, 70) != trace(build(name, tiny(), seed=1), 70)
    second.predict(np.array([0, 1, 1]))
    assert trace(first, 50) == trace(second, 50)
    assert (first.num_timesteps, first.num_episodes) == (120, 120)
    first.save(tmp_path / "agent.zip")
    agents.load(tmp_path / "agent.zip", tiny())
    assert global_states() == before


@pytest.mark.parametrize("name", [name for name in ALL if name not in FOR_BANDITS])
def test_the_budget_is_exact_in_steps_and_in_episodes(name):
    env = gym.wrappers.RecordEpisodeStatistics(gym.make("Chain-v0", max_episode_steps=7))
    agent = build(name, env).learn(75)
    assert sum(env.length_queue) + env.episode_lengths == agent.num_timesteps == 75
    done = env.episode_count
    agent.learn(episodes=9)
    assert (env.episode_count - done, env.episode_lengths, agent.num_episodes) == (9, 0, done + 9)


@pytest.mark.parametrize("name", ALL)
def test_a_reload_has_the_same_policy(name, tmp_path):
    agent = build(name, tiny()).learn(100)
    agent.save(tmp_path / "agent.zip")
    loaded = agents.load(tmp_path / "agent.zip", tiny())
    assert (type(loaded), loaded.hyperparameters, loaded.num_timesteps) == (type(agent), agent.hyperparameters, 100)
    np.testing.assert_array_equal(loaded.policy_table(), agent.policy_table())
    assert loaded.learn(64).num_timesteps == 164


@pytest.mark.parametrize(
    ("name", "env_id"),
    [(name, "KArmedDrifting-v0") for name in (*OURS, "plain")]
    + [
        (name, env_id)
        for name in ("reinforce", "actor-critic", "neural", "sarsa")
        for env_id in ("FrozenLake-v1", "Blackjack-v1")
    ]
    + [
        ("neural", "CartPole-v1"),
        ("neural", "Pendulum-v1"),
        ("reinforce", "RandomMDP-v0"),
        ("exact-gradient", "Chain-v0"),
    ],
)
def test_ours_go_on_to_the_bit_after_a_reload(name, env_id, tmp_path):
    half = 1701 if env_id == "Pendulum-v1" else 503
    whole, halved = build(name, env_id).learn(2 * half), build(name, env_id).learn(half)
    halved.save(tmp_path / "half.zip")
    resumed = agents.load(tmp_path / "half.zip", halved.env).learn(half)
    states = whole.get_state(), resumed.get_state()
    np.testing.assert_equal(
        *(state | {"Agent": {k: v for k, v in state["Agent"].items() if "rng" not in k}} for state in states)
    )
    assert trace(whole, 20) == trace(resumed, 20)


@pytest.mark.parametrize("name", [name for name in ALL if name != "exact-gradient"])
@pytest.mark.parametrize(
    "seen",
    [Discrete(3, start=-1), MultiDiscrete([2, 2], start=[5, -1]), Tuple([Discrete(2), Discrete(2, start=3)])],
    ids=str,
)
def test_spaces_that_do_not_start_at_zero(name, seen):
    env = Spaces(seen, Discrete(3, start=-1))
    agent, observations = build(name, env).learn(400), [env.reset(seed=seed)[0] for seed in range(8)]
    actions = agent.predict(observations if isinstance(seen, Tuple) else np.array(observations), deterministic=True)[0]
    assert actions.tolist() == [-1 if name == "random" else 1] * 8
    assert agent.predict(observations[0])[0].shape == ()


@pytest.mark.parametrize("name", ALL)
def test_unsupported_spaces_are_refused_at_construction(name):
    with pytest.raises(ValueError, match=r"Sequence|no exact model"):
        build(name, Spaces(Discrete(2), Sequence(Discrete(2))))
    if name not in ("neural", "reinforce", "actor-critic", "grpo", "ppo", "a2c", "fast-ppo", "fast-a2c", "random"):
        with pytest.raises(ValueError, match=r"Box|no exact model"):
            build(name, Spaces(Discrete(2), Box(0, 1)))
    if name != "random":
        with pytest.raises(ValueError, match=r"Sequence|no exact model"):
            build(name, Spaces(Sequence(Discrete(2)), Discrete(2)))


@pytest.mark.parametrize("name", OURS)
def test_a_bad_step_is_named_and_changes_nothing(name):
    agent, twin = build(name, tiny()), build(name, tiny())
    bad = [("action", (0, action, 1.0)) for action in (-1, 3, 1.5)] + [
        ("reward", (0, 0, r)) for r in (np.nan, np.inf, "1")
    ]
    for cause, step in bad + [("observation", (2, 0, 1.0))] * (name != "random"):
        with pytest.raises(ValueError, match=cause):
            agent.update(*step, 0, True, False)
    assert trace(agent, 40) == trace(twin, 40)


@pytest.mark.parametrize("name", ALL)
def test_a_misspelt_hyperparameter_is_named(name):
    with pytest.raises(ValueError, match=r"'sed'.*nearest"):
        loading.agent_class(name.replace("neural", "reinforce"))(
            "KArmed-v0", sed=1, **{"algorithm": name} if name in SB3 else {}
        )


@pytest.mark.parametrize("name", FOR_BANDITS)
@pytest.mark.parametrize("env_id", ["ShortCorridor-v0", "FrozenLake-v1", "CartPole-v1"])
def test_bandit_agents_refuse_mdps_and_name_reinforce(name, env_id):
    with pytest.raises(ValueError, match="reinforce"):
        build(name, env_id)


@pytest.mark.parametrize("name", FOR_BANDITS)
def test_bandit_agents_learn_other_peoples_bandits(name):
    """Its best arm pays 10, and the others at most 5. It never terminates, and shows a constant Box."""
    env = gym.make("buffalo_gym:Buffalo-v0", arms=3, disable_env_checker=True)
    agent = build(name, env)
    assert np.mean(trace(agent, 900)[-200:]) > 8
    assert agent.action_probabilities(np.zeros((4, 1))).shape == (4, 3)


@pytest.mark.parametrize("name", [*FOR_BANDITS, "reinforce", "actor-critic", "grpo", "exact-gradient"])
@pytest.mark.parametrize("env_id", IDS)
def test_with_no_arguments_it_improves_without_collapsing(name, env_id):
    env = make(env_id)
    mdp = exact.model(env)
    if (name in FOR_BANDITS and env_id not in BANDITS) or (name == "actor-critic" and mdp.aliased):
        with pytest.raises(ValueError, match="reinforce"):
            build(name, env)
        return
    gains, shares = [], []
    for seed in range(1 if name == "exact-gradient" else 10):
        agent = build(name, env, seed)
        if name == "exact-gradient" and env_id not in BANDITS:  # Each of its episodes solves the whole model.
            agent.learn(episodes=30_000 if env_id == "TokenTree-v0" else 1000)
        else:
            agent.learn(5000 if env_id in BANDITS else 300_000)
        mdp = exact.model(env)
        start = exact.value(mdp, np.full((mdp.observation_count, mdp.action_count), 1 / mdp.action_count))
        gains.append((exact.value(mdp, agent.policy_table()) - start) / max(abs(start), exact.best_value(mdp) - start))
        shares.append((exact.value(mdp, agent.policy_table()) - start) / (exact.best_value(mdp) - start))
    # Of the way to the optimum. Drifting arms run away, and the corridor starts all but at its best.
    least = {"KArmedDrifting-v0": 0.3, "ShortCorridor-v0": 0.01}.get(env_id, 0.7)
    assert np.mean(shares) > least
    assert min(gains) > -0.1 or env_id == "KArmedDrifting-v0"  # There, even the best arm can drift below the others.


@pytest.mark.parametrize("name", ["reinforce", "neural", "ppo"])
def test_it_starts_afresh_when_someone_else_has_moved_the_env(name):
    """Otherwise it would act on the observation from before."""
    env = gym.wrappers.RecordEpisodeStatistics(gym.make("WindyGridworld-v0", max_episode_steps=50))
    agent = build(name, env).learn(35)
    env.step(0)
    agent.learn(episodes=1)
    assert agent.num_timesteps == 85
    assert list(env.length_queue) == [50]


def test_env_and_agent_draw_apart_under_one_seed():
    env = gym.make("KArmedBernoulli-v0", means=[0.5, 0.5])
    steps = []
    for seed in range(400):
        env.reset(seed=seed)
        action = agents.RandomAgent(env, seed=seed).act(0)
        steps.append(action == env.step(action)[1])
    assert_mean_is(steps, 0.5)
    assert inspection.kernel_env(env) is env.unwrapped


@pytest.mark.parametrize("name", [*OURS, "plain"])
def test_a_copy_or_a_pickle_goes_on_as_the_original_does(name):
    agent = build(name, tiny()).learn(50)
    copies = copy.deepcopy(agent), pickle.loads(pickle.dumps(agent))
    rewards = trace(agent, 200)
    assert [trace(one, 200) for one in copies] == [rewards, rewards]


@pytest.mark.parametrize(
    ("space", "mean"),
    [
        (Box(np.float32([-1, 2]), np.float32([0, 6])), [-0.5, 4]),
        (Box(np.float32([1, -np.inf]), np.float32([np.inf, np.inf])), [1 + np.sqrt(2 / np.pi), 0]),
        (Box(0, 3, (2, 2), np.int64), np.full((2, 2), 1.5)),
        (MultiDiscrete([2, 5], start=[7, -1]), [7.5, 1]),
        (MultiBinary(2), [0.5, 0.5]),
    ],
    ids=str,
)
def test_random_play_covers_any_space_of_numbers(space, mean):
    agent = agents.RandomAgent(Spaces(Discrete(2), space), seed=0)
    actions = [agent.act(0) for _ in range(2000)]
    assert all(map(space.contains, actions))
    assert_mean_is(actions, mean)
