"""Kernel agents on envs that are stepped in Python. Times are those of the processor, on one core."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete

from agents import SB3Agent, train
from agents.core import loading
from scripts.benchmarks.timing import Row, faster, medians, span, within

_STEPS = 100_000
_cpu_medians = partial(medians, repeats=3, clock=time.process_time)


class Shop(gym.Env[Any, Any]):
    """Each day, order up to three items. A sale pays 2, an order costs 0.5, and an item left over 0.1."""

    observation_space: Any = Box(0, 1, (4,))
    action_space = Discrete(4)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.stock, self.day = 5, 0
        return self.show(0), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        demand = int(self.np_random.poisson(2 + np.sin(self.day)))
        self.stock = min(20, self.stock + int(action))
        sold = min(demand, self.stock)
        self.stock -= sold
        self.day += 1
        return self.show(demand), 2 * sold - 0.5 * int(action) - 0.1 * self.stock, self.day == 50, False, {}

    def show(self, demand: int) -> Any:
        return np.array([self.stock / 20, self.day / 50, min(demand / 8, 1), self.day % 7 / 7], np.float32)


class ShopInParts(Shop):
    observation_space = Dict(row=Box(0, 1, (4,)), weekday=Discrete(7))

    def show(self, demand: int) -> Any:
        return {"row": super().show(demand), "weekday": self.day % 7}


def against_the_env_and_sb3() -> Iterator[Row]:
    """A step on an env in Python"""
    for way in (_learn, _train):
        name = way.__name__.strip("_")
        ours, alone = _cpu_medians(partial(way, "reinforce", Shop), partial(_alone, Shop))
        yield within(f"`{name}` of reinforce", ours / _STEPS, "the env alone", alone / _STEPS, 2)
        ours, theirs = _cpu_medians(partial(way, "fast-ppo", Shop), lambda: SB3Agent(Shop(), "ppo").learn(4096))
        yield faster(f"`{name}` of fast-ppo", ours / _STEPS, "SB3", theirs / 4096, 35)


def overheads() -> Iterator[Row]:
    """What `learn` adds to a step of the env and one of the agent, which is timed on the compiled env"""
    cases: list[tuple[str, Callable[[], Any], str, int]] = [
        ("gradient-bandit", partial(_wrapped, "KArmed-v0"), "KArmed-v0", 3),
        ("sarsa", partial(_wrapped, "FrozenLake-v1"), "FrozenLake-v1", 3),
        ("reinforce", partial(_wrapped, "CartPole-v1"), "CartPole-v1", 3),
        ("fast-a2c", partial(_wrapped, "Pendulum-v1"), "Pendulum-v1", 3),
        ("grpo", partial(_wrapped, "FrozenLake-v1"), "FrozenLake-v1", 3),
        ("reinforce", ShopInParts, "CartPole-v1", 6),
    ]
    for agent, make, compiled, target in cases:
        works = partial(_learn, agent, make), partial(_alone, make), partial(_learn, agent, partial(gym.make, compiled))
        whole, env, own = (seconds / _STEPS for seconds in _cpu_medians(*works))
        extra = whole - env - own
        verdict = f"≤ {target} µs" + (" MISSED" if extra > target * 1e-6 else "")
        work = f"{agent}, {type(make().unwrapped).__name__}"
        yield Row(work, span(whole), f"env: {span(env)}; agent: {span(own)}", f"{1e6 * extra:.1f} µs more", verdict)


def _wrapped(env_id: str) -> Any:
    return gym.Wrapper(gym.make(env_id))


def _learn(agent: str, make: Callable[[], Any]) -> None:
    loading.agent_class(agent)(make(), seed=0).learn(_STEPS)


def _train(agent: str, make: Callable[[], Any]) -> None:
    train(agent, make, steps=_STEPS, workers=1)


def _alone(make: Callable[[], Any]) -> None:
    env = make()
    env.reset(seed=0)
    actions = [env.action_space.sample() for _ in range(100)]
    for action in actions * (_STEPS // len(actions)):
        _, _, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            env.reset()
