"""Scoring a trained agent: exactly where the env has a model, and on fresh episodes anywhere."""

import copy
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from agents.analysis import statistics
from agents.analysis.cut_values import value_within
from agents.analysis.scored_rewards import scored_rewards
from agents.analysis.statistics import Estimate
from agents.core import generators, making, normalisers, stepping
from agents.core.base import Agent
from agents.core.budget import LONGEST_EPISODE
from agents.core.names import is_sb3s
from agents.core.python_env import Scored
from agents.policies.softmax import likeliest_only
from gym_bandits import checks, exact, inspection
from gym_bandits.checks import Array
from gym_bandits.inspection import Env
from gym_bandits.streams import Role
lazy from agents.sb3.trained import Borrowed


@dataclass(frozen=True)
class Evaluation:
    returns: Array
    sampled: Estimate  # The mean return, with its 95% interval, or its range where the episodes support none.
    exact: float | None  # Where the env has a model.
    truncated: float  # The share of episodes cut short.
    limit: int  # The step at which they were.

    def __str__(self) -> str:
        exact = "" if self.exact is None else f", exactly {self.exact:.5g}"
        return f"return {self.sampled}{exact}; {self.truncated:.0%} of {len(self.returns)} episodes cut short"


class Episode(NamedTuple):
    total: float
    length: int
    terminated: bool


def evaluate(
    agent: Any,
    env: Env | str,
    episodes: int = 200,
    deterministic: bool = False,
    seed: int = 0,
    cut: int = LONGEST_EPISODE,
) -> Evaluation:
    """Play what the agent has learned, without learning. `deterministic` takes the likeliest action.

    Where the env has no time limit, an episode is cut after `cut` steps.
    """
    env = making.as_env(env)
    episodes = checks.integer("episodes", episodes, 1, 10**7)
    if is_sb3s(type(agent)):
        agent = Borrowed(env, agent)
    if not isinstance(agent, Agent):
        raise ValueError(f"agent must be an Agent or an SB3 model, not {agent!r}")
    learned = normalisers.of_agent(agent)
    normalisers.require_alike(env, learned)
    normalisers.require_learned(learned, agent.num_timesteps)
    if (env.observation_space, env.action_space) != (agent.observation_space, agent.action_space):
        raise ValueError("this env's spaces differ from those that the agent was built for")
    cut = checks.integer("cut", cut, 1, checks.MOST_STEPS)
    limit = inspection.time_limit(env) or cut
    seed = checks.integer("seed", seed, 0, checks.MOST_SEED)
    deterministic = checks.flag("deterministic", deterministic)
    if drifts := inspection.drifts(env):
        if vars(env.unwrapped)["kernel"] is None:
            raise ValueError("a fresh drifting bandit is not the one that was learned; see the training's final_value")
        env = copy.deepcopy(env)  # It goes on from where it has drifted to, which a seed would rewind.
    exact_value = _exact_value(agent, env, deterministic, limit)
    own_draws = generators.installed(generators.seeded(seed, Role.PREDICT))
    with own_draws, normalisers.frozen(env, learned), scored_rewards(env) as scored:
        generators.seed_spaces(env, seed)
        player = agent.player(env, np.random.default_rng([seed, Role.PREDICT]), deterministic)
        played = play(player, env, scored, limit, None if drifts else seed)
        returns, _, terminated = np.array([*islice(played, episodes)]).T
    return Evaluation(returns, statistics.reported_mean(returns), exact_value, float(1 - terminated.mean()), limit)


def play(
    player: Callable[[Any], Any], env: Env, scored: Scored, limit: int, seed: int | None = None
) -> Iterator[Episode]:
    """One episode after another, each cut at `limit` steps."""
    while True:
        observation = stepping.reset(env, seed)
        seed = None
        total = 0.0
        length = 0
        terminated = False
        truncated = False
        while not (terminated or truncated or length == limit):
            observation, reward, terminated, truncated, _ = stepping.step(env, player(observation))
            total = total + scored(reward)
            length = length + 1
        yield Episode(total, length, terminated)


def _exact_value(agent: Agent, env: Env, deterministic: bool, cut: int) -> float | None:
    if inspection.why_no_model(env) or not agent.gives_probabilities:
        return None
    policy = agent.policy_table(learned=True)
    if deterministic:
        policy = likeliest_only(policy)
    with suppress(ValueError):  # Too large to solve.
        return float(value_within(exact.model(env), policy, cut))
    return None
