"""The token tree, and exact group moments against a sum over every group of whole episodes."""

import itertools
import time

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gym_bandits import exact
from gym_bandits.exact.answers import softmax, visits
from tests.helpers import noiseless_mdp, random_mdp, random_preferences, uniform


def every_episode(mdp, policy, state, steps=0):
    """Each one's chance, return, length and score."""
    seen = mdp.observations[state]
    for outcome in np.flatnonzero(mdp.state == state):
        action, reward, score = mdp.action[outcome], mdp.reward[outcome], np.zeros(policy.shape)
        score[seen] = np.eye(mdp.action_count)[action] - policy[seen]
        chance, ends = (
            policy[seen, action] * mdp.probability[outcome],
            mdp.terminated[outcome] or steps + 1 == mdp.limit,
        )
        for rest in [(1, 0, 0, 0)] if ends else every_episode(mdp, policy, mdp.next_state[outcome], steps + 1):
            yield chance * rest[0], reward + rest[1], 1 + rest[2], score + rest[3]


def crooked(rewards, lengths):
    return np.tanh(rewards - np.median(rewards)) / lengths + 0.1 * lengths.max()


@settings(max_examples=6)
@given(st.integers(0, 10**6), st.sampled_from([(1, 3), (2, 2), (3, 1)]))
def test_group_moments_equal_a_sum_over_every_group(seed, sizes):
    size, limit = sizes
    mdp = noiseless_mdp(seed, limit)
    preferences = random_preferences(mdp, seed)
    mean = square = 0
    for start, share in enumerate(mdp.start):
        for group in itertools.product(list(every_episode(mdp, softmax(preferences), start)), repeat=size):
            chances, returns, lengths, scores = map(np.array, zip(*group, strict=True))
            update = np.tensordot(crooked(returns, lengths), scores, 1)
            mean, square = mean + share * chances.prod() * update, square + share * chances.prod() * update**2
    moments = exact.group_moments(mdp, preferences, crooked, size)
    np.testing.assert_allclose(moments.mean, mean, atol=1e-12)
    np.testing.assert_allclose(moments.variance, square - mean**2, atol=1e-12)
    np.testing.assert_allclose(moments.bias, mean - exact.gradient(mdp, preferences), atol=1e-12)


@given(st.integers(0, 10**6))
def test_a_group_of_one_is_reinforce_with_the_total_return(seed):
    mdp = noiseless_mdp(seed, limit=5)
    preferences = np.array([random_preferences(mdp, seed), random_preferences(mdp, seed + 1)])
    ours = exact.group_moments(mdp, preferences, lambda rewards, _: rewards, 1)
    np.testing.assert_allclose(ours, exact.estimator_moments(mdp, preferences, "total"), atol=1e-10)


def test_responses_that_a_policy_all_but_never_writes_do_no_harm():
    mdp = exact.model("TokenTree-v0")
    moments = exact.group_moments(mdp, 400 * random_preferences(mdp, 0), lambda rewards, _: rewards / 4, 4)
    np.testing.assert_allclose([moments.bias, moments.variance], 0, atol=1e-3)


@pytest.mark.parametrize(
    ("model", "size", "cause"),
    [
        ("TokenTree-v0", 64, "too many groups"),
        ("FrozenLake-v1", 8, "too many groups"),
        ("Taxi-v4", 2, "too many groups|branches"),
        ("CliffWalking-v1", 1, "too many groups|branches"),
        ("KArmed-v0", 2, "noise"),
        ("TokenTree-v0", 0, "group_size"),
    ],
)
def test_what_is_too_large_is_refused_before_any_group_is_weighed(model, size, cause):
    mdp = exact.model(model)
    with pytest.raises(ValueError, match=cause):
        exact.group_moments(mdp, uniform(mdp), lambda *_: pytest.fail("weighed"), size)


@pytest.mark.parametrize(
    ("weigh", "cause"),
    [
        (lambda rewards, _: (rewards - rewards.mean()) / rewards.std(), r"gave \[nan.*for rewards \[0. 0. 0. 0.\]"),
        (lambda rewards, _: rewards.mean(), "a number for each of 4"),
        (lambda rewards, _: rewards - rewards[0], "wherever it stands"),
        (lambda rewards, _: rewards + time.perf_counter() * 1e6 % 1, "no random draws"),
        ("grpo", "must be a function"),
    ],
)
def test_a_faulty_weigh_is_named(weigh, cause):
    with pytest.raises(ValueError, match=cause):
        exact.group_moments(exact.model("TokenTree-v0"), np.zeros((320, 4)), weigh, 4)


@given(st.integers(0, 10**6))
def test_visits_times_mean_rewards_are_the_value(seed):
    mdp = random_mdp(seed, aliased=False, limit=7)
    policy = softmax(random_preferences(mdp, seed))
    assert (visits(mdp, policy)[:, None] * policy * mdp.mean_reward).sum() == pytest.approx(exact.value(mdp, policy))


def right_answers(mdp, prompt):
    """The chance and the length of each, under the uniform policy."""
    start = np.flatnonzero(mdp.start)[prompt]
    return [(chance, length) for chance, reward, length, _ in every_episode(mdp, uniform(mdp), start) if reward]


@settings(max_examples=12)
@given(st.integers(1, 5), st.integers(2, 4), st.integers(1, 4), st.integers(0, 10**6))
def test_prompts_run_from_easy_to_hard_and_each_can_be_answered(prompts, vocabulary, length, problem):
    mdp = exact.model(gym.make("TokenTree-v0", prompts=prompts, vocabulary=vocabulary, length=length, problem=problem))
    chances = [sum(chance for chance, _ in right_answers(mdp, prompt)) for prompt in range(prompts)]
    assert (np.diff(chances) <= 1e-12).all() and set(mdp.reward) == {0, 1}
    assert (mdp.limit, mdp.action_count, exact.optimal_value(mdp)) == (length, vocabulary, pytest.approx(1))


def test_the_default_tree():
    env = gym.make("TokenTree-v0", render_mode="ansi")
    mdp = exact.model(env)
    assert {length for _, length in right_answers(mdp, 0)} == {2, 4}
    assert right_answers(mdp, 7) == [(1 / 256, 4)]
    assert (mdp.reward != exact.model(gym.make("TokenTree-v0", problem=1)).reward).any()
    prompt = env.reset(seed=0)[0] // 40
    assert [env.step(token)[2] for token in (3, 1)] == [False, False]
    assert (env.render(), env.step(0)[2]) == (f"prompt {prompt}: 3 1 @\n", True)
    features = env.unwrapped.features
    assert (features[5] @ features[45], features[5] @ features[46], features[5] @ features[6]) == (1, 0, 1)


def test_a_tree_too_large_is_refused():
    with pytest.raises(ValueError, match="lower the length"):
        gym.make("TokenTree-v0", vocabulary=50_000, length=1000)
