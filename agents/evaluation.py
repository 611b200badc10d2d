"""Scoring a trained agent on fresh episodes."""

import copy
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from agents import registry
from agents.base import Agent, Budget
from agents.experiments.statistics import Estimate, mean
from agents.online import checked_reward
from gym_bandits import checks, exact, inspection
from gym_bandits.checks import Array
from gym_bandits.inspection import Env
from gym_bandits.streams import Role


@dataclass(frozen=True)
class Evaluation:
    returns: Array
    sampled: Estimate  # The mean return, with its 95% interval.
    exact: float | None  # Where the env has a model.
    truncated: float  # The share of episodes cut short.

    def __str__(self) -> str:
        exact = "" if self.exact is None else f", exactly {self.exact:.5g}"
        return f"return {self.sampled}{exact}; {self.truncated:.0%} of {len(self.returns)} episodes cut short"


def evaluate(
    agent: Agent, env: Env | str, episodes: int = 200, deterministic: bool = False, seed: int = 0
) -> Evaluation:
    """Play without learning. `deterministic` takes the likeliest action."""
    env, episodes = registry.as_env(env), checks.integer("episodes", episodes, 1, 10**7)
    if not isinstance(agent, Agent):
        raise ValueError(f"agent must be an Agent, not {agent!r}")
    if (env.observation_space, env.action_space) != (agent.observation_space, agent.action_space):
        raise ValueError("this env's spaces differ from those that the agent was built for")
    limit, seed = Budget(episodes, True).episode_limit(env), checks.integer("seed", seed, 0, checks.MOST_SEED)
    if drifts := getattr(env.unwrapped, "drift", 0):
        if vars(env.unwrapped)["kernel"] is None:
            raise ValueError("a fresh drifting bandit is not the one that was learned; see the training's final_value")
        env = copy.deepcopy(env)  # It goes on from where it has drifted to, which a seed would rewind.
    exact_value, agent = _exact_value(agent, env, deterministic), copy.copy(agent)
    agent._predict_rng = np.random.default_rng([seed, Role.PREDICT])
    returns, cut = np.zeros(episodes), 0
    for episode in range(episodes):
        observation, _ = env.reset(seed=None if episode or drifts else seed)
        for _step in range(limit):
            action = agent.predict(observation, deterministic=deterministic)[0]
            observation, reward, terminated, truncated, _ = env.step(action[()])
            returns[episode] += checked_reward(reward)
            if terminated or truncated:
                break
        cut += not terminated
    return Evaluation(returns, mean(returns), exact_value, cut / episodes)


def _exact_value(agent: Agent, env: Env, deterministic: bool) -> float | None:
    if inspection.why_no_model(env) or not agent.gives_probabilities:
        return None
    mdp = exact.model(env)
    policy = agent.policy_table()
    with suppress(ValueError):  # A policy that collects rewards for ever has no value.
        return float(
            exact.value(mdp, np.arange(len(policy.T)) == policy.argmax(1)[:, None] if deterministic else policy)
        )
    return None
