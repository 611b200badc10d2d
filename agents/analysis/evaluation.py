"""Scoring a trained agent: exactly where the env has a model, and on fresh episodes anywhere."""

import copy
import functools
import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from agents.analysis import statistics
from agents.analysis.statistics import Estimate
from agents.core import generators, making, stepping
from agents.core.base import Agent
from agents.core.budget import Budget
from agents.core.names import is_sb3s
from gym_bandits import checks, exact, inspection
from gym_bandits.checks import Array
from gym_bandits.inspection import Env
from gym_bandits.mdp import FiniteMDP
from gym_bandits.streams import Role

_ENDLESS = 1e9  # A policy whose episodes average more steps than this is scored as one that never ends.


@dataclass(frozen=True)
class Evaluation:
    returns: Array
    sampled: Estimate  # The mean return, with its 95% interval, or its range where the episodes support none.
    exact: float | None  # Where the env has a model.
    truncated: float  # The share of episodes cut short.

    def __str__(self) -> str:
        exact = "" if self.exact is None else f", exactly {self.exact:.5g}"
        return f"return {self.sampled}{exact}; {self.truncated:.0%} of {len(self.returns)} episodes cut short"


class Episode(NamedTuple):
    total: float
    length: int
    terminated: bool


def evaluate(agent: Any, env: Env | str, episodes: int = 200, deterministic: bool = False, seed: int = 0) -> Evaluation:
    """Play what the agent has learned, without learning. `deterministic` takes the likeliest action."""
    env, episodes = making.as_env(env), checks.integer("episodes", episodes, 1, 10**7)
    if is_sb3s(type(agent)):
        from agents.sb3.trained import Borrowed

        agent = Borrowed(env, agent)
    if not isinstance(agent, Agent):
        raise ValueError(f"agent must be an Agent or an SB3 model, not {agent!r}")
    if (env.observation_space, env.action_space) != (agent.observation_space, agent.action_space):
        raise ValueError("this env's spaces differ from those that the agent was built for")
    limit, seed = Budget(episodes, True).episode_limit(env), checks.integer("seed", seed, 0, checks.MOST_SEED)
    deterministic = checks.flag("deterministic", deterministic)
    if drifts := getattr(env.unwrapped, "drift", 0):
        if vars(env.unwrapped)["kernel"] is None:
            raise ValueError("a fresh drifting bandit is not the one that was learned; see the training's final_value")
        env = copy.deepcopy(env)  # It goes on from where it has drifted to, which a seed would rewind.
    exact_value = _exact_value(agent, env, deterministic)
    with generators.installed(generators.seeded(seed, Role.PREDICT)):
        generators.seed_spaces(env, seed)
        player = agent.player(np.random.default_rng([seed, Role.PREDICT]), deterministic)
        returns, _, terminated = np.array([*islice(play(player, env, limit, None if drifts else seed), episodes)]).T
    return Evaluation(returns, statistics.reported_mean(returns), exact_value, float(1 - terminated.mean()))


def play(player: Callable[[Any], Any], env: Env, limit: int, seed: int | None = None) -> Iterator[Episode]:
    """One episode after another, each cut at `limit` steps."""
    while True:
        observation, seed = stepping.reset(env, seed), None
        total, length, terminated, truncated = 0.0, 0, False, False
        while not (terminated or truncated or length == limit):
            observation, reward, terminated, truncated, _ = stepping.step(env, player(observation))
            total, length = total + reward, length + 1
        yield Episode(total, length, terminated)


def policy_values(mdp: FiniteMDP, policies: Array) -> Array:
    """`exact.value`, with an answer for every policy of a model whose returns have an upper bound."""
    try:
        values = np.asarray(exact.value(mdp, policies))
    except ValueError:
        if policies.ndim > 2:
            return np.array([policy_values(mdp, part) for part in policies])
        values = np.asarray(_value_when_stuck(mdp, policies))
    return values if mdp.limit else np.where(values < -_ENDLESS * np.abs(mdp.reward).max(), -np.inf, values)


@functools.lru_cache(maxsize=1)
def is_bounded(mdp: FiniteMDP) -> bool:
    """Whether no policy can collect rewards for ever."""
    with suppress(ValueError):
        return bool(mdp.limit) or (mdp.reward <= 0).all() or exact.optimal_value(mdp) < math.inf  # type: ignore[return-value]
    return False


def _value_when_stuck(mdp: FiniteMDP, policy: Array) -> float:
    """For a policy that ends too rarely to solve for. Without its rarest actions, it plainly ends or does not."""
    if mdp.limit or not is_bounded(mdp):
        return math.nan
    likely = np.where(policy > 1 / _ENDLESS, policy, 0)
    with suppress(ValueError):
        return float(exact.value(mdp, likely / likely.sum(1, keepdims=True)))
    return -math.inf if (mdp.reward < 0).any() else 0.0


def _exact_value(agent: Agent, env: Env, deterministic: bool) -> float | None:
    if inspection.why_no_model(env) or not agent.gives_probabilities:
        return None
    policy = agent.policy_table(learned=True)
    if deterministic:
        policy = np.arange(len(policy.T)) == policy.argmax(1)[:, None]
    value = float(policy_values(exact.model(env), policy))
    return None if math.isnan(value) else value
