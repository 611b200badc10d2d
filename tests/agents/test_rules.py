"""Each compiled rule against worked examples, and against a slow and obvious NumPy version."""

import copy
import gc
import pickle
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.special import softmax

from agents import UCB, ActorCritic, EpsilonGreedy, ExactGradient, GradientBandit, Reinforce, Thompson, load, train
from agents.estimators import true_values
from gym_bandits import FiniteMDP, exact
from tests.helpers import assert_mean_is, random_mdp

seeds = st.integers(0, 10**6)


def pull(agent, arm, reward, context=0):
    agent.update(context, arm, reward, context, True, False)


def two_states():
    return gym.make("Tabular-v0", mdp=FiniteMDP.from_table([[[(1, 1, 0, False)]] * 2, [[(1, 1, 0, True)]] * 2]))


def random_episodes(seed, count, observations=3, actions=3):
    """Lists of `update` arguments that no agent chose. Some episodes end at a time limit."""
    rng, episodes = np.random.default_rng(seed), []
    for _ in range(count):
        length, is_cut = rng.integers(1, 6), rng.random() < 0.3
        seen = rng.integers(observations, size=length + 1)
        ends = [(False, False)] * (length - 1) + [(not is_cut, is_cut)]
        episodes.append([(seen[t], rng.integers(actions), rng.normal(1), seen[t + 1], *ends[t]) for t in range(length)])
    return episodes


@pytest.mark.parametrize(("baseline", "moved"), [("mean", 0.1), ("mean_inclusive", 0.05)])
def test_two_pulls_by_hand(baseline, moved):
    agent = GradientBandit(gym.make("KArmed-v0", k=2), 0.1, baseline)
    pull(agent, 0, 1), pull(agent, 1, 3)
    assert agent.preferences[0] == pytest.approx([-moved, moved])


@given(
    seeds,
    st.sampled_from(["mean", "mean_inclusive", "none", 2.5]),
    st.sampled_from([None, 0.3]),
    st.sampled_from([1, 3]),
)
def test_the_gradient_bandit_against_numpy(seed, baseline, rate, contexts):
    agent = GradientBandit(gym.make("KArmedContextual-v0", contexts=contexts, k=4), 0.3, baseline, rate)
    rng, preferences, history = np.random.default_rng(seed), np.zeros((contexts, 4)), [[] for _ in range(contexts)]

    def average(rewards):
        if rate is None or len(rewards) == 1:
            return np.mean(rewards)
        return (1 - rate) * average(rewards[:-1]) + rate * rewards[-1]

    for _ in range(30):
        context, arm, reward = rng.integers(contexts), rng.integers(4), rng.normal(2)
        before = history[context]
        named = {"mean": average(before or [reward]), "mean_inclusive": average([*before, reward]), "none": 0}
        preferences[context] += (
            0.3 * (reward - named.get(baseline, baseline)) * (np.eye(4)[arm] - softmax(preferences[context]))
        )
        before.append(reward)
        pull(agent, arm, reward, context)
    np.testing.assert_allclose(agent.preferences, preferences, atol=1e-12)


@pytest.mark.parametrize(
    ("rewards", "gamma", "discount_steps", "rises"),
    [((0, 1), 0.5, True, (0.25, 0.25)), ((0, 1), 0.5, False, (0.25, 0.5)), ((1, 0), 1, True, (0.5, 0))],
)
def test_one_episode_by_hand(rewards, gamma, discount_steps, rises):
    agent = Reinforce(two_states(), 1.0, gamma, discount_steps=discount_steps, baseline="none")
    agent.update(0, 1, rewards[0], 1, False, False)
    agent.update(1, 0, rewards[1], 1, True, False)
    assert (agent.preferences[0, 1], agent.preferences[1, 0]) == pytest.approx(rises)


def slow_weights(batch, values, earlier, gamma, returns, discount_steps, baseline):
    """For each episode: the returns, and what multiplies each step's ∇ log π."""
    to_go = [np.array([sum(gamma**k * s[2] for k, s in enumerate(e[t:])) for t in range(len(e))]) for e in batch]
    credits = [g if returns == "to_go" else np.full(len(g), g[0]) for g in to_go]
    for index, (episode, credit) in enumerate(zip(batch, credits, strict=True)):
        others = [np.pad(c, (0, 9))[: len(credit)] for c in credits[:index] + credits[index + 1 :]]
        b = {
            "none": 0,
            "mean": np.mean(earlier) if earlier else credit,
            "value": values[[step[0] for step in episode]],
            "leave_one_out": np.mean(others, 0) if others else None,
        }[baseline]
        discounts = gamma ** np.arange(len(credit)) if discount_steps and returns == "to_go" else 1
        yield to_go[index], discounts * (credit - b)


@settings(max_examples=60)
@given(
    seeds,
    st.sampled_from([1, 0.8]),
    st.sampled_from(["to_go", "total"]),
    st.booleans(),
    st.sampled_from([*((b, n) for b in ("none", "mean", "value") for n in (1, 3)), ("leave_one_out", 3)]),
    st.sampled_from([0, 0.2]),
    st.sampled_from(["sgd", "adam", "lazy_adam"]),
)
def test_reinforce_against_autograd(seed, gamma, returns, discount_steps, batching, entropy, optimizer):
    baseline, size = batching
    env = gym.make("Tabular-v0", mdp=random_mdp(0))
    agent = Reinforce(
        env, 0.2, gamma, returns, discount_steps, baseline, 0.3, size, entropy, optimizer, [0.2, 0.3, 0.5]
    )
    theta, values, earlier = torch.tensor(np.log([[0.2, 0.3, 0.5]] * 3), requires_grad=True), np.zeros(3), []
    no_momentum = partial(torch.optim.Adam, betas=(0.0, 0.999))
    ascent = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam, "lazy_adam": no_momentum}[optimizer](
        [theta], 0.2, maximize=True
    )
    episodes = random_episodes(seed, 4 * size)
    for batch in (episodes[first : first + size] for first in range(0, len(episodes), size)):
        weighed = list(slow_weights(batch, values.copy(), earlier, gamma, returns, discount_steps, baseline))
        ascent.zero_grad()
        for episode, (to_go, weights) in zip(batch, weighed, strict=True):
            for step, weight, following in zip(episode, weights, to_go, strict=True):
                agent.update(*step)
                policy = torch.distributions.Categorical(logits=theta[step[0]])
                ((weight * policy.logits[step[1]] + entropy * policy.entropy()) / size).backward()
                values[step[0]] += 0.3 * (following - values[step[0]])
            earlier.append(to_go[0])
        ascent.step()
    np.testing.assert_allclose(agent.preferences, theta.detach().numpy(), atol=1e-6)
    np.testing.assert_allclose(agent.values, values * (baseline == "value"), atol=1e-12)


def test_a_large_table_gets_lazy_adam_which_learns_as_adam_does_and_goes_on_after_a_reload(tmp_path):
    large = {"states": 600, "actions": 4}
    options = {"env_kwargs": large, "runs": 40, "steps": 30_000, "exact_points": 1}
    lazy, dense = (
        train("reinforce", "RandomMDP-v0", agent_kwargs=given, **options) for given in ({}, {"optimizer": "adam"})
    )
    assert lazy.hyperparameters["optimizer"] == "lazy_adam"
    start = exact.value(exact.model(gym.make("RandomMDP-v0", **large)), np.full((600, 4), 0.25))
    gains = [result.per_run["final_value"].mean() - start for result in (lazy, dense)]
    assert gains[1] > 1
    assert gains[0] == pytest.approx(gains[1], rel=0.05)
    whole, half = (Reinforce(gym.make("RandomMDP-v0", **large), seed=0).learn(steps) for steps in (2000, 1000))
    half.save(tmp_path / "half.zip")
    np.testing.assert_array_equal(load(tmp_path / "half.zip", half.env).learn(1000).preferences, whole.preferences)
    with pytest.raises(ValueError, match="'lazy_adam' is for tables"):
        Reinforce("CartPole-v1", optimizer="lazy_adam")


@pytest.mark.parametrize(("terminated", "truncated", "target"), [(False, True, 10), (True, False, 1), (True, True, 1)])
def test_a_target_goes_on_through_a_time_limit(terminated, truncated, target):
    agent = ActorCritic(two_states(), value_step_size=1, gamma=0.9)
    agent.values[1] = 10
    agent.update(0, 0, 1.0, 1, terminated, truncated)
    assert agent.values[0] == pytest.approx(target)


@given(seeds, st.booleans())
def test_actor_critic_against_numpy(seed, discount_steps):
    agent = ActorCritic(gym.make("Tabular-v0", mdp=random_mdp(0, 3, aliased=False)), 0.2, 0.3, 0.8, discount_steps)
    theta, values = np.zeros((3, 3)), np.zeros(3)
    for episode in random_episodes(seed, 8):
        for t, (here, action, reward, following, terminated, _) in enumerate(episode):
            error = reward + (0 if terminated else 0.8 * values[following]) - values[here]
            values[here] += 0.3 * error
            theta[here] += 0.2 * 0.8 ** (t * discount_steps) * error * (np.eye(3)[action] - softmax(theta[here]))
            agent.update(*episode[t])
    np.testing.assert_allclose(agent.preferences, theta, atol=1e-12)


@pytest.mark.parametrize("natural", [False, True])
def test_the_exact_gradient_agent_steps_once_an_episode(natural):
    agent, expected = ExactGradient("Chain-v0", 0.5, 0.9, natural, seed=0).learn(episodes=3), np.zeros((6, 4))
    for _ in range(3):
        expected += 0.5 * exact.gradient(exact.model("Chain-v0"), expected, 0.9, natural)
    np.testing.assert_allclose(agent.preferences, expected)


@pytest.mark.parametrize(
    ("env", "arguments", "budget"),
    [
        ("KArmedContextual-v0", {"spread": 30}, {"steps": 20}),
        ("TokenTree-v0", {}, {"steps": 30}),
        ("TokenTree-v0", {"problem": 3}, {"steps": 30}),
        ("Tabular-v0", {"mdp": random_mdp(1)}, {"steps": 60}),
        ("Tabular-v0", {"mdp": random_mdp(1)}, {"episodes": 9}),
        ("Tabular-v0", {"mdp": random_mdp(2), "max_episode_steps": -1}, {"steps": 60}),
    ],
)
def test_each_run_of_the_exact_gradient_follows_its_own_problem_for_its_own_episodes(env, arguments, budget):
    result = train("exact-gradient", env, env_kwargs=arguments, runs=6, **budget)
    assert "episodes" in budget or env == "KArmedContextual-v0" or len(set(result.per_run["episodes"])) > 1
    for run, episodes in enumerate(result.per_run["episodes"]):
        mdp = exact.model(gym.make(env, **({} if "mdp" in arguments else {"problem": run}) | arguments))
        preferences = np.zeros((mdp.observation_count, mdp.action_count))
        for _ in range(episodes):
            gradient = exact.gradient(mdp, preferences)
            preferences += 0.1 / max(1, np.abs(gradient).max()) * gradient
        assert result.per_run["final_value"][run] == pytest.approx(exact.value(mdp, softmax(preferences, -1)), 1e-10)


def test_runs_of_one_problem_share_each_exact_gradient(monkeypatch):
    calls, solve = [], true_values.visited_values
    monkeypatch.setattr(true_values, "visited_values", lambda *arguments: calls.append(1) or solve(*arguments))
    train("exact-gradient", "Chain-v0", env_kwargs={"max_episode_steps": -1}, runs=50, episodes=7)
    assert len(calls) == 7


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda agent: pickle.loads(pickle.dumps(agent))])
def test_a_copy_of_an_exact_gradient_agent_outlives_its_original(duplicate):
    whole, half = (ExactGradient(gym.make("Chain-v0", max_episode_steps=-1), seed=0).learn(episodes=n) for n in (4, 2))
    half = duplicate(half)
    gc.collect()
    np.testing.assert_array_equal(half.learn(episodes=2).preferences, whole.preferences)


def test_the_exact_gradient_follows_drifting_arms_whether_compiled_or_stepped_from_python():
    compiled, stepped = (ExactGradient(gym.make("KArmedDrifting-v0", drift=0.5), 0.3, seed=0) for _ in range(2))
    expected = np.zeros((1, 10))

    def ascend(*_):
        expected[:] += 0.3 * exact.gradient(exact.model(stepped.env), expected)

    np.testing.assert_allclose(stepped.learn(20, on_step=ascend).preferences, expected, atol=1e-12)
    np.testing.assert_array_equal(compiled.learn(20).preferences, stepped.preferences)


def test_the_natural_gradient_solves_the_fisher_system():
    mdp = exact.model(gym.make("KArmed-v0", k=4))
    preferences = np.array([[0.0, 1, -1, 2]])
    policy = softmax(preferences[0])
    fisher = np.diag(policy) - np.outer(policy, policy)
    np.testing.assert_allclose(
        fisher @ exact.gradient(mdp, preferences, natural=True)[0], exact.gradient(mdp, preferences)[0]
    )


@pytest.mark.parametrize(("step_size", "expected"), [(None, 2.0), (0.5, 0.25 * 5 + 0.25 * 1 + 0.5 * 3)])
def test_action_values_by_hand(step_size, expected):
    agent = EpsilonGreedy(gym.make("KArmed-v0", k=2), 0.1, step_size, initial_value=5)
    pull(agent, 0, 1), pull(agent, 0, 3)
    assert agent.kernel.estimates.values.ravel() == pytest.approx([expected, 5])
    assert agent.action_probabilities(0) == pytest.approx([0.05, 0.95])


def test_ucb_by_hand():
    for c, best in ((2, 1), (0.9, 0)):  # The bounds cross at c = 1 / (√ln 12 − √(ln 12 / 10)) = 0.928.
        agent = UCB(gym.make("KArmed-v0", k=2), c)
        for arm in [0] * 10 + [1]:
            pull(agent, arm, 1 - arm)
        assert agent.act(0) == best == agent.action_probabilities(0).argmax()


@pytest.mark.parametrize(("name", "arguments"), [("epsilon-greedy", {"epsilon": 0}), ("ucb", {})])
def test_ties_break_at_random(name, arguments):
    result = train(
        name, "KArmed-v0", runs=10_000, steps=1, agent_kwargs=arguments, env_kwargs={"means": range(10), "noise": 0}
    )
    assert stats.chisquare(np.bincount(result.per_run["mean_reward"].astype(int))).pvalue > 1e-4


@pytest.mark.parametrize("posterior", ["gaussian", "beta"])
@pytest.mark.parametrize("counts", [(0, 1, 4), (3, 2000, 50)])
def test_thompson_samples_its_posterior(posterior, counts):
    agent, rng = Thompson(gym.make("KArmedBernoulli-v0", k=3), posterior, 0.5, 2.0, seed=0), np.random.default_rng(0)
    draws = []
    for arm, count in enumerate(counts):
        rewards = np.arange(count) % 2
        for reward in rewards:
            pull(agent, arm, reward)
        precision = 1 / 2.0**2 + count / 0.5**2
        gaussian = rng.normal(rewards.sum() / 0.5**2 / precision, precision**-0.5, 10**6)
        draws.append(rng.beta(1 + rewards.sum(), 1 + count - rewards.sum(), 10**6) if posterior == "beta" else gaussian)
    expected = np.bincount(np.argmax(draws, 0), minlength=3) / 10**6
    assert agent.action_probabilities(0) == pytest.approx(expected, abs=0.004)  # 0.002 stated, and 4 standard errors.
    assert_mean_is(np.eye(3)[[agent.act(0) for _ in range(5000)]], expected)


def test_a_beta_posterior_refuses_other_rewards():
    with pytest.raises(ValueError, match="from 0 to 1"):
        Thompson("KArmed-v0", "beta", seed=0).learn(100)


@pytest.mark.parametrize("cls", [GradientBandit, Reinforce, ActorCritic])
def test_huge_steps_and_preferences_stay_finite(cls):
    agent = cls(gym.make("KArmed-v0", k=2), step_size=1000, seed=0).learn(200)
    assert np.isfinite(agent.preferences).all()
    agent.preferences[:] = [1000, 0]
    assert agent.action_probabilities(0) == pytest.approx([1, 0], abs=1e-299)
    assert {agent.act(0) for _ in range(20)} == {0}
    agent.preferences[:] = [0, 1000]
    assert {agent.act(0) for _ in range(20)} == {1}
