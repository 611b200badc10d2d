"""Work other than the headline job, against the gradient bandit's step and against plain Python."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from agents import GradientBandit
from scripts.benchmarks.kernels import bandit, curves
from scripts.benchmarks.timing import Row, medians, within

_LARGE = {"states": 3000, "actions": 7}


def in_units() -> Iterator[Row]:
    """A step with default arguments, against one of the gradient bandit's in 2,000 × 1,000"""
    for agent, env, arguments, runs, steps, target in [
        ("exact-gradient", "KArmed-v0", {}, 100, 1000, 10),
        ("reinforce", "KArmed-v0", {}, 2000, 1000, 2.5),
        ("reinforce", "RandomMDP-v0", _LARGE, 64, 20_000, 15),
        ("thompson", "KArmedBernoulli-v0", {}, 2000, 1000, 6),
    ]:
        ours, unit = medians(partial(curves, agent, env, runs, steps, env_kwargs=arguments), bandit, repeats=11)
        work = f"{agent}, {' '.join([env, *map(str, arguments.values())])}, {runs:,} × {steps:,} steps"
        yield within(work, ours / (runs * steps), "gradient bandit", unit / 2e6, target)


def from_python() -> Iterator[Row]:
    """Stepping from Python"""
    ours, bare = medians(partial(_own_loop, 20, 1000), partial(_in_numpy, 20, 1000))
    yield within("a user's own loop, for a step", ours / 20_000, "NumPy with no env", bare / 20_000, 1.5)
    wrapped: Callable[[], Any] = partial(curves, "gradient-bandit", _wrapped, 20, 1000)
    ours, own = medians(wrapped, partial(_own_loop, 20, 1000))
    yield within("`train` on a wrapped env, 20 × 1,000 steps", ours, "that loop", own, 1)


def _wrapped() -> Any:
    return gym.Wrapper(gym.make("KArmed-v0"))


def _own_loop(runs: int, steps: int) -> None:
    for run in range(runs):
        env = gym.make("KArmed-v0", problem=run)
        agent, (observation, _) = GradientBandit(env, seed=run), env.reset(seed=run)
        for _ in range(steps):
            action = agent.act(observation)
            following, reward, terminated, truncated, _ = env.step(action)
            agent.update(observation, action, float(reward), following, terminated, truncated)
            observation, _ = env.reset()


def _in_numpy(runs: int, steps: int) -> None:
    """With the quickest way that we know to draw an arm."""
    for run in range(runs):
        rng = np.random.default_rng(run)
        means, preferences, baseline = rng.normal(size=10), np.zeros(10), 0.0
        for step in range(steps):
            policy = np.exp(preferences - preferences.max())
            policy /= policy.sum()
            arm = min(9, int(policy.cumsum().searchsorted(rng.random())))
            reward = means[arm] + rng.standard_normal()
            change = 0.1 * (reward - baseline)
            preferences -= change * policy
            preferences[arm] += change
            baseline += (reward - baseline) / (step + 1)
