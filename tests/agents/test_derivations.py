"""Each step of the two derivations in docs/mathematics.md, on random problems."""

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax

from agents import FastA2C, GradientBandit, QLearning, Reinforce, Sarsa, check_bias, train
from agents.analysis.estimators import sample_estimates
from agents.core.budget import Budget
from agents.core.loop import Loop, LoopSettings, NoRecorder
from agents.core.step import Step
from agents.gradient_bandit import preference_change
from agents.policies import score
from gym_bandits import FiniteMDP, exact
from gym_bandits.streams import Role, Streams
from tests.helpers import SIGMAS, assert_mean_is, random_mdp, random_preferences

seeds, gammas = st.integers(0, 10**6), st.sampled_from([1.0, 0.9, 0.5])


def finite_differences(function, point, step=1e-5):
    nudges = step * np.eye(point.size).reshape(-1, *point.shape)
    return np.array([(function(point + nudge) - function(point - nudge)) / (2 * step) for nudge in nudges])


def episodes(mdp, policy, state=None, steps_left=None):
    """Every episode, as (probability, [outcome])."""
    if state is None:
        starts = enumerate(mdp.start)
        return [(rho * p, path) for state, rho in starts for p, path in episodes(mdp, policy, state, mdp.limit)]
    found = []
    for i in np.flatnonzero(mdp.state == state):
        chance = policy[mdp.observations[state], mdp.action[i]] * mdp.probability[i]
        rest = (
            [(1, [])]
            if mdp.terminated[i] or steps_left == 1
            else episodes(mdp, policy, mdp.next_state[i], steps_left - 1)
        )
        found += [(chance * p, [i, *path]) for p, path in rest]
    return found


def sampled_updates(mdp, preferences, returns="to_go", baseline=0.0, gamma=1.0, discount_steps=True):
    return np.concatenate(list(sample_estimates(mdp, preferences, returns, baseline, gamma, discount_steps, 40_000, 0)))


@given(seeds)
def test_the_softmax_derivative_and_its_zero_sum(seed):
    preferences = np.random.default_rng(seed).normal(0, 2, 5)
    policy = softmax(preferences)
    derivative = policy * score(np.eye(5), policy[:, None])  # [a, x]: ∂π(x)/∂H(a)
    np.testing.assert_allclose(derivative, finite_differences(softmax, preferences), atol=1e-9)
    np.testing.assert_allclose(derivative.sum(1), 0, atol=1e-15)


@given(seeds, st.floats(-100, 100))
def test_the_expected_bandit_update_is_the_gradient_for_any_baseline(seed, baseline):
    means, preferences = np.random.default_rng(seed).normal(size=(2, 5))
    policy = softmax(preferences)
    expected = policy @ preference_change(1.0, means[:, None], baseline, np.eye(5), policy)
    np.testing.assert_allclose(expected, finite_differences(lambda h: softmax(h) @ means, preferences), atol=1e-8)


@settings(max_examples=4)
@given(seeds)
@pytest.mark.parametrize(("baseline", "factor"), [("mean", 1), ("none", 1), (3.0, 1), ("mean_inclusive", 1 - 1 / 3)])
def test_the_mean_update_of_the_gradient_bandit_is_the_exact_gradient(baseline, factor, seed):
    """On the third pull, so that `mean_inclusive` is short by 1/3."""
    env, runs = gym.make("KArmed-v0", k=4, mean=2, problem=seed), 100_000
    mdp = exact.model(env)
    preferences = random_preferences(mdp, seed)
    agent = GradientBandit(env, 1.0, baseline).make_kernel(Streams.seeded(range(runs), Role.AGENT))
    bandits = env.unwrapped.make_kernel(Streams.seeded(range(runs), Role.ENV))
    loop = Loop(
        bandits, agent, NoRecorder(), Step.of_indices(runs), LoopSettings.of(env.unwrapped, env, Budget(3, False), runs)
    )
    loop.play(2)
    agent.preferences[:] = preferences[..., None]
    loop.play(3)
    assert_mean_is(agent.preferences[0].T - preferences, factor * exact.gradient(mdp, preferences)[0])


@given(seeds, gammas, st.sampled_from([1, 5, None]))
def test_the_exact_gradient_equals_finite_differences(seed, gamma, limit):
    mdp = random_mdp(seed, limit=limit)
    preferences = random_preferences(mdp, seed)
    numerical = finite_differences(lambda h: exact.value(mdp, softmax(h, 1), gamma), preferences)
    np.testing.assert_allclose(exact.gradient(mdp, preferences, gamma).ravel(), numerical, atol=1e-7)


@given(seeds, gammas)
def test_past_rewards_and_a_baseline_add_nothing_in_expectation(seed, gamma):
    mdp = random_mdp(seed)
    preferences, baseline = random_preferences(mdp, seed), np.random.default_rng(seed).normal(0, 5, 3)
    for returns in ("total", "to_go"):
        for chosen in (0.0, baseline):
            mean = exact.estimator_moments(mdp, preferences, returns, chosen, gamma).mean
            np.testing.assert_allclose(mean, exact.gradient(mdp, preferences, gamma), atol=1e-10)


@settings(max_examples=12)
@given(seeds, gammas, st.sampled_from(["total", "to_go"]), st.booleans())
def test_exact_moments_equal_a_sum_over_every_episode(seed, gamma, returns, discount_steps):
    mdp = random_mdp(seed, states=3, actions=2, limit=3)
    preferences, baseline = random_preferences(mdp, seed), np.array([0.7, -2.0])
    policy, mean, square = softmax(preferences, 1), 0, 0
    for chance, path in episodes(mdp, policy):
        t, seen = np.arange(len(path)), mdp.observations[mdp.state[path]]
        scores = np.zeros((len(path), 2, 2))
        scores[t, seen] = np.eye(2)[mdp.action[path]] - policy[seen]
        # credit[t, k] is what reward k counts for at step t.
        credit = np.triu(gamma ** (t - t[:, None])) if returns == "to_go" else np.tile(gamma**t, (len(t), 1))
        scores *= (gamma**t if returns == "to_go" and discount_steps else 1.0**t)[:, None, None]
        estimate = np.tensordot(credit @ mdp.reward[path] - baseline[seen], scores, 1)
        noise = np.tensordot(mdp.reward_std[path] ** 2, np.tensordot(credit.T, scores, 1) ** 2, 1)
        mean, square = mean + chance * estimate, square + chance * (estimate**2 + noise)
    moments = exact.estimator_moments(mdp, preferences, returns, baseline, gamma, discount_steps)
    np.testing.assert_allclose(moments.mean, mean, atol=1e-12)
    np.testing.assert_allclose(moments.variance, square - mean**2, atol=1e-11)


@settings(max_examples=8)
@given(seeds, gammas, st.sampled_from(["total", "to_go"]), st.sampled_from([0.0, 2.0]))
def test_the_mean_update_of_reinforce_is_the_exact_gradient(seed, gamma, returns, baseline):
    mdp = random_mdp(seed)
    preferences = random_preferences(mdp, seed)
    updates, gradient = (
        sampled_updates(mdp, preferences, returns, baseline, gamma),
        exact.gradient(mdp, preferences, gamma),
    )
    assert_mean_is(updates, gradient)
    assert_mean_is(
        (updates - gradient) ** 2, exact.estimator_moments(mdp, preferences, returns, baseline, gamma).variance
    )


def test_dropping_the_discount_is_caught():
    """The negative control for the test above."""
    mdp, preferences = exact.model("DiscountTrap-v0"), np.zeros((1, 2))
    updates = sampled_updates(mdp, preferences, gamma=0.5, discount_steps=False)
    with pytest.raises(AssertionError):
        assert_mean_is(updates, exact.gradient(mdp, preferences, 0.5))
    assert_mean_is(updates[:, 0, 1], -1 / 8)


def test_the_two_forms_learn_opposite_policies_on_the_trap():
    for discount_steps, best in ((True, 1), (False, 0)):
        arguments = {"gamma": 0.5, "step_size": 0.05, "discount_steps": discount_steps}
        result = train("reinforce", "DiscountTrap-v0", runs=50, episodes=4000, agent_kwargs=arguments)
        assert np.abs(result.per_run["final_value"] - 3 - best).max() < 0.1  # The undiscounted value is 3 + p.


@given(seeds, st.sampled_from(["mean", "none"]))
def test_one_step_reinforce_is_the_gradient_bandit(seed, baseline):
    bandit = GradientBandit("KArmed-v0", 0.1, baseline, seed=seed).learn(200)
    reinforce = Reinforce("KArmed-v0", 0.1, baseline=baseline, seed=seed).learn(200)
    np.testing.assert_allclose(reinforce.preferences, bandit.preferences, atol=1e-10)


@pytest.mark.parametrize("baseline", ["none", "mean", "value", "leave_one_out"])
def test_every_learned_baseline_is_unbiased_once_it_has_learned(baseline):
    agent = Reinforce(
        gym.make("Tabular-v0", mdp=random_mdp(3)), 0.1, 0.8, baseline=baseline, initial_policy=[0.2, 0.3, 0.5]
    )
    check = check_bias(agent, 20_000, warm_up=10)
    assert not check.biased
    assert check.standard_error.max() < 0.1 * np.abs(check.gradient).max()  # So a real bias would have shown.


def loud_then_quiet():
    """The first state's rewards are 200 times the second's, and so is its noise."""
    table = [[[(1, 1, 200, False)], [(1, 1, 0, False)]], [[(1, 1, 1, True)], [(1, 1, 0, True)]]]
    return gym.make("Tabular-v0", mdp=FiniteMDP.from_table(table))


def test_noise_in_one_component_hides_no_bias_in_another():
    check = check_bias(Reinforce(loud_then_quiet(), 0.1, 0.5, discount_steps=False))
    assert (check.biased, check.off.tolist()) == (True, [[False, False], [True, True]])
    assert check.mean_update[1] == pytest.approx([0.25, -0.25], abs=0.002)  # Twice the gradient.
    assert not check_bias(Reinforce(loud_then_quiet(), 0.1, 0.5)).biased


def test_the_power_of_the_bias_check():
    """Without γᵗ the second state's update is 1/4 for a gradient of γ/4, and its deviation is 1/4.

    So 10,000 samples put it 100 (1 − γ) standard errors off, against a threshold of 3.66.
    """

    def alarms(gamma):
        agent = Reinforce(loud_then_quiet(), 0.1, gamma, discount_steps=False, baseline="none")
        return np.mean([check_bias(agent, 10_000, 0, seed).biased for seed in range(100)])

    assert alarms(0.92) == 1
    assert alarms(1 - 0.0366) == pytest.approx(0.5, abs=SIGMAS * 0.05)


@pytest.mark.parametrize("chance", [1e-5, 1e-3, 0.1])
def test_the_level_of_the_bias_check_with_rare_states_and_rare_rewards(chance):
    """At 0.1%, 150 checks give three alarms or more once in 2,000 seeds."""
    first = [
        [(chance, 0, 1 / chance, True), (1 - chance, 0, 0, True)],
        [(chance, 1, 0, False), (1 - chance, 0, 1, True)],
    ]
    mdp = FiniteMDP.from_table([first, [[(1, 1, 50, True)], [(1, 1, 0, True)]]])
    agent = Reinforce(gym.make("Tabular-v0", mdp=mdp, max_episode_steps=2), 0.1, baseline="none")
    checks = [check_bias(agent, 10_000, 0, seed) for seed in range(150)]
    assert sum(check.biased for check in checks) < 3
    assert checks[0].unknown.tolist() == [[False, False], [chance < 0.1] * 2]


@given(seeds, gammas)
def test_gae_runs_from_one_step_to_the_whole_return(seed, gamma):
    rewards, values = np.random.default_rng(seed).normal(size=(2, 6))

    def advantages(gae_lambda):
        agent = FastA2C("Chain-v0", n_steps=6, gamma=gamma, gae_lambda=gae_lambda, policy="table")
        agent.kernel.rule.estimator.critic.parameters[0, :, 0] = values
        for t in range(6):
            agent.update(t, 0, rewards[t], (t + 1) % 6, t == 5, False)
        return agent.kernel.collector.buffer.scratch_weights

    one_step, whole = advantages(0.0), advantages(1.0)
    np.testing.assert_allclose(one_step, rewards + gamma * np.append(values[1:], 0) - values)
    np.testing.assert_allclose(whole, [rewards[t:] @ gamma ** np.arange(6 - t) - values[t] for t in range(6)])


@pytest.mark.parametrize(("cls", "first"), [(QLearning, 0.5 * (1 + 0.9 * 8)), (Sarsa, 0.5 * (1 + 0.9 * 2))])
def test_q_learning_looks_to_the_best_action_and_sarsa_to_the_next(cls, first):
    agent = cls("Chain-v0", step_size=0.5, epsilon=0, gamma=0.9)
    agent.values[1], agent.values[2] = [8, 2, 0, 0], [0, 0, 4, 0]
    agent.update(0, 0, 1.0, 1, False, False)
    agent.update(1, 1, 3.0, 2, False, True)  # A time limit still looks ahead,
    agent.update(2, 2, 1.0, 1, True, False)  # and an end does not.
    assert agent.values[[0, 1, 2], [0, 1, 2]] == pytest.approx([first, 0.5 * (2 + 3 + 0.9 * 4), 0.5 * (4 + 1)])
