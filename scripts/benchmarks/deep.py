"""Against Stable-Baselines3."""

import math
import statistics
import time
from collections import deque
from collections.abc import Iterator
from functools import partial
from typing import Any

import gymnasium as gym
import torch
from stable_baselines3 import A2C, PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.utils import LinearSchedule

from agents import GradientBandit, Reinforce, train
from agents.sb3.settings import algorithm_class
from scripts.benchmarks.timing import Row, faster, medians, seconds, within


def bare(cls: Any, env: str, steps: int, **settings: Any) -> None:
    model = cls("MlpPolicy", gym.make(env), seed=0, device="cpu", **settings)
    model.set_logger(Logger(None, []))
    model.learn(steps)


def sb3() -> Iterator[Row]:
    """Beside Stable-Baselines3, on one torch thread"""
    torch.set_num_threads(1)
    for cls, env in ((GradientBandit, "KArmed-v0"), (Reinforce, "FrozenLake-v1")):
        ours, theirs = medians(partial(_learn, cls, env), partial(bare, A2C, env, 1000), repeats=3)
        yield faster(f"a step of `{cls.__name__}.learn(10**6)`, {env}", ours / 10**6, "A2C", theirs / 1000, 2000)
    cases: list[tuple[str, dict[str, Any]]] = [("ppo", {"n_steps": 256}), ("a2c", {}), ("dqn", {})]
    for name, settings in cases:
        wrapped = partial(train, name, "FrozenLake-v1", steps=2048, agent_kwargs=settings)
        ours, theirs = medians(
            wrapped, partial(bare, algorithm_class(name), "FrozenLake-v1", 2048, **settings), repeats=5
        )
        yield within(f"`train` of {name}, FrozenLake-v1, 2,048 steps", ours, "bare SB3", theirs, 1.1)
    two, one = (seconds(partial(train, "a2c", "FrozenLake-v1", runs=8, steps=10_000, workers=n)) for n in (2, 1))
    yield faster("`train` of a2c, 8 × 10,000 steps, 2 workers", two, "1 worker", one, 1.7)


def _learn(cls: Any, env: str) -> None:
    cls(env, seed=0).learn(10**6)


def _is_solved(recent: deque[float]) -> bool:
    return sum(recent) >= 475 * 100


def reinforce_solves(seed: int) -> tuple[float, int]:
    began, agent, recent = time.perf_counter(), Reinforce("CartPole-v1", seed=seed), deque[float](maxlen=100)
    while not _is_solved(recent) and (before := agent.num_timesteps) < 10**6:
        recent.append(agent.learn(episodes=1).num_timesteps - before)  # Every step pays 1.
    return time.perf_counter() - began if _is_solved(recent) else math.inf, agent.num_timesteps


def ppo_solves(seed: int) -> tuple[float, int]:
    """With the RL Zoo's settings for CartPole-v1."""
    began, recent = time.perf_counter(), deque[float](maxlen=100)

    def goes_on(variables: dict[str, Any], _: Any) -> bool:
        recent.extend(info["episode"]["r"] for info in variables["infos"] if "episode" in info)
        return not _is_solved(recent)

    falling: dict[str, Any] = {"learning_rate": LinearSchedule(1e-3, 0, 1), "clip_range": LinearSchedule(0.2, 0, 1)}
    zoo: dict[str, Any] = {"n_steps": 32, "batch_size": 256, "n_epochs": 20, "gamma": 0.98, "gae_lambda": 0.8}
    model = PPO("MlpPolicy", make_vec_env("CartPole-v1", 8, seed), seed=seed, device="cpu", **zoo, **falling)
    model.set_logger(Logger(None, []))
    model.learn(100_000, goes_on)
    return time.perf_counter() - began if _is_solved(recent) else math.inf, model.num_timesteps


def cartpole() -> Iterator[Row]:
    """To a mean of 475 over 100 episodes of CartPole-v1: the median of 5 seeds"""
    torch.set_num_threads(1)
    reinforce_solves(99)  # These two load what each needs.
    bare(PPO, "CartPole-v1", 64, n_steps=64)
    trials = [(*reinforce_solves(seed), *ppo_solves(seed)) for seed in range(5)]
    ours, our_steps, theirs, their_steps = map(statistics.median, zip(*trials, strict=True))
    peer = f"PPO with the RL Zoo's settings, {their_steps:,} steps"
    yield faster(f"Reinforce, no arguments, {our_steps:,} steps", ours, peer, theirs, 15)
