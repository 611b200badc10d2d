"""What several test files share."""

import subprocess
import sys

import gymnasium as gym
import numpy as np

import gym_bandits
from agents import OnlineAgent
from gym_bandits import FiniteMDP

IDS = [name for name, spec in gym.registry.items() if str(spec.entry_point).startswith(gym_bandits.__name__)]
BANDITS = [name for name in IDS if name.startswith("KArmed")]
SIGMAS = 4.5  # A seeded check that allows this many standard errors would fail for about 1 seed in 150,000.


def random_mdp(seed, states=4, actions=3, limit=6, aliased=True):
    """Dense and small, with noisy rewards, an end from everywhere, and two states that look alike."""
    rng = np.random.default_rng(seed)
    state, action, outcome = np.indices((states, actions, states + 1)).reshape(3, -1)
    return FiniteMDP(
        state,
        action,
        rng.dirichlet(np.ones(states + 1), states * actions).ravel(),
        outcome % states,
        rng.normal(1, 1, len(state)),
        outcome == states,
        rng.uniform(0, 1, len(state)),
        start=rng.dirichlet(np.ones(states)),
        observations=np.arange(states) % (states - aliased),
        limit=limit,
    )


def noiseless_mdp(seed, limit):
    """The same with few distinct returns, so that its groups can be counted."""
    mdp = random_mdp(seed, states=3, actions=2, limit=limit)
    return mdp.replace(reward=np.random.default_rng(seed).choice([0, 0.1, 0.3], len(mdp.state)), reward_std=0.0)


def random_preferences(mdp, seed):
    return np.random.default_rng(seed).normal(size=(mdp.observation_count, mdp.action_count))


def uniform(mdp):
    return np.full((mdp.observation_count, mdp.action_count), 1 / mdp.action_count)


def arguments_for(env_id):
    return {"mdp": random_mdp(0)} if env_id == "Tabular-v0" else {}


def make(env_id, **arguments):
    return gym.make(env_id, **arguments_for(env_id) | arguments)


def assert_mean_is(samples, expected):
    """Along the first axis, within sampling error."""
    samples = np.asarray(samples, float)
    error = samples.std(0, ddof=1) / np.sqrt(len(samples))
    np.testing.assert_array_less(np.abs(samples.mean(0) - expected), SIGMAS * error + 1e-12)


def assert_same_results(one, other):
    assert one.per_run.keys() == other.per_run.keys()
    assert one.tags == other.tags
    for name in one.per_run:
        np.testing.assert_array_equal(one.per_run[name], other.per_run[name], name)
    for tag in one.tags:
        np.testing.assert_array_equal(one.curve(tag), other.curve(tag), tag)


def python(*arguments, **options):
    """Run Python in a fresh process, and return what it did."""
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, encoding="utf-8", **options)


class Spaces(gym.Env):
    """One step. The last action is best, or for a Box the point 0.5; anything outside the spaces is an error."""

    def __init__(self, observation_space, action_space):
        self.observation_space, self.action_space = observation_space, action_space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**32)))
        return self.observation_space.sample(), {}

    def step(self, action):
        space = self.action_space
        assert space.contains(action), action
        if isinstance(space, gym.spaces.Box):
            reward = -float(np.sum((action - 0.5) ** 2))
        else:
            reward = float(action == space.start + space.n - 1)
        return self.observation_space.sample(), reward, True, False, {}


class Averager(OnlineAgent):
    """A user's agent in plain Python."""

    def __init__(self, env, epsilon=0.1, seed=None):
        super().__init__(env, seed)
        self.epsilon = epsilon
        self.values, self.counts = np.zeros((2, self.action_space.n))

    def act(self, observation):
        if self.rng.random() < self.epsilon:
            return int(self.rng.integers(len(self.values)))
        return int(self.values.argmax())

    def update(self, observation, action, reward, next_observation, terminated, truncated):
        self.counts[action] += 1
        self.values[action] += (reward - self.values[action]) / self.counts[action]
