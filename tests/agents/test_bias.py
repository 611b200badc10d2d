"""`check_bias` on every kind of agent, and what its verdict says."""

import re
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import pytest

from agents import (
    GRPO,
    UCB,
    ActorCritic,
    BanditAgent,
    ExactGradient,
    FastA2C,
    GradientBandit,
    KernelAgent,
    OnlineAgent,
    Reinforce,
    check_bias,
)
from agents.policies.softmax import choose, softmax
from gym_bandits import exact
from gym_bandits.exact import answers
from gym_bandits.streams import Streams
from tests.helpers import noiseless_mdp, random_mdp, random_preferences


def bandit():
    return gym.make("KArmed-v0", means=[1, 2, 4], noise=0.3)


def assert_unbiased(check):
    assert str(check).startswith("Unbiased") and check.unbiased and not check.biased
    assert check.standard_error.max() < 0.1 * np.abs(check.gradient).max()  # So a real bias would have shown.


def assert_scaled(check, length):
    assert check.biased and check.is_aligned
    share, margin = map(float, re.match(r"Biased: the right direction, at (\S+) ± (\S+) of", str(check)).groups())
    assert share == pytest.approx(length, abs=3 * margin + 0.001) and margin < 0.03


def test_the_gradient_bandit():
    agent = GradientBandit("KArmedContextual-v0", seed=0).learn(100)
    before = agent.get_state()["kernel"]["preferences"].copy()
    assert_unbiased(check_bias(agent))
    np.testing.assert_array_equal(agent.preferences, before)
    # The second reward is half of its own baseline.
    assert_scaled(check_bias(GradientBandit(bandit(), baseline="mean_inclusive"), warm_up=1), 0.5)


def test_group_estimators():
    assert_unbiased(check_bias(GRPO(bandit(), advantage="rloo")))
    assert_scaled(check_bias(GRPO(bandit(), advantage="dr_grpo")), 0.875)
    agent = GRPO("TokenTree-v0", advantage="max_rl", aggregate="sum")
    check = check_bias(agent, warm_up=0)
    mean = exact.group_moments(exact.model(agent.env), agent.preferences, agent.weigh, 8).mean
    cosine = np.vdot(mean, check.gradient) / np.linalg.norm(mean) / np.linalg.norm(check.gradient)
    assert (check.is_aligned, check.cosine) == (False, pytest.approx(cosine, abs=0.01))
    assert re.match(r"Biased: another direction, at a cosine of 0.9\d+ .*\n  observation \d+, action \d", str(check))


@pytest.mark.parametrize(
    ("cls", "arguments", "named"),
    [
        (Reinforce, {"entropy": 2.0}, "entropy"),
        (GRPO, {"kl": 2.0, "advantage": "rloo", "aggregate": "sum"}, r"KL\(π ‖ first policy\)"),
        (GRPO, {"kl": 2.0, "advantage": "rloo", "aggregate": "sum", "kl_in": "loss"}, r"KL\(first policy ‖ π\)"),
        (GRPO, {"kl": 2.0, "advantage": "rloo", "kl_in": "corrected_loss"}, r"KL\(π ‖ first policy\) at each"),
    ],
)
def test_an_entropy_or_kl_term_is_part_of_what_it_compares_with(cls, arguments, named):
    mdp = noiseless_mdp(1, limit=4)
    agent = cls(gym.make("Tabular-v0", mdp=mdp), initial_policy=[0.3, 0.7], **arguments)
    agent.preferences[:] = random_preferences(mdp, 1)
    assert_unbiased(check := check_bias(agent))
    assert re.search(named, str(check))
    assert np.abs(check.gradient - exact.gradient(mdp, agent.preferences)).max() > 20 * check.standard_error.max()


@pytest.mark.parametrize("wrapped", [False, True])
def test_actor_critic_is_unbiased_with_the_true_values_whatever_its_step(wrapped):
    mdp = random_mdp(0, aliased=False, limit=None)
    env = gym.make("Tabular-v0", mdp=mdp)
    agent = ActorCritic(
        gym.wrappers.RecordEpisodeStatistics(env) if wrapped else env, 5.0, value_step_size=0, gamma=0.9
    )
    agent.preferences[:] = random_preferences(mdp, 0)
    blind = check_bias(agent, warm_up=5)
    agent.values[:] = exact.observation_values(mdp, agent.policy_table(), 0.9)
    assert_unbiased(check_bias(agent, warm_up=5))
    assert wrapped or blind.biased  # A critic that knows nothing sees only the next reward.


class Halved(GradientBandit):
    def update(self, observation, action, reward, *rest):
        super().update(observation, action, reward / 2, *rest)


class Plain(OnlineAgent):
    def __init__(self, env, sign=1, seed=None):
        super().__init__(env, seed)
        self.step_size, self.sign, self.preferences = 0.1, sign, np.zeros(3)

    def action_probabilities(self, observation):
        return np.broadcast_to(answers.softmax(self.preferences), (*np.shape(observation), 3))

    def act(self, observation):
        return self.rng.choice(3, p=self.action_probabilities(0))

    def update(self, observation, action, reward, *_):
        score = np.eye(3)[action] - self.action_probabilities(0)
        self.preferences = self.preferences + self.sign * self.step_size * (reward - 2) * score


def test_plain_python():
    assert_scaled(check_bias(Halved(bandit())), 0.5)
    assert_unbiased(check_bias(Plain(bandit())))
    backwards = check_bias(Plain(bandit(), sign=-1), 1000)
    assert (backwards.is_aligned, backwards.cosine) == (False, pytest.approx(-1, abs=0.01))
    assert "another direction" in str(check_bias(Plain(bandit(), sign=0), 1000))


def test_a_verdict_claims_no_more_than_the_samples_show():
    faint = check_bias(Reinforce("FrozenLake8x8-v1"), 1000, warm_up=0)
    assert str(faint).startswith("Cannot tell") and not (faint.biased or faint.unbiased or faint.is_aligned)
    short = check_bias(ActorCritic("FrozenLake-v1"), 5000)
    assert short.biased and not short.is_aligned and "right direction" not in str(short) and "warm_up" in str(short)
    exact_ascent = check_bias(ExactGradient(bandit()), 3000, warm_up=0)  # Its step is its own choice.
    assert exact_ascent.unbiased and str(exact_ascent).startswith("The right direction, at a cosine of 1 and 0.1")


class ChosenOnlyKernel(NamedTuple):
    """It forgets to lower the arms that were not chosen."""

    preferences: np.ndarray
    scratch_policy: np.ndarray
    random: Streams

    def act(self, step, runs):
        for run in runs:
            softmax(self.preferences[run], self.scratch_policy)
            step.action[run] = choose(self.scratch_policy, self.random.uniform(run))

    def update(self, step, runs):
        for run in runs:
            self.preferences[run, step.action[run]] += step.reward[run]

    def probabilities(self, observations):
        return answers.softmax(self.preferences)[:, None].repeat(len(observations), 1)


class ChosenOnly(BanditAgent):
    def make_kernel(self, random):
        return ChosenOnlyKernel(np.zeros((random.runs, 3)), np.zeros(3), random)


def test_a_users_kernel():
    check, update = check_bias(ChosenOnly(bandit())), np.array([1, 2, 4]) / 3
    assert check.off.all() and "no step_size" in str(check)
    assert (np.abs(check.mean_update - update) < 4.5 * check.standard_error).all()
    assert check.cosine == pytest.approx(np.linalg.norm(update - update.mean()) / np.linalg.norm(update), abs=0.02)


@pytest.mark.parametrize(
    ("agent", "cause"),
    [
        (lambda: UCB("KArmed-v0"), "no table called preferences"),
        (lambda: Reinforce("Chain-v0", policy="mlp"), "no table called preferences"),
        (lambda: FastA2C("Chain-v0", policy="table"), "twin"),
        (lambda: GradientBandit("KArmedDrifting-v0"), "drifting"),
        (lambda: Reinforce("Blackjack-v1"), "no exact model"),
        (lambda: "reinforce", "agent must be"),
    ],
)
def test_what_cannot_be_checked_is_refused_with_the_cause(agent, cause):
    with pytest.raises(ValueError, match=cause):
        check_bias(agent())


class TraceKernel(NamedTuple):
    """REINFORCE with an eligibility trace, which moves the rows of earlier steps too."""

    preferences: np.ndarray
    scratch_trace: np.ndarray
    scratch_policy: np.ndarray
    random: Streams

    def act(self, step, runs):
        for run in runs:
            softmax(self.preferences[run, step.observation[run]], self.scratch_policy[run])
            step.action[run] = choose(self.scratch_policy[run], self.random.uniform(run))

    def update(self, step, runs):
        for run in runs:
            trace, here = self.scratch_trace[run], step.observation[run]
            if step.age[run] == 0:
                trace[:] = 0
            trace[here] -= self.scratch_policy[run]
            trace[here, step.action[run]] += 1
            self.preferences[run] += 0.1 * step.reward[run] * trace

    def probabilities(self, observations):
        return answers.softmax(self.preferences[:, observations])


class Traces(KernelAgent):
    step_size = 0.1

    def make_kernel(self, random):
        shape = random.runs, self.observation_count, self.action_count
        return TraceKernel(np.zeros(shape), np.zeros(shape), np.zeros(shape[::2]), random)


def test_the_whole_table_is_held_still_so_a_rule_with_traces_is_unbiased():
    assert check_bias(Traces("GridWorld-v0"), warm_up=0).unbiased
