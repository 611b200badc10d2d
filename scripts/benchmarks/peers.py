"""The outside baselines. The JAX ones are batched by hand in float32, which is faster than `vmap` over seeds."""

from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np

from gym_bandits import exact
from scripts.benchmarks.timing import medians


def fastest(job: Callable[[Any], Any]) -> Callable[[], Any]:
    """The job, compiled, with whichever of JAX's generators runs it sooner."""
    compiled = jax.jit(job)
    calls = [partial(_finish, compiled, jax.random.key(0, impl=name)) for name in ("threefry2x32", "rbg")]
    return calls[int(np.argmin(medians(*calls, repeats=1)))]


def _finish(compiled: Any, key: Any) -> Any:
    return jax.block_until_ready(compiled(key))


def gradient_bandit(runs: int, steps: int, arms: int, key: Any) -> Any:
    """The curves of mean reward and of the share of optimal pulls, for α = 0.1 with the mean baseline."""
    first, rest = jax.random.split(key)
    truth, numbers = jax.random.normal(first, (arms, runs)), jnp.arange(arms)[:, None]
    optimal = truth.argmax(0)

    def pull(learner: Any, moment: Any) -> Any:
        (logits, average), (count, key) = learner, moment
        choosing, paying = jax.random.split(key)
        chances = jax.nn.softmax(logits, 0)
        arm = (chances.cumsum(0) < jax.random.uniform(choosing, (runs,))).sum(0).clip(max=arms - 1)
        pulled = numbers == arm
        reward = (truth * pulled).sum(0) + jax.random.normal(paying, (runs,))
        surprise = reward - average
        logits = logits + jnp.where(count > 1, 0.1, 0.0) * surprise * (pulled - chances)
        return (logits, average + surprise / count), (reward.mean(), (arm == optimal).mean())

    moments = jnp.arange(1, steps + 1), jax.random.split(rest, steps)
    return jax.lax.scan(pull, (jnp.zeros((arms, runs)), jnp.zeros(runs)), moments)[1]


def lake_reinforce(runs: int, steps: int, key: Any) -> Any:
    """The curve of mean reward on FrozenLake-v1, for α = 0.1 with no baseline. Only an episode's last step can pay."""
    mdp, lanes = exact.model(gym.make("FrozenLake-v1")), jnp.arange(runs)
    # A pair has one outcome or three equally likely ones, so three slots hold either.
    slots = mdp.offsets[:-1, None] + np.arange(3) % np.diff(mdp.offsets)[:, None]
    targets, pays, ends = (jnp.asarray(column[slots]) for column in (mdp.next_state, mdp.reward, mdp.terminated))

    def move(learner: Any, key: Any) -> Any:
        logits, scores, state, clock = learner
        draws, chances = jax.random.uniform(key, (2, runs)), jax.nn.softmax(logits[lanes, state])
        action = (chances.cumsum(1) < draws[0][:, None]).sum(1).clip(max=3)
        slot = 4 * state + action, (3 * draws[1]).astype(int)
        scores = scores.at[lanes, state].add(jax.nn.one_hot(action, 4) - chances)
        goes_on = ~ends[slot] & (clock < 99)
        logits = logits + 0.1 * pays[slot][:, None, None] * scores
        return (logits, scores * goes_on[:, None, None], targets[slot] * goes_on, (clock + 1) * goes_on), pays[
            slot
        ].mean()

    table, start = jnp.zeros((runs, 16, 4)), jnp.zeros(runs, int)
    return jax.lax.scan(move, (table, table, start, start), jax.random.split(key, steps))[1]


def figure_2_5_in_numpy(runs: int) -> Any:
    """As a student would write it: one run at a time."""
    rng, optimal = np.random.default_rng(0), np.zeros((4, 1000))
    for curve, (step_size, has_baseline) in enumerate([(0.1, True), (0.4, True), (0.1, False), (0.4, False)]):
        for _ in range(runs):
            means, preferences, baseline = rng.normal(4, 1, 10), np.zeros(10), 0.0
            best = means.argmax()
            for step in range(1000):
                policy = np.exp(preferences - preferences.max())
                policy /= policy.sum()
                arm = rng.choice(10, p=policy)
                reward = rng.normal(means[arm])
                baseline += has_baseline * (reward - baseline) / (step + 1)
                preferences -= step_size * (reward - baseline) * policy
                preferences[arm] += step_size * (reward - baseline)
                optimal[curve, step] += arm == best
    return optimal / runs
